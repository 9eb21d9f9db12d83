//! Gets vectors from a server that speaks OpenAI's embeddings API, as Ollama, llama.cpp and vLLM do too.

use std::net::IpAddr;
use std::time::Duration;

use memhold_search::{Embedder, Purpose};
use serde::Deserialize;
use serde_json::json;

/// A search goes on by words after this long.
const QUERY_TIMEOUT: Duration = Duration::from_millis(1500);
const BATCH_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Remote {
    url: String,
    /// A proxy cannot reach this machine's loopback, and must not be sent the pages.
    is_local: bool,
    key: Option<String>,
    model: String,
    http: ureq::Agent,
}

#[derive(Deserialize)]
struct Reply {
    data: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

fn is_local(url: &str) -> bool {
    let url = url.parse::<ureq::http::Uri>().unwrap_or_default();
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost")
        || host
            .parse()
            .is_ok_and(|address: IpAddr| address.is_loopback() || address.is_unspecified())
}

impl Remote {
    pub const DEFAULT_URL: &str = "https://api.openai.com/v1";

    /// `base` is such as `http://127.0.0.1:11434/v1`.
    pub fn new(base: &str, key: Option<String>, model: String) -> Self {
        let (base, query) = base.split_at(base.find('?').unwrap_or(base.len()));
        let url = format!(
            "{}/embeddings{query}",
            base.trim_end_matches('/').trim_end_matches("/embeddings")
        );
        // A redirect would take the key and the pages to a host that the operator did not name.
        Self { is_local: is_local(&url), url, key, model, http: crate::http(BATCH_TIMEOUT, 0) }
    }

    fn post(&self, texts: &[&str], timeout: Duration) -> Result<String, ureq::Error> {
        let config = self.http.post(&self.url).config().timeout_global(Some(timeout));
        let mut request = if self.is_local { config.proxy(None) } else { config }.build();
        if let Some(key) = &self.key {
            request = request.header("authorization", format!("Bearer {key}"));
        }
        let body = json!({ "model": self.model, "input": texts }).to_string();
        request.content_type("application/json").send(body)?.body_mut().read_to_string()
    }
}

impl Embedder for Remote {
    fn prepare(&self) -> Result<String, String> {
        let dimensions = self.embed(&["test"], Purpose::Passages)?.concat().len();
        Ok(format!("{} with {dimensions} dimensions", self.model))
    }

    /// An error does not quote the server, which may quote a page or the key.
    fn embed(&self, texts: &[&str], purpose: Purpose) -> Result<Vec<Vec<f32>>, String> {
        let timeout = if purpose == Purpose::Query { QUERY_TIMEOUT } else { BATCH_TIMEOUT };
        let reply = self.post(texts, timeout).map_err(|error| match error {
            ureq::Error::StatusCode(code @ (401 | 403)) => {
                format!("the embeddings server answered {code}; check OPENAI_API_KEY")
            }
            ureq::Error::StatusCode(code @ (400 | 404)) => {
                format!("the embeddings server answered {code}; check the model's name and --embeddings-url")
            }
            ureq::Error::StatusCode(code) => format!("the embeddings server answered {code}"),
            error => format!("the embeddings server did not answer ({error})"),
        })?;
        let mut items = serde_json::from_str(&reply).map_or(Vec::new(), |reply: Reply| reply.data);
        items.sort_by_key(|item| item.index);
        let dimensions = items.first().map_or(0, |item| item.embedding.len());
        if items.len() != texts.len()
            || dimensions == 0
            || items.iter().any(|it| it.embedding.len() != dimensions)
        {
            return Err("the embeddings server's reply does not have a vector for each text".into());
        }
        Ok(items.into_iter().map(|item| item.embedding).collect())
    }
}

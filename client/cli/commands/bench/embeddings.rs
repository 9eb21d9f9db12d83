//! The flags with which the benchmarks of search give their daemon a model.

use std::time::Duration;

use memhold_client::{Client, Reason, Refusal, SearchOptions};

use crate::Result;
use crate::commands::serve::embeddings;
use crate::context::variable;

/// A model needs these to be downloaded, or to reach its server.
const PASSED_ON: [&str; 8] = [
    "OPENAI_API_KEY",
    "OPENAI_BASE_URL",
    "HF_ENDPOINT",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
];
const POLL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct EmbeddingFlags {
    /// Search by meaning too, as with `serve --embeddings`
    #[arg(long, value_name = "MODEL", value_parser = |text: &str| embeddings::parse(text).map(|_| text.to_owned()))]
    embeddings: Option<String>,
    /// With openai:NAME: the server
    #[arg(long, value_name = "URL", requires = "embeddings", value_parser = embeddings::url)]
    embeddings_url: Option<String>,
}

impl EmbeddingFlags {
    /// The variables for the temporary daemon.
    pub fn settings(&self) -> Vec<(&'static str, String)> {
        let Some(model) = self.embeddings.clone() else { return Vec::new() };
        let own = [
            ("MEMHOLD_EMBEDDINGS", Some(model)),
            ("MEMHOLD_EMBEDDINGS_URL", self.embeddings_url.clone()),
        ];
        let all = own.into_iter().chain(PASSED_ON.map(|name| (name, variable(name))));
        all.filter_map(|(name, value)| Some((name, value?))).collect()
    }
}

/// Returns once every page can be found, by its words and by its meaning if there is a model.
pub async fn wait_for_index(client: &Client) -> Result<()> {
    loop {
        let status = client.status().await?;
        if let Some(trouble) = status.embedding_trouble {
            return Err(Refusal::new(Reason::Other, trouble)
                .with_hint("check --embeddings")
                .into());
        }
        if status.unembedded_pages.unwrap_or(0) == 0 {
            return Ok(client.search("any", SearchOptions::default()).await.map(drop)?);
        }
        tokio::time::sleep(POLL).await;
    }
}

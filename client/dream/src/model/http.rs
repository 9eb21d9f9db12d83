//! Calls Anthropic's Messages API, or OpenAI's chat completions as many servers speak them. It
//! retries failures that may pass, and follows no redirect.

use std::time::Duration;

use memhold_model::markdown::one_line;
use serde_json::{Value, json};
use ureq::tls::{RootCerts, TlsConfig};

use super::{Backend, Limits, Reply, Unanswered, failure};

const TRIES: u32 = 6;
const LONGEST_PAUSE: Duration = Duration::from_secs(120);

#[derive(Clone)]
struct Post {
    url: String,
    headers: Vec<(&'static str, String)>,
    body: Value,
}

struct Answer {
    status: u16,
    retry_after: Option<Duration>,
    should_retry: Option<bool>,
    body: String,
}

impl Post {
    fn new(backend: &Backend, instructions: &str, data: &str, limits: Limits) -> Self {
        let user = json!({"role": "user", "content": data});
        let (url, headers, model, mut body) = match backend {
            Backend::Anthropic { url, key, model } => {
                let headers = key
                    .iter()
                    .map(|key| ("x-api-key", key.clone()))
                    .chain([("anthropic-version", "2023-06-01".into())]);
                let url =
                    format!("{}/v1/messages", url.trim_end_matches('/').trim_end_matches("/v1"));
                (
                    url,
                    headers.collect(),
                    &**model,
                    json!({"system": instructions, "messages": [user]}),
                )
            }
            Backend::OpenAi { url, key, model } => {
                let headers = key.iter().map(|key| ("authorization", format!("Bearer {key}")));
                let messages =
                    json!({"messages": [{"role": "system", "content": instructions}, user]});
                (
                    format!("{}/chat/completions", url.trim_end_matches('/')),
                    headers.collect(),
                    &**model,
                    messages,
                )
            }
            Backend::Command(_) => Default::default(),
        };
        (body["model"], body["max_tokens"]) = (json!(model), json!(limits.reply_tokens));
        Self { url, headers, body }
    }

    fn send(&self, timeout: Duration) -> Result<Answer, ureq::Error> {
        // Installing fails only if a provider is installed already.
        #[allow(deprecated, reason = "it lacks post-quantum key exchange, and builds in seconds")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
        // A redirect would take the key and the transcripts to a host that the user did not name.
        let config = ureq::Agent::config_builder()
            .tls_config(tls)
            .max_redirects(0)
            .http_status_as_error(false);
        let mut request = config
            .timeout_global(Some(timeout))
            .build()
            .new_agent()
            .post(&self.url)
            .content_type("application/json");
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        let mut response = request.send(self.body.to_string())?;
        let header = |name: &str| response.headers().get(name)?.to_str().ok();
        let seconds = |name, scale: f64| {
            Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? / scale).ok()
        };
        Ok(Answer {
            status: response.status().as_u16(),
            retry_after: seconds("retry-after-ms", 1000.0).or_else(|| seconds("retry-after", 1.0)),
            should_retry: header("x-should-retry").and_then(|word| word.parse().ok()),
            body: response.body_mut().read_to_string()?,
        })
    }
}

fn read(backend: &Backend, reply: &Value) -> Reply {
    let count = |name: &str| reply["usage"][name].as_u64().map(|count| count as usize);
    let (text, stop, is_whole, tokens);
    if let Backend::Anthropic { .. } = backend {
        text = reply["content"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|block| block["text"].as_str())
            .collect();
        stop = reply["stop_reason"].as_str();
        is_whole = matches!(stop, Some("end_turn"));
        let cached = count("cache_creation_input_tokens").unwrap_or(0)
            + count("cache_read_input_tokens").unwrap_or(0);
        tokens = count("input_tokens").map(|count| count + cached).zip(count("output_tokens"));
    } else {
        let choice = &reply["choices"][0];
        text = choice["message"]["content"].as_str().unwrap_or_default().to_owned();
        stop = if choice["message"]["refusal"].is_string() {
            Some("refusal")
        } else {
            choice["finish_reason"].as_str()
        };
        is_whole = matches!(stop, Some("stop"));
        tokens = count("prompt_tokens").zip(count("completion_tokens"));
    }
    let unfinished = (!is_whole)
        .then(|| format!("the reply is unfinished (stop reason: {})", stop.unwrap_or("none")));
    Reply { text, unfinished, tokens }
}

pub(super) async fn ask(
    backend: &Backend,
    instructions: &str,
    data: &str,
    limits: Limits,
) -> Result<Reply, Unanswered> {
    let mut post = Post::new(backend, instructions, data, limits);
    let mut why = String::new();
    for tried in 1..=TRIES {
        let sent = post.clone();
        let answer = tokio::task::spawn_blocking(move || sent.send(limits.timeout)).await;
        let mut pause = Duration::from_millis(250 << tried).mul_f64(0.5 + fastrand::f64() / 2.0);
        match answer.map_err(|error| failure(error.to_string()))? {
            Ok(Answer { status: 200, body, .. }) => {
                let reply = serde_json::from_str(&body)
                    .map_err(|_| failure(format!("{} did not answer in JSON", post.url)))?;
                return Ok(read(backend, &reply));
            }
            Ok(Answer { status, retry_after, should_retry, body }) => {
                let said = serde_json::from_str::<Value>(&body).ok();
                let said = said
                    .as_ref()
                    .and_then(|said| said["error"]["message"].as_str())
                    .unwrap_or(&body);
                why = format!("{} answered {status}: {}", post.url, one_line(said, 500));
                // OpenAI's newer models know the limit only by this name, and many other servers only by the old.
                if status == 400
                    && body.contains("max_completion_tokens")
                    && let Some(limit) =
                        post.body.as_object_mut().and_then(|body| body.remove("max_tokens"))
                {
                    post.body["max_completion_tokens"] = limit;
                    continue;
                }
                if status == 413
                    || (status == 400
                        && ["context", "too long"].iter().any(|words| said.contains(words)))
                {
                    return Err(Unanswered::Unfinished(format!("{why}; lower --context-tokens")));
                }
                let may_pass = matches!(status, 408 | 409 | 429 | 500..)
                    && !body.contains("insufficient_quota");
                pause = retry_after.unwrap_or(pause);
                if !should_retry.unwrap_or(may_pass) || pause > LONGEST_PAUSE {
                    break;
                }
            }
            Err(error) => {
                why = format!("cannot reach {}: {error}", post.url);
                if tried >= 3
                    || !matches!(
                        error,
                        ureq::Error::Io(_)
                            | ureq::Error::Timeout(_)
                            | ureq::Error::ConnectionFailed
                    )
                {
                    break;
                }
            }
        }
        if tried < TRIES {
            tokio::time::sleep(pause).await;
        }
    }
    Err(failure(why))
}

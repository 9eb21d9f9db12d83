//! Where a model's server is, and how to reach it. The variables are those that each API's own SDK reads,
//! so that a key which was meant for a gateway goes to that gateway.

use std::net::IpAddr;
use std::time::Duration;

use memhold_client::{Refusal, Result};
use ureq::Proxy;
use ureq::http::{HeaderName, HeaderValue, Uri};
use ureq::tls::{RootCerts, TlsConfig};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Api {
    Anthropic,
    OpenAi,
}

#[derive(Clone)]
pub struct Endpoint {
    pub(super) api: Api,
    pub(super) model: String,
    pub(super) url: Uri,
    pub(super) headers: Vec<(HeaderName, HeaderValue)>,
    /// The values in the URL's query, any of which may be a key.
    queried: Vec<String>,
    pub(super) agent: ureq::Agent,
}

/// The first of these variables that is set and not blank.
fn variable(names: &[&str]) -> Option<String> {
    let values = names.iter().filter_map(|name| std::env::var(name).ok());
    values.map(|value| value.trim().to_owned()).find(|value| !value.is_empty())
}

/// A very short key is a placeholder, and may be part of any word.
fn without(text: &str, keys: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let keys = keys.into_iter().filter(|key| key.as_ref().len() >= 8);
    keys.fold(text.to_owned(), |text, key| text.replace(key.as_ref(), "[key]"))
}

/// Takes the keys that the environment holds out of a text. Servers and commands repeat them, and a gateway's
/// key has no form by which it could be known.
pub(crate) fn without_keys(text: &str) -> String {
    let names =
        ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "AZURE_OPENAI_API_KEY", "OPENAI_API_KEY"];
    let text = without(text, names.into_iter().filter_map(|name| variable(&[name])));
    let headers = variable(&["ANTHROPIC_CUSTOM_HEADERS"]).unwrap_or_default();
    // A header may also hold a plain word, such as a team's name, that pages use.
    let values = headers.lines().filter_map(|line| line.split_once(':')?.1.split(' ').next_back());
    without(&text, values.filter(|value| value.len() >= 16))
}

/// The URL of the API's one call. A query stays at the end, and a base that already names the call is
/// taken as it is.
fn call_url(api: Api, base: &str) -> Result<Uri> {
    let (path, query) = base.split_at(base.find('?').unwrap_or(base.len()));
    let path = path.trim_end_matches('/');
    let url = match api {
        Api::Anthropic => {
            let root = path.trim_end_matches("/messages").trim_end_matches("/v1");
            format!("{root}/v1/messages{query}")
        }
        Api::OpenAi => {
            format!("{}/chat/completions{query}", path.trim_end_matches("/chat/completions"))
        }
    };
    let is_web = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https"));
    url.parse().ok().filter(is_web).ok_or_else(|| {
        Refusal::invalid(format!("{path} is not a URL"))
            .with_hint("start it with http:// or https://")
    })
}

/// Each scheme has its own variable, and a proxy cannot reach this machine's loopback.
fn proxy(url: &Uri) -> Result<Option<Proxy>> {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_local = |address: IpAddr| address.is_loopback() || address.is_unspecified();
    if host.eq_ignore_ascii_case("localhost")
        || host.parse().is_ok_and(is_local)
        || Proxy::try_from_env().is_some_and(|proxy| proxy.is_no_proxy(url))
    {
        return Ok(None);
    }
    let own = match url.scheme_str() {
        Some("https") => ["https_proxy", "HTTPS_PROXY"],
        _ => ["http_proxy", "HTTP_PROXY"],
    };
    let named = variable(&own).or_else(|| variable(&["all_proxy", "ALL_PROXY"]));
    let unfit = |_| Refusal::invalid(format!("{} or ALL_PROXY is not a proxy's URL", own[1]));
    named.map(|named| Proxy::new(&named).map_err(unfit)).transpose()
}

fn agent(url: &Uri) -> Result<ureq::Agent> {
    // Installing fails only if a provider is installed already.
    #[allow(deprecated, reason = "it lacks post-quantum key exchange, and builds in seconds")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    let config = ureq::Agent::config_builder().tls_config(tls).proxy(proxy(url)?);
    // A redirect would take the key and the transcripts to a host that the user did not name.
    let config = config.max_redirects(0).http_status_as_error(false);
    // A kept connection that the server has closed would fail like a dropped call, and be charged as one.
    let config = config.max_idle_connections(0).timeout_connect(Some(CONNECT_TIMEOUT));
    Ok(config.build().new_agent())
}

/// Whether there is a key, and all the headers that an API's variables ask for.
fn credentials(api: Api, url: &Uri) -> (bool, Vec<(String, String)>) {
    let bearer = |key: &String| format!("Bearer {key}");
    let (has_key, named) = match api {
        Api::Anthropic => {
            let (key, token) =
                (variable(&["ANTHROPIC_API_KEY"]), variable(&["ANTHROPIC_AUTH_TOKEN"]));
            let named = vec![
                ("x-api-key", key.clone()),
                ("authorization", token.as_ref().map(bearer)),
                ("anthropic-version", Some("2023-06-01".into())),
            ];
            (key.or(token).is_some(), named)
        }
        Api::OpenAi => {
            let is_azure = url.query().is_some_and(|query| query.contains("api-version="));
            let key = variable(&["AZURE_OPENAI_API_KEY"]).filter(|_| is_azure);
            let key = key.or_else(|| variable(&["OPENAI_API_KEY"]));
            let named = vec![
                ("authorization", key.as_ref().map(bearer)),
                ("api-key", key.clone().filter(|_| is_azure)),
                ("openai-organization", variable(&["OPENAI_ORG_ID"])),
                ("openai-project", variable(&["OPENAI_PROJECT_ID"])),
            ];
            (key.is_some(), named)
        }
    };
    let mut headers: Vec<_> =
        named.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect();
    let custom = variable(&["ANTHROPIC_CUSTOM_HEADERS"]).filter(|_| api == Api::Anthropic);
    for (name, value) in
        custom.iter().flat_map(|all| all.lines()).filter_map(|it| it.split_once(':'))
    {
        headers.retain(|(other, _)| !other.eq_ignore_ascii_case(name.trim()));
        headers.push((name.trim().to_owned(), value.trim().to_owned()));
    }
    (has_key, headers)
}

impl Endpoint {
    /// `named` is such as `openai:NAME`. The `base` goes before any URL in the environment.
    pub fn new(named: &str, base: Option<&str>) -> Result<Self> {
        let (api, model) =
            named.trim().split_once(':').filter(|(_, model)| !model.is_empty()).unwrap_or_default();
        let (api, key_variable, url_variables, public): (_, _, &[_], _) = match api {
            "anthropic" => (
                Api::Anthropic,
                "ANTHROPIC_API_KEY",
                &["ANTHROPIC_BASE_URL"],
                "https://api.anthropic.com",
            ),
            "openai" => (
                Api::OpenAi,
                "OPENAI_API_KEY",
                &["OPENAI_BASE_URL", "OPENAI_API_BASE"],
                "https://api.openai.com/v1",
            ),
            _ => {
                let hint = "write anthropic:NAME or openai:NAME";
                return Err(Refusal::invalid(format!("{named} names no API")).with_hint(hint));
            }
        };
        let base = base.map(|base| base.trim().to_owned()).or_else(|| variable(url_variables));
        let url = call_url(api, base.as_deref().unwrap_or(public))?;
        let (has_key, headers) = credentials(api, &url);
        if !has_key && base.is_none() {
            return Err(Refusal::invalid(format!("{key_variable} is not set"))
                .with_hint("set it, or name your own server with --model-url"));
        }
        let header = |(name, value): (String, String)| {
            name.parse().ok().zip(value.parse().ok()).ok_or_else(|| {
                Refusal::invalid(format!(
                    "the header {name} cannot be sent as the environment has it"
                ))
            })
        };
        let headers = headers.into_iter().map(header).collect::<Result<_>>()?;
        let pairs =
            url.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
        let queried =
            pairs.filter(|(name, _)| *name != "api-version").map(|(_, it)| it.to_owned()).collect();
        Ok(Self { api, model: model.to_owned(), agent: agent(&url)?, url, headers, queried })
    }

    /// The URL for messages. It has neither the query nor a password, since either may be a secret.
    pub(super) fn place(&self) -> String {
        let authority = self.url.authority().map_or("", |authority| authority.as_str());
        let host = authority.rsplit('@').next().unwrap_or_default();
        format!("{}://{host}{}", self.url.scheme_str().unwrap_or_default(), self.url.path())
    }

    pub(super) fn without_keys(&self, error: &str) -> String {
        without(&without_keys(&memhold_model::secret::mask(error)), &self.queried)
    }
}

//! The two kinds of model for search by meaning: one that runs in the daemon, and one behind a server
//! that speaks OpenAI's embeddings API. Internal: not an API.
//!
//! The binary makes one if `--embeddings` asks for it, and gives it to the engine. Nothing else in the
//! daemon contacts a host that its operator did not name.

mod hub;
mod local;
mod remote;

use std::time::Duration;

pub use local::{Local, Source};
pub use memhold_search::Embedder;
pub use remote::Remote;
use ureq::tls::{RootCerts, TlsConfig};

fn http(timeout: Duration, redirects: u32) -> ureq::Agent {
    // Installing fails only if a provider is installed already.
    #[allow(deprecated, reason = "it lacks post-quantum key exchange, and builds in seconds")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    let config = ureq::Agent::config_builder().tls_config(tls).max_redirects(redirects);
    config.timeout_global(Some(timeout)).build().new_agent()
}

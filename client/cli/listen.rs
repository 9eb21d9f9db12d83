//! The check with which `serve` and `mcp` keep unencrypted tokens off the network: they listen
//! beyond loopback only with TLS, or when the user allows plain text.

use memhold_client::Refusal;

use crate::{Error, Result};

/// Whether `HOST:PORT` can be reached from this machine alone. One that cannot be looked up is left
/// for listening to fail on.
pub async fn is_loopback(listen: &str) -> bool {
    let addresses = tokio::net::lookup_host(listen).await;
    addresses.into_iter().flatten().all(|address| address.ip().to_canonical().is_loopback())
}

pub fn needs_tls(listen: &str, hint: &str) -> Result<()> {
    let message =
        format!("{listen} is beyond loopback, where tokens and pages would travel unencrypted");
    Err(Error::Usage(Refusal::invalid(message).with_hint(hint)))
}

//! The check with which `serve` and `mcp` keep unencrypted tokens off the network: they listen
//! beyond loopback only with TLS, or when the user allows plain text.

use crate::{Error, Result};

/// Refuses a `HOST:PORT` that other machines can reach. One that cannot be looked up passes, since
/// listening on it will fail with a better message.
pub async fn require_loopback(listen: &str, hint: &str) -> Result<()> {
    let addresses = tokio::net::lookup_host(listen).await;
    if addresses.into_iter().flatten().all(|address| address.ip().to_canonical().is_loopback()) {
        return Ok(());
    }
    let message =
        format!("{listen} is beyond loopback, where tokens and pages would travel unencrypted");
    Err(Error::usage(message, hint))
}

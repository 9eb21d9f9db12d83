//! Commits a change for import and the mirror, in a folder that may require leases. A lease is
//! taken only after the daemon has asked for one.

use memhold_client::{Change, Client, Commit, Committed, LeaseOptions, Reason, Result};

/// Commits `commit(change)`, under a lease of its own if one is required.
pub async fn commit(
    client: &Client,
    path: &str,
    change: Change,
    commit: impl Fn(Commit) -> Commit,
) -> Result<Committed> {
    match client.commit(commit(change.clone().into())).await {
        Err(why) if why.reason == Reason::LeaseRequired && why.proposal.is_none() => {
            let lease = client.lease(path, LeaseOptions::default()).await?;
            // The fence makes it another request, so it must not have the first one's id.
            let fenced = commit(change.fence(lease.fence()).into()).request_id("");
            let committed = client.commit(fenced).await;
            // If that fails, the lease runs out by itself.
            let _ = lease.release().await;
            committed
        }
        committed => committed,
    }
}

//! How far a client has been told of the decisions on its agent's proposals. `server` adds the new
//! ones to each reply, and tells each once.

use memhold_client::{Client, Revision};
use parking_lot::Mutex;

use crate::reply::tagged;

#[derive(Default)]
pub struct DecisionCursor(Mutex<Option<Revision>>);

impl DecisionCursor {
    /// The decisions that it has not heard of. The first call gives the latest, since a proposal
    /// usually outlives the process that filed it.
    pub async fn notice(&self, client: &Client) -> Option<String> {
        let since = *self.0.lock();
        let decisions = client.decisions(since).await.ok()?;
        let mut told = self.0.lock();
        // Another call has just told these. The next one tells any that are left.
        if *told != since {
            return None;
        }
        *told = Some(decisions.reached);
        (!decisions.text.is_empty()).then(|| tagged("decisions", &[], &decisions.text))
    }
}

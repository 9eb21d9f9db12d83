//! The ids of recent requests, which make a retry take effect once. `schedule/retry.rs` has the
//! rules.
//!
//! Ids are filed by generation, which is a stretch of uptime as long as the window for retries. The
//! current generation and the one before are searched. So an id lasts at least one window, and
//! older ones can be dropped as a range.

use std::sync::Arc;
use std::time::Duration;

use memhold_model::{AgentName, Revision, limits};
use minicbor::{Decode, Encode};

use crate::events::{Record, RequestId};
use crate::tables::{AppendOnly, Folded, Result, Span, Table, tables};

/// What is kept of a request that had an id.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Remembered {
    /// The record that the request led to.
    #[n(0)]
    pub revision: Revision,
    /// The hash from [`RequestId::body`].
    #[cbor(n(1), with = "minicbor::bytes")]
    pub body: [u8; 16],
}

type RequestKey = (u64, (AgentName, String));

tables! {
    pub struct Requests {
        by_id: AppendOnly<RequestKey, Remembered> = "requests",
    }
}

fn generation(uptime: Duration) -> u64 {
    uptime.as_secs() / limits::REQUEST_WINDOW.as_secs()
}

impl Requests {
    pub(super) fn remember(&mut self, record: &Record) {
        if let (Some(request), Some(actor)) = (&record.request, &record.header.actor) {
            let row = Remembered { revision: record.header.revision, body: request.body };
            self.by_id.put((generation(record.uptime), (&actor.agent, request.id.as_str())), row);
        }
    }

    pub(crate) fn find(
        &self,
        agent: &AgentName,
        request: &RequestId,
        uptime: Duration,
    ) -> Result<Option<Arc<Remembered>>> {
        let current = generation(uptime);
        for generation in current.saturating_sub(1)..=current {
            if let Some(row) = self.by_id.get((generation, (agent, request.id.as_str())))? {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }

    /// Returns the table's name, and the keys in it that will never be read again.
    pub fn forgotten(&self, uptime: Duration) -> (&'static str, Span<RequestKey>) {
        let oldest = generation(uptime).saturating_sub(1);
        (self.by_id.name(), Span::all().before((oldest, (Folded(""), ""))))
    }
}

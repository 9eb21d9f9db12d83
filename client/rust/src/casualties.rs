//! Keeps a request that may be killing daemons from the last of them. `retry` has one tally for
//! each call.
//!
//! One daemon may die of anything, and then a request can be cut off more than once: there, and at
//! a follower that passed it on. So a request is stopped only when it has been cut off twice and
//! two different daemons have gone down. A leader that dies behind a follower shows as an address
//! that no longer answers.

use std::time::Instant;

use memhold_model::{Reason, Refusal};
use tonic::transport::Uri;

use crate::connection::{self, Connection};

pub(crate) const HINT: &str =
    "see those daemons' output before you send it again, since it may be what stopped them";

#[derive(Default)]
pub(crate) struct Casualties {
    /// When each try that was cut off had been sent.
    cut_off: Vec<Instant>,
    /// The daemons whose connections died with the request on them.
    lost: Vec<Uri>,
}

impl Casualties {
    pub fn note_cut_off(&mut self, sent: Instant, lost: Option<&Uri>) {
        self.cut_off.push(sent);
        self.lost.extend(lost.cloned());
    }

    /// Fails if the request must not be sent again.
    pub fn check(&self, connection: &Connection) -> Result<(), Refusal> {
        let [first_sent, _, ..] = self.cut_off[..] else { return Ok(()) };
        let unreachable = connection.unreachable_since(first_sent);
        let mut down = self.lost.iter().chain(&unreachable);
        let Some(first) = down.next() else { return Ok(()) };
        let Some(second) = down.find(|url| *url != first) else { return Ok(()) };
        let [first, second] = [first, second].map(connection::display);
        let message = format!(
            "{first} and {second} both went down while this request was being tried, so it was \
             not sent again"
        );
        Err(Refusal::new(Reason::OutcomeUnknown, message).with_hint(HINT))
    }
}

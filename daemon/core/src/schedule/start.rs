//! What the daemon logs when it starts, stops, or is restored.
//!
//! These records have no actor, and pass through no rule. The engine calls for them.

use memhold_model::{AgentName, Level, Path, Revision, Sha256, limits};

use super::batch::Batch;
use crate::events::{Event, Lease, Now};
use crate::state::Agent;

/// What recovery found at the end of the log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Torn {
    /// The number of batches that have been set aside since the last whole one.
    pub batches: u64,
    pub bytes: u64,
}

/// A restore or a salvage to log.
#[derive(Clone, Copy, Debug)]
pub struct Jump {
    /// The highest revision that is known to have been given out.
    pub past: Revision,
    pub keeps_tokens: bool,
}

fn admin_token_added(token: Sha256) -> Event {
    Event::TokenAdded { agent: AgentName::admin(), token, expires: None }
}

impl<T> Batch<T> {
    /// Logs a jump, with `admin_token` as a new token of admin's. Returns the leases, which the
    /// caller must now end.
    pub fn jump(&mut self, jump: Jump, admin_token: Sha256, now: Now) -> Vec<Lease> {
        // No store makes a million revisions a second, so the lost ones are all below the time in
        // microseconds, even if they came after an earlier jump.
        let restored = self.state.revision();
        let unused = jump.past.max(restored).0 + 1 + limits::BATCH_RECORDS as u64;
        self.next_revision = Revision(now.time.0.max(unused));
        let mut events = vec![Event::Jumped { restored }];
        // A token that was revoked in the lost stretch would otherwise work again.
        if !jump.keeps_tokens {
            let holders = self.state.agents.by_name.all().filter(|agent| !agent.tokens.is_empty());
            events.extend(holders.map(Agent::tokens_ended));
        }
        events.push(admin_token_added(admin_token));
        self.push_own(events, now);
        self.state.leases.all().cloned().collect()
    }

    /// Logs a start, and makes `admin_token` admin's only token. Returns the leases that have had
    /// their grace, which the caller must now end.
    pub fn start(&mut self, torn: Torn, admin_token: Option<Sha256>, now: Now) -> Vec<Lease> {
        // A torn batch looks the same as one that was acknowledged and damaged afterwards, so the
        // revisions that it could have held are never given out again.
        self.next_revision.0 += torn.batches * limits::BATCH_RECORDS as u64;
        let spent = self.state.leases.by_path.all().filter(|held| held.on_grace);
        let spent = spent.map(|held| held.lease.clone()).collect();

        let agent = AgentName::admin();
        let mut events = vec![Event::Started { torn_bytes: torn.bytes }];
        let admin = self.state.agents.get(&agent);
        if admin.is_none() {
            events.push(Event::AgentAdded {
                agent: agent.clone(),
                added_by: None,
                expires: None,
                tie: None,
            });
            events.push(Event::Granted { agent, folder: Path::root(), level: Some(Level::Manage) });
        }
        if let Some(token) = admin_token {
            events.extend(admin.map(Agent::tokens_ended));
            events.push(admin_token_added(token));
        }
        self.push_own(events, now);
        spent
    }

    /// Logs a clean stop. Its record also shows recovery that the batch before it was whole.
    pub fn stop(&mut self, now: Now) {
        self.push_own(vec![Event::Stopped], now);
    }
}

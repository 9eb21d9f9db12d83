//! Bounds on how fast an agent can grow the log with records that change nothing.
//!
//! A refused retry is always logged, and a full store still takes what keeps or ends something. An
//! agent with no rights at all could otherwise fill the log with either, past its quota and into the
//! room that is kept for ending leases. The counts are in memory only.

use std::collections::BTreeMap;
use std::time::Duration;

use memhold_model::{AgentName, Reason, Refusal, limits};

use crate::events::Event;
use crate::state::State;

/// Lets each agent do something `burst` times at once, and then once in each `interval`.
struct Rate {
    burst: u32,
    interval: Duration,
    /// The uptime at which each agent has its whole burst again.
    rested: BTreeMap<AgentName, Duration>,
}

impl Rate {
    fn new(burst: u32, interval: Duration) -> Self {
        Self { burst, interval, rested: BTreeMap::new() }
    }

    fn allows(&mut self, agent: &AgentName, uptime: Duration) -> bool {
        let rested = self.rested.entry(agent.clone()).or_default();
        let next = uptime.max(*rested) + self.interval;
        let is_allowed = next <= uptime + self.interval * self.burst;
        if is_allowed {
            *rested = next;
        }
        is_allowed
    }
}

pub(super) struct Growth {
    refused_retries: Rate,
    refusals_when_full: Rate,
    renewals_when_full: Rate,
}

impl Default for Growth {
    fn default() -> Self {
        let retries = limits::REFUSED_RETRIES_PER_AGENT;
        Self {
            refused_retries: Rate::new(retries, limits::REFUSAL_WINDOW / retries),
            refusals_when_full: Rate::new(limits::RECORDS_WHEN_FULL, Duration::from_secs(3600)),
            renewals_when_full: Rate::new(limits::RECORDS_WHEN_FULL, Duration::from_secs(10)),
        }
    }
}

fn full() -> Refusal {
    let message = "the store is full, and has taken all that it will of such requests for now";
    Refusal::new(Reason::StoreFull, message)
}

impl Growth {
    /// Refuses the record of a request that a full store took as essential, if it ends nothing and
    /// too many like it have been logged. A renewal counts against the token's own agent, since one
    /// manager may keep many tokens alive.
    pub fn check_record(
        &mut self,
        state: &State,
        caller: &AgentName,
        events: &[Event],
        uptime: Duration,
        has_room: impl FnOnce() -> bool,
    ) -> Result<(), Refusal> {
        let agent = match events {
            [Event::TokenRenewed { token, .. }] => {
                state.agents.tokens.get(token).map_or(caller, |row| &row.agent)
            }
            [Event::TokensEnded { tokens, .. }] if tokens.is_empty() && !caller.is_admin() => {
                caller
            }
            _ => return Ok(()),
        };
        if has_room() || self.renewals_when_full.allows(agent, uptime) {
            Ok(())
        } else {
            Err(full())
        }
    }

    /// Says whether a refusal may be logged. A refused retry that may not be gets another refusal in
    /// its place, which does not settle it, because its first try could still be applied.
    pub fn may_log(
        &mut self,
        agent: &AgentName,
        refusal: &Refusal,
        is_retry: bool,
        uptime: Duration,
        has_room: bool,
    ) -> Result<bool, Refusal> {
        let instead = if !has_room && !self.refusals_when_full.allows(agent, uptime) {
            full()
        } else if is_retry && !self.refused_retries.allows(agent, uptime) {
            Refusal::new(Reason::Busy, format!("{agent} has had too many retries refused"))
                .with_limit(limits::REFUSED_RETRIES_PER_AGENT.into())
        } else {
            return Ok(true);
        };
        // A dead fence stays dead, so no earlier try can succeed.
        if is_retry && refusal.reason != Reason::LeaseLost { Err(instead) } else { Ok(false) }
    }

    pub fn forget_rested(&mut self, uptime: Duration) {
        let Self { refused_retries, refusals_when_full, renewals_when_full } = self;
        for rate in [refused_retries, refusals_when_full, renewals_when_full] {
            rate.rested.retain(|_, rested| *rested > uptime);
        }
    }
}

//! Limits on what callers may have in flight, for each agent and in all, so that one looping agent
//! cannot starve the rest. The inbox has a budget for queued bytes, and the server has its own.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use dashmap::DashMap;
use memhold_model::{AgentName, Reason, Refusal};

/// A part of a budget, given back on drop.
pub struct Share {
    used: [Arc<AtomicUsize>; 2],
    amount: usize,
}

impl Drop for Share {
    fn drop(&mut self) {
        for used in &self.used {
            used.fetch_sub(self.amount, Relaxed);
        }
    }
}

pub struct Budget {
    what: &'static str,
    each: usize,
    all: usize,
    used: Arc<AtomicUsize>,
    used_by: DashMap<Option<AgentName>, Arc<AtomicUsize>>,
}

impl Budget {
    pub fn new(what: &'static str, each: usize, all: usize) -> Self {
        Self { what, each, all, used: Arc::default(), used_by: DashMap::new() }
    }

    /// Callers without a token count as one agent.
    pub fn take(&self, agent: Option<&AgentName>, amount: usize) -> Result<Share, Refusal> {
        let own = self.used_by.entry(agent.cloned()).or_default().clone();
        let share = Share { used: [own, self.used.clone()], amount };
        let [own, all] = share.used.each_ref().map(|used| used.fetch_add(amount, Relaxed) + amount);
        let (who, limit) = match agent {
            Some(agent) if own > self.each => (agent.as_str(), self.each),
            _ if own > self.each || all > self.all => ("the daemon", self.all),
            _ => return Ok(share),
        };
        Err(Refusal::new(Reason::Busy, format!("{who} has too many {}", self.what))
            .with_limit(limit as u64))
    }
}

//! What Prometheus is told when the server is scraped. No label holds a path, an agent's name or a
//! session's.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use memhold_core::Result;
use memhold_core::events::Timestamp;
use memhold_model::{Path, Refusal, WorkState};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use super::Engine;
use crate::admit::Part;
use crate::base::Label;

impl Engine {
    /// Counts a refusal that does not pass through the engine, such as a failed sign-in.
    pub fn note_refusal(&self, refusal: &Refusal) {
        self.0.reads.metrics.refused(refusal);
    }

    pub fn register_metrics(&self, registry: &mut Registry) -> Result<()> {
        let published = self.latest()?;
        let state = &published.state;
        let metrics = &self.0.reads.metrics;
        registry.register("events", "Events logged", metrics.events.family.clone());
        let help = "Changes refused, failed sign-ins, calls turned away and reads that met damage";
        registry.register("refusals", help, metrics.refusals.family.clone());
        registry.register("lease_ends", "Leases ended", metrics.lease_ends.family.clone());
        let help = "Writing and syncing a batch";
        registry.register("log_append_seconds", help, metrics.append_seconds.clone());
        let help = "1 while writes are refused for room";
        registry.register("store_full", help, metrics.store_full.clone());
        let help = "When the last whole backup since the start was sent";
        registry.register("backup_time_seconds", help, metrics.backup_time.clone());
        let help = "Sweeps that failed";
        registry.register("retention_failures", help, metrics.retention_failures.clone());

        let pool = Family::<Label, Gauge>::default();
        let counts = state.pool.counts(Path::root());
        for work in WorkState::ALL {
            pool.get_or_create(&[("state", work.as_str())]).set(counts.get(*work) as i64);
        }
        registry.register("pool_work", "Paths in the pool", pool);

        let now = self.now();
        let age = |since: Timestamp| now.since(since).as_secs();
        let oldest_lease = state.leases.all().map(|lease| age(lease.granted)).max();
        let oldest_proposal = state.proposals.open.all().next().map(|it| age(it.header.time));
        let erasures = state.erasures.pending.count();
        let search_lag = self.0.reads.index.lag();
        let changed = self.0.reads.index.last_change();
        if let Some((pages, _)) = self.0.reads.meaning.backlog(state, changed) {
            registry.register(
                "unembedded_pages",
                "Pages that lack vectors",
                ConstGauge::new(pages as i64),
            );
        }
        let agents = state.agents.by_name.all().filter(|agent| agent.retired_to.is_none()).count();
        let waiters: usize = published.queues.values().map(|queue| queue.len()).sum();
        let gauges = [
            ("start_time_seconds", "When the daemon started", self.0.started.0 / 1_000_000),
            ("revision", "The latest revision", state.revision().0),
            ("pages", "Pages", state.reached.pages),
            ("agents", "Agents that are not retired", agents as u64),
            ("leases", "Live leases", state.leases.by_path.count() as u64),
            ("lease_waiters", "Calls that wait for a lease or for work", waiters as u64),
            ("oldest_lease_seconds", "The longest hold", oldest_lease.unwrap_or(0)),
            ("open_proposals", "Proposals that wait", state.proposals.open.count() as u64),
            ("oldest_proposal_seconds", "The longest wait", oldest_proposal.unwrap_or(0)),
            ("log_bytes", "The size of the log", self.0.log.bytes()),
            ("quota_bytes", "The quota of the log, or 0", self.0.quota_bytes.unwrap_or(0)),
            ("search_lag_revisions", "How far the search index is behind", search_lag),
            ("pending_erasures", "Purges whose bytes are still on disk", erasures as u64),
        ];
        for (name, help, value) in gauges {
            registry.register(name, help, ConstGauge::new(value as i64));
        }
        self.register_load(registry);
        self.0.membership.register_metrics(registry);
        Ok(())
    }

    fn register_load(&self, registry: &mut Registry) {
        let reads = &self.0.reads;
        let accounts = &reads.accounts;
        let work = Duration::from_nanos(reads.metrics.work_nanos.load(Relaxed)).as_secs_f64();
        let help = "Time spent deciding, preparing and reading for agents";
        registry.register("work_seconds", help, ConstCounter::new(work));
        let busiest = ConstGauge::new(accounts.busiest(reads.clock.uptime()).as_secs_f64());
        let help = "The work that the busiest agent caused in the last whole second";
        registry.register("busiest_agent_work_seconds", help, busiest);
        let queued = ConstGauge::new(accounts.used(Part::Requests) as i64);
        registry.register(
            "queued_requests",
            "Changes and reads that wait or are worked on",
            queued,
        );
        let calls = ConstGauge::new(accounts.used(Part::Calls) as i64);
        registry.register("open_calls", "Calls and streams that are open", calls);
        let budget = ConstGauge::new(accounts.memory_bytes as i64);
        registry.register("memory_budget_bytes", "The memory budget", budget);
        let used = Family::<Label, Gauge>::default();
        for (part, name) in Part::IN_BYTES {
            used.get_or_create(&[("part", name)]).set(accounts.used(part) as i64);
        }
        registry.register("memory_used_bytes", "What requests and replies hold of it", used);
    }
}

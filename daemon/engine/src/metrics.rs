//! What Prometheus is told. No label holds a path, an agent's name or a session's.

use std::sync::Arc;

use memhold_core::Result;
use memhold_core::record::{Event, Record};
use memhold_model::{EventKind, LeaseEnd, Reason, Refusal, WorkState};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::Engine;

type Label = [(&'static str, &'static str); 1];

/// A counter for each of some words. All are there from the start, so that a first rise shows.
struct Counters {
    family: Family<Label, Counter>,
    /// In the words' order, which spares the committer a lookup.
    each: Vec<Counter>,
}

impl Counters {
    fn new(label: &'static str, words: impl Iterator<Item = &'static str>) -> Self {
        let family = Family::<Label, Counter>::default();
        let each = words.map(|word| family.get_or_create_owned(&[(label, word)])).collect();
        Self { family, each }
    }

    fn add(&self, place: usize) {
        self.each.get(place).map(Counter::inc);
    }
}

pub(crate) struct Metrics {
    events: Counters,
    refusals: Counters,
    lease_ends: Counters,
    pub append_seconds: Histogram,
    pub store_full: Gauge,
    pub backup_time: Gauge,
    pub retention_failures: Counter,
}

impl Default for Metrics {
    fn default() -> Self {
        let kinds = EventKind::ALL.iter().filter(|kind| **kind != EventKind::Unknown);
        Self {
            events: Counters::new("kind", kinds.map(|kind| kind.as_str())),
            refusals: Counters::new("reason", Reason::ALL.iter().map(|reason| reason.as_str())),
            lease_ends: Counters::new("how", LeaseEnd::ALL.iter().map(|how| how.as_str())),
            append_seconds: Histogram::new(exponential_buckets(0.000_25, 2.0, 16)),
            store_full: Gauge::default(),
            backup_time: Gauge::default(),
            retention_failures: Counter::default(),
        }
    }
}

impl Metrics {
    pub fn refused(&self, refusal: &Refusal) {
        self.refusals.add(refusal.reason as usize);
    }

    pub fn note(&self, records: &[Arc<Record>]) {
        for event in records.iter().flat_map(|record| &record.events) {
            self.events.add(event.kind() as usize);
            if let Event::LeaseEnded(_, how) = event {
                self.lease_ends.add(*how as usize);
            }
        }
    }
}

impl Engine {
    /// Counts a refusal that does not pass through the engine, such as a failed sign-in.
    pub fn note_refusal(&self, refusal: &Refusal) {
        self.0.metrics.refused(refusal);
    }

    pub fn register_metrics(&self, registry: &mut Registry) -> Result<()> {
        let (shared, published) = (&self.0, self.published()?);
        let (state, metrics) = (&published.state, &shared.metrics);
        let counters = [
            ("events", "Events logged", &metrics.events),
            (
                "refusals",
                "Changes refused, failed sign-ins, calls turned away and reads that met damage",
                &metrics.refusals,
            ),
            ("lease_ends", "Leases ended", &metrics.lease_ends),
        ];
        for (name, help, counters) in counters {
            registry.register(name, help, counters.family.clone());
        }
        registry.register(
            "log_append_seconds",
            "Writing and syncing a batch",
            metrics.append_seconds.clone(),
        );
        registry.register(
            "store_full",
            "1 while writes are refused for room",
            metrics.store_full.clone(),
        );
        registry.register(
            "backup_time_seconds",
            "When the last whole backup since the start was sent",
            metrics.backup_time.clone(),
        );
        registry.register(
            "retention_failures",
            "Sweeps that failed",
            metrics.retention_failures.clone(),
        );

        let pool = Family::<Label, Gauge>::default();
        let counts = state.work_counts.get([]).copied().unwrap_or_default();
        for work in WorkState::ALL {
            pool.get_or_create(&[("state", work.as_str())]).set(counts.get(*work) as i64);
        }
        registry.register("pool_work", "Paths in the pool", pool);

        let now = shared.clock.wall();
        let oldest_lease = state.leases.all().map(|held| now.since(held.lease.granted)).max();
        let oldest_proposal = state.open_proposals.all().next().map(|it| now.since(it.header.time));
        let agents = state.agents.all().filter(|agent| agent.retired_to.is_none()).count();
        let waiters: u32 = published.queues.values().sum();
        let gauges = [
            ("start_time_seconds", "When the daemon started", shared.started.0 / 1_000_000),
            ("revision", "The latest revision", state.revision().0),
            ("pages", "Pages", state.reached.pages),
            ("agents", "Agents that are not retired", agents as u64),
            ("leases", "Live leases", state.leases.count() as u64),
            ("lease_waiters", "Calls that wait for a lease or for work", waiters.into()),
            (
                "oldest_lease_seconds",
                "The longest hold",
                oldest_lease.unwrap_or_default().as_secs(),
            ),
            ("open_proposals", "Proposals that wait", state.open_proposals.count() as u64),
            (
                "oldest_proposal_seconds",
                "The longest wait",
                oldest_proposal.unwrap_or_default().as_secs(),
            ),
            ("log_bytes", "The size of the log", shared.log.bytes()),
            ("quota_bytes", "The quota of the log, or 0", shared.quota_bytes.unwrap_or(0)),
            ("search_lag_revisions", "How far the search index is behind", shared.desk.lag()),
            (
                "pending_erasures",
                "Purges whose bytes are still on disk",
                state.erasures.count() as u64,
            ),
        ];
        for (name, help, value) in gauges {
            registry.register(name, help, ConstGauge::new(value as i64));
        }
        self.register_cluster(registry);
        Ok(())
    }

    fn register_cluster(&self, registry: &mut Registry) {
        let flag = |is: bool| ConstGauge::new(i64::from(is));
        registry.register("leader", "1 if this daemon decides the changes", flag(self.leads()));
        if self.postgres().is_none() {
            return;
        }
        let is_up = self.check_in_touch().is_ok();
        registry.register("postgres_up", "1 while PostgreSQL confirms its writes", flag(is_up));
        let lags = Family::<[(&str, String); 1], Gauge>::default();
        for peer in self.peers().into_iter().filter(|peer| peer.is_live && !peer.is_leader) {
            lags.get_or_create(&[("daemon", peer.address)]).set(peer.lag as i64);
        }
        registry.register("follower_lag_revisions", "How far each live follower is behind", lags);
    }
}

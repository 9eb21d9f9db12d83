//! The counters that the engine's parts add to. `handle/gauges.rs` reports them to Prometheus.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use memhold_core::events::{Event, Record};
use memhold_model::{EventKind, LeaseEnd, Reason, Refusal};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

pub(crate) type Label = [(&'static str, &'static str); 1];

/// A counter for each value of a label. All exist from the start, so that a first rise shows.
pub(crate) struct Counters {
    pub family: Family<Label, Counter>,
    /// The same counters in the order of the values, which spares the committer a lookup.
    each: Vec<Counter>,
}

impl Counters {
    fn new(label: &'static str, words: impl Iterator<Item = &'static str>) -> Self {
        let family = Family::<Label, Counter>::default();
        let each = words.map(|word| family.get_or_create_owned(&[(label, word)])).collect();
        Self { family, each }
    }

    fn add(&self, place: usize) {
        if let Some(counter) = self.each.get(place) {
            counter.inc();
        }
    }
}

pub(crate) struct Metrics {
    pub events: Counters,
    pub refusals: Counters,
    pub lease_ends: Counters,
    pub append_seconds: Histogram,
    pub store_full: Gauge,
    pub backup_time: Gauge,
    pub retention_failures: Counter,
    /// The work that has been charged to agents.
    pub work_nanos: AtomicU64,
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
            work_nanos: AtomicU64::default(),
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

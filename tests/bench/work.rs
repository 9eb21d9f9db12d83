//! The works that are compared, each of which is a table of the report.

use std::time::Duration;

use crate::load::{self, Measured, Store, Tried};

pub const WATCHED_WRITES_PER_SECOND: u32 = 100;
/// A daemon remembers request ids in stretches of ten minutes, and from then on looks in two.
const PAST_TEN_MINUTES: Duration = Duration::from_secs(610);

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Write,
    Read,
    Watch,
}

#[derive(Clone, Copy)]
pub struct Work {
    pub name: &'static str,
    pub kind: Kind,
    /// The writers, readers or watchers.
    pub workers: usize,
    pub bytes: usize,
    /// Each worker is an agent with a connection of its own, and makes a call for each request.
    pub is_apart: bool,
    pub is_in_python: bool,
    /// How long the store is written to slowly before it is measured.
    pub warm_up: Duration,
}

const WRITE: Work = Work {
    name: "write-1k",
    kind: Kind::Write,
    workers: 64,
    bytes: 1024,
    is_apart: false,
    is_in_python: false,
    warm_up: Duration::ZERO,
};
const READ: Work = Work { name: "read", kind: Kind::Read, ..WRITE };
const WATCH: Work = Work { name: "watch", kind: Kind::Watch, workers: 1000, ..WRITE };

pub const WORKS: [Work; 13] = [
    WRITE,
    Work { name: "write-8k", bytes: 8192, ..WRITE },
    Work { name: "write-apart", is_apart: true, ..WRITE },
    Work { name: "write-alone", workers: 1, ..WRITE },
    READ,
    Work { name: "read-apart", is_apart: true, ..READ },
    WATCH,
    Work { name: "watch-apart", is_apart: true, ..WATCH },
    Work { name: "python-write", is_in_python: true, ..WRITE },
    Work { name: "python-write-apart", is_in_python: true, is_apart: true, ..WRITE },
    Work { name: "python-write-alone", is_in_python: true, workers: 1, ..WRITE },
    Work { name: "python-read", is_in_python: true, ..READ },
    Work { name: "write-aged", warm_up: PAST_TEN_MINUTES, ..WRITE },
];

impl Work {
    /// The numbers of connections that a system may choose from.
    pub fn connections(self) -> Vec<usize> {
        if self.is_apart || self.workers == 1 {
            vec![self.workers]
        } else if self.warm_up.is_zero() {
            vec![1, 4, 16, 64]
        } else {
            vec![1]
        }
    }

    /// Writes or reads.
    pub async fn on(self, stores: &[impl Store], span: Duration) -> Tried<Measured> {
        match self.kind {
            Kind::Write => load::writes(stores, self.workers, self.bytes, self.warm_up, span).await,
            Kind::Read => load::reads(stores, self.workers, self.bytes, span).await,
            Kind::Watch => Err("it has no watch".into()),
        }
    }

    /// Higher is better.
    pub fn score(self, measured: &Measured) -> f64 {
        match self.kind {
            Kind::Watch => 1.0 / measured.p99_us as f64,
            _ => measured.per_second as f64,
        }
    }
}

//! Whether the store may grow. The leader asks before it takes a request that is not essential.
//!
//! A file is held in reserve. When the disk fills, it is given up so that leases can still
//! end and tokens be revoked, and nothing else is taken until it can be made again.

use std::io;
use std::sync::Arc;

use memhold_model::{Reason, Refusal};
use memhold_store::Disk;

const RESERVE: &str = "reserve";

pub(crate) struct Space {
    disk: Arc<dyn Disk>,
    reserve_bytes: usize,
    quota_bytes: Option<u64>,
    has_reserve: bool,
    is_refusing: bool,
    pub is_full: bool,
}

pub(super) fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

pub(super) fn full() -> Refusal {
    Refusal::new(Reason::StoreFull, "the daemon's disk is full")
}

impl Space {
    /// Gives up any earlier reserve, so that a start has room on a full disk.
    pub fn new(disk: Arc<dyn Disk>, reserve_bytes: usize, quota_bytes: Option<u64>) -> Self {
        let _ = disk.remove(RESERVE);
        let has_reserve = false;
        Self { disk, reserve_bytes, quota_bytes, has_reserve, is_refusing: false, is_full: false }
    }

    /// Call this when the disk is full. Returns whether it made room.
    pub fn give_up_reserve(&mut self) -> bool {
        self.is_full = true;
        std::mem::take(&mut self.has_reserve) && self.disk.remove(RESERVE).is_ok()
    }

    /// Fails unless a log of this size may take requests that are not essential.
    pub fn admit(&mut self, log_bytes: u64) -> Result<(), Refusal> {
        let admitted = self.find_room(log_bytes);
        // These refusals cannot go into the log, so the operator hears of them here.
        match (&admitted, std::mem::replace(&mut self.is_refusing, admitted.is_err())) {
            (Err(why), false) => tracing::error!("refusing writes, because {}", why.message),
            (Ok(()), true) => tracing::info!("there is room again"),
            _ => {}
        }
        admitted
    }

    /// Says whether [`Self::admit`] would fail, as far as is known without trying the disk.
    pub fn is_short(&self, log_bytes: u64) -> bool {
        self.is_full || self.quota_bytes.is_some_and(|quota| log_bytes >= quota)
    }

    fn find_room(&mut self, log_bytes: u64) -> Result<(), Refusal> {
        if let Some(quota) = self.quota_bytes.filter(|quota| log_bytes >= *quota) {
            let message = format!("the log has reached its quota of {quota} bytes");
            return Err(Refusal::new(Reason::StoreFull, message)
                .with_hint("restart the daemon with a larger --quota, or with a shorter --retention to free old versions")
                .with_limit(quota));
        }
        if self.has_reserve {
            return Ok(());
        }
        // A log in a database has no reserve, and a full folder must not keep it from writes.
        if self.reserve_bytes == 0 {
            self.is_full = false;
            return Ok(());
        }
        // A disk that compresses would store zeros in no space at all.
        let mut random = fastrand::Rng::with_seed(0);
        let mut filler = vec![0; self.reserve_bytes.min(64 << 10)];
        let made = self.disk.create(RESERVE).and_then(|file| {
            for at in (0..self.reserve_bytes).step_by(filler.len()) {
                random.fill(&mut filler);
                file.write_at(at as u64, &filler)?;
            }
            file.sync()
        });
        (self.has_reserve, self.is_full) = (made.is_ok(), made.as_ref().is_err_and(is_full));
        if made.is_err() {
            let _ = self.disk.remove(RESERVE);
        }
        // Any other failure is for the log to find.
        if self.is_full { Err(full()) } else { Ok(()) }
    }
}

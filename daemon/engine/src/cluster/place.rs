//! Opening the log, in files or in a database. `open` does this once, and after that the engine
//! does not know which it is.

use std::sync::Arc;

use memhold_core::schedule::Torn;
use memhold_store::{Cluster, Disk, Head, Joining, Log, LogId, SegmentLog, SharedLog};

use super::alone::Alone;

pub enum LogPlace {
    /// The log is in the data folder, in segments of about this size.
    Files {
        segment_bytes: u64,
    },
    Shared(Joining),
}

pub(crate) struct OpenLog {
    pub log: Arc<dyn Log>,
    pub cluster: Arc<dyn Cluster>,
    pub torn: Torn,
}

impl LogPlace {
    /// `new_id` is used if there is no log yet. `checkpoint` is the last batch that the tables have
    /// seen.
    pub(crate) fn open(
        self,
        disk: Arc<dyn Disk>,
        new_id: LogId,
        checkpoint: Option<Head>,
    ) -> Result<OpenLog, memhold_store::Error> {
        match self {
            Self::Files { segment_bytes } => {
                let seen = checkpoint.map_or(0, |head| head.sequence);
                let (log, torn) = SegmentLog::open(disk, new_id, seen, segment_bytes)?;
                Ok(OpenLog { cluster: Arc::new(Alone::new(log.head())), log: Arc::new(log), torn })
            }
            Self::Shared(joining) => {
                let log = Arc::new(SharedLog::open(joining, &*disk, new_id, checkpoint)?);
                Ok(OpenLog { cluster: log.clone(), log, torn: Torn::default() })
            }
        }
    }
}

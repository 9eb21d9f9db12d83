//! What a data folder remembers of its log in PostgreSQL: the furthest batch that it has seen.
//!
//! Each heartbeat looks for that batch. If the database comes to lack it, the database has lost
//! acknowledged writes.

use std::io;
use std::sync::Arc;

use minicbor::{Decode, Encode};
use parking_lot::Mutex;
use uuid::Uuid;

use super::statements::HeadRow;
use crate::disk::{Disk, DiskFile};
use crate::log::{Error, Head};

const FILE: &str = "postgres";
/// The file holds the mark, and then a spare that is left alone once the folder has tables. If a
/// write tears the mark, the spare still names the folder and its history.
const BYTES: usize = 256;
const MARK: u64 = 0;
const SPARE: u64 = BYTES as u64;

#[derive(Clone, Copy, Encode, Decode)]
pub(super) struct Seen {
    /// The folder's random id. A daemon knows by it that an earlier one on the same folder has
    /// ended.
    #[cbor(n(0), with = "minicbor::bytes")]
    folder: [u8; 16],
    #[cbor(n(1), with = "minicbor::bytes")]
    history: [u8; 16],
    #[n(2)]
    head: Head,
}

impl Seen {
    pub fn read(disk: &dyn Disk) -> Option<Self> {
        Self::read_at(disk, MARK).or_else(|| Self::read_at(disk, SPARE))
    }

    /// A folder that has seen no batch is bound to no log. The head row that it first met may never
    /// have reached the standby.
    pub fn is_unbound(seen: Option<Self>, checkpoint: Option<Head>) -> bool {
        checkpoint.is_none() && seen.is_none_or(|seen| seen.head.sequence == 0)
    }

    fn read_at(disk: &dyn Disk, offset: u64) -> Option<Self> {
        let mut bytes = [0; BYTES];
        disk.open(FILE).ok()?.read_at(offset, &mut bytes).ok()?;
        let (body, checksum) = bytes.split_last_chunk()?;
        (crc32fast::hash(body).to_le_bytes() == *checksum).then(|| minicbor::decode(body).ok())?
    }

    fn write(&self, file: &dyn DiskFile, offset: u64) -> io::Result<()> {
        let mut bytes = minicbor::to_vec(self).map_err(io::Error::other)?;
        bytes.resize(BYTES - 4, 0);
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        file.write_at(offset, &bytes)
    }
}

/// Returns whether the folder is that of a daemon on PostgreSQL.
pub fn follows_postgres(disk: &dyn Disk) -> bool {
    disk.open(FILE).is_ok()
}

pub(super) struct HighWaterMark {
    file: Arc<dyn DiskFile>,
    seen: Mutex<Seen>,
}

impl HighWaterMark {
    /// `checkpoint` is the batch that the folder's tables have reached.
    pub fn open(disk: &dyn Disk, row: &HeadRow, checkpoint: Option<Head>) -> Result<Self, Error> {
        let history = row.history.into_bytes();
        let head = Head::empty(row.head.log);
        let (file, seen) = match (Seen::read(disk), checkpoint) {
            (Some(seen), _) if seen.history == history => (disk.open(FILE), seen),
            (seen, _) if Seen::is_unbound(seen, checkpoint) => {
                (disk.create(FILE), Seen { folder: Uuid::new_v4().into_bytes(), history, head })
            }
            _ => return Err(row.foreign().into()),
        };
        let keep = |file: Arc<dyn DiskFile>| {
            if checkpoint.is_none() || Seen::read_at(disk, SPARE).is_none() {
                seen.write(&*file, SPARE)?;
            }
            file.sync().and_then(|()| disk.sync_dir("."))?;
            seen.write(&*file, MARK)?;
            Ok(Self { file, seen: Mutex::new(seen) })
        };
        let high_water = file.and_then(keep).map_err(Error::io("write", FILE))?;
        if let Some(head) = checkpoint {
            high_water.note(head);
        }
        Ok(high_water)
    }

    pub fn folder(&self) -> Uuid {
        Uuid::from_bytes(self.seen.lock().folder)
    }

    pub fn head(&self) -> Head {
        self.seen.lock().head
    }

    /// Notes a batch that is confirmed. The note is not synced: an older one is still true.
    pub fn note(&self, head: Head) {
        let mut seen = self.seen.lock();
        if head.sequence > seen.head.sequence {
            seen.head = head;
            let _ = seen.write(&*self.file, MARK);
        }
    }
}

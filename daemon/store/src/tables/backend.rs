//! The backend through which redb reaches its file.
//!
//! redb latches an I/O error, and then refuses reads too. So a failure is not passed on: the
//! backend lets go of the file, as a crash would, and keeps later writes in memory. Views go on
//! working, and `Tables::write` asks afterwards whether its write reached the disk.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{fmt, io};

use parking_lot::{Mutex, RwLock};
use redb::{BackendError, StorageBackend};

use super::give_way::give_way;
use crate::disk::{DiskFile, overlay};

/// The log shares the disk, and its syncs wait behind these writes. So a checkpoint is synced each
/// time that this much has been written.
const UNSYNCED_BYTES: usize = 1 << 20;

/// The backend offers redb no locks, since the data folder's own lock keeps other daemons out.
#[derive(Clone)]
pub(crate) struct Backend(Arc<Inner>);

struct Inner {
    file: RwLock<Arc<dyn DiskFile>>,
    /// Why the backend let go of the file.
    failure: Mutex<Option<String>>,
    unsynced: AtomicUsize,
    on_failed_sync: Box<dyn Fn() + Send + Sync>,
}

impl Backend {
    pub fn new(file: Arc<dyn DiskFile>, on_failed_sync: impl Fn() + Send + Sync + 'static) -> Self {
        Self(Arc::new(Inner {
            file: RwLock::new(file),
            failure: Mutex::new(None),
            unsynced: AtomicUsize::new(0),
            on_failed_sync: Box::new(on_failed_sync),
        }))
    }

    pub fn failure(&self) -> Option<String> {
        self.0.failure.lock().clone()
    }

    /// Stops all writes from reaching the file, so that another database can be opened on it.
    pub fn let_go(&self, why: &dyn fmt::Display) -> io::Result<()> {
        let mut failure = self.0.failure.lock();
        if failure.is_none() {
            *failure = Some(why.to_string());
            let mut file = self.0.file.write();
            *file = overlay(file.clone())?;
        }
        Ok(())
    }

    fn file(&self) -> Arc<dyn DiskFile> {
        self.0.file.read().clone()
    }

    fn change(&self, change: impl Fn(&dyn DiskFile) -> io::Result<()>) -> Result<(), BackendError> {
        if let Err(error) = change(&*self.file()) {
            self.let_go(&error)?;
            change(&*self.file())?;
        }
        Ok(())
    }
}

impl fmt::Debug for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Backend")
    }
}

impl StorageBackend for Backend {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.file().size()?)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        Ok(self.file().read_at(offset, out)?)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.change(|file| file.set_size(len))
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.0.unsynced.store(0, Relaxed);
        self.change(|file| file.sync().inspect_err(|_| (self.0.on_failed_sync)()))
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.change(|file| file.write_at(offset, data))?;
        give_way();
        let unsynced = self.0.unsynced.fetch_add(data.len(), Relaxed) + data.len();
        if unsynced < UNSYNCED_BYTES { Ok(()) } else { self.sync_data() }
    }
}

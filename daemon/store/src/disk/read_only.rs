//! A folder that is only looked at, as when a store is verified or restored from. Whatever is
//! written to its files stays in memory, so that even redb, which writes as it opens, changes
//! nothing.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Disk, DiskFile, OsDisk};

pub struct ReadOnlyDisk(pub PathBuf);

fn refused<T>() -> io::Result<T> {
    Err(io::ErrorKind::ReadOnlyFilesystem.into())
}

impl Disk for ReadOnlyDisk {
    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        overlay(Arc::new(File::open(self.0.join(name))?))
    }

    fn create(&self, _: &str) -> io::Result<Arc<dyn DiskFile>> {
        refused()
    }

    fn rename(&self, _: &str, _: &str) -> io::Result<()> {
        refused()
    }

    fn remove(&self, _: &str) -> io::Result<()> {
        refused()
    }

    fn create_dir(&self, _: &str) -> io::Result<()> {
        refused()
    }

    fn list(&self, dir: &str) -> io::Result<Vec<String>> {
        OsDisk(self.0.clone()).list(dir)
    }

    fn sync_dir(&self, _: &str) -> io::Result<()> {
        Ok(())
    }
}

/// Wraps a file, so that whatever is written to it is kept in memory.
pub(crate) fn overlay(file: Arc<dyn DiskFile>) -> io::Result<Arc<dyn DiskFile>> {
    let size = file.size()?;
    Ok(Arc::new(Mutex::new(Overlay { file, stored: size, size, writes: Vec::new() })))
}

struct Overlay {
    file: Arc<dyn DiskFile>,
    /// How much of the real file still counts.
    stored: u64,
    size: u64,
    writes: Vec<(u64, Vec<u8>)>,
}

impl DiskFile for Mutex<Overlay> {
    fn size(&self) -> io::Result<u64> {
        Ok(self.lock().size)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let overlay = self.lock();
        let end = offset.saturating_add(buffer.len() as u64);
        if end > overlay.size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let (stored, beyond) =
            buffer.split_at_mut(overlay.stored.min(end).saturating_sub(offset) as usize);
        if !stored.is_empty() {
            overlay.file.read_at(offset, stored)?;
        }
        beyond.fill(0);
        for (at, bytes) in &overlay.writes {
            let (from, to) = (offset.max(*at), end.min(at + bytes.len() as u64));
            if from < to {
                let written = &bytes[(from - at) as usize..(to - at) as usize];
                buffer[(from - offset) as usize..(to - offset) as usize].copy_from_slice(written);
            }
        }
        Ok(())
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut overlay = self.lock();
        overlay.size = overlay.size.max(offset + bytes.len() as u64);
        overlay.writes.push((offset, bytes.to_vec()));
        Ok(())
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        let mut overlay = self.lock();
        (overlay.stored, overlay.size) = (overlay.stored.min(size), size);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}

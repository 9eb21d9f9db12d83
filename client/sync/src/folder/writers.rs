//! Which files some program has open for writing. Linux tells that of the processes that this one
//! may inspect, which as a rule are the same user's. Elsewhere no writer is seen.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

pub struct Writers(Vec<PathBuf>);

fn entries(directory: impl AsRef<Path>) -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(directory).into_iter().flatten().flatten()
}

impl Writers {
    pub fn now() -> Self {
        let descriptors = entries("/proc").flat_map(|process| entries(process.path().join("fd")));
        // A descriptor's link has the permissions that it was opened with.
        let writing = descriptors.filter(|link| {
            link.metadata().is_ok_and(|found| found.permissions().mode() & 0o200 != 0)
        });
        Self(writing.filter_map(|link| fs::read_link(link.path()).ok()).collect())
    }

    /// Only the end of the path is compared, since a writer in a container sees another start.
    pub fn have(&self, file: &str) -> bool {
        self.0.iter().any(|path| path.ends_with(file))
    }
}

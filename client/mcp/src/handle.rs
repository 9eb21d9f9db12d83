//! Bases and read cursors. Each is a few numbers and a check on them and the page's path, so that a
//! model cannot make one up from a revision that it saw elsewhere, or use one on another page.

use memhold_client::{Refusal, Result, Revision, Sha256};
use memhold_model::Path;

fn write(path: &Path, numbers: &str) -> String {
    let check = Sha256::of(format!("{numbers} {}", path.key())).to_string();
    format!("{numbers}-{}", &check[..6])
}

fn read<'a>(path: &Path, handle: &'a str) -> Option<&'a str> {
    let handle = handle.trim().trim_matches(['"', '`']);
    let (numbers, _) = handle.rsplit_once('-')?;
    (write(path, numbers) == handle).then_some(numbers)
}

pub fn base(path: &Path, revision: Revision) -> String {
    write(path, &revision.to_string())
}

pub fn read_base(path: &Path, base: &str) -> Result<Revision> {
    read(path, base).and_then(|number| number.parse().ok()).ok_or_else(|| {
        Refusal::invalid(format!("that base did not come from reading {path}"))
            .with_hint("call memory_read on the page, and pass the base that it gives")
    })
}

/// Makes the cursor that says where the next part of a version starts.
pub fn cursor(path: &Path, revision: Revision, offset: usize) -> String {
    write(path, &format!("{revision}.{offset}"))
}

pub fn read_cursor(path: &Path, cursor: &str) -> Result<(Revision, usize)> {
    let numbers = || {
        let (revision, offset) = read(path, cursor)?.split_once('.')?;
        Some((revision.parse().ok()?, offset.parse().ok()?))
    };
    numbers().ok_or_else(|| {
        Refusal::invalid(format!("that cursor did not come from reading {path}"))
            .with_hint("read the page again without a cursor")
    })
}

//! Bases and cursors. Each is a few numbers and a check on them and on what they are for, so that a
//! model cannot make one up from a revision that it saw elsewhere, or use one on another page.

use memhold_client::{Refusal, Result, Revision, Sha256};
use memhold_model::Path;

/// `subject` is a page's folded path, or a search.
pub fn write(subject: &str, numbers: &[u64]) -> String {
    let numbers = Vec::from_iter(numbers.iter().map(u64::to_string)).join(".");
    let check = Sha256::of(format!("{numbers} {subject}")).to_string();
    format!("{numbers}-{}", &check[..6])
}

pub fn read(subject: &str, handle: &str) -> Option<Vec<u64>> {
    let handle = handle.trim().trim_matches(['"', '`']);
    let numbers = handle.rsplit_once('-')?.0.split('.').map(|number| number.parse().ok());
    numbers.collect::<Option<Vec<_>>>().filter(|numbers| write(subject, numbers) == handle)
}

pub fn base(path: &Path, revision: Revision) -> String {
    write(path.key(), &[revision.0])
}

pub fn read_base(path: &Path, base: &str) -> Result<Revision> {
    match read(path.key(), base).as_deref() {
        Some([revision]) => Ok(Revision(*revision)),
        _ => {
            let hint = "call memory_read on the page, and pass the base that it gives; for a new \
                        page, leave base out";
            Err(Refusal::invalid(format!("that base did not come from reading {path}"))
                .with_hint(hint))
        }
    }
}

pub fn bad_cursor() -> Refusal {
    Refusal::invalid("that cursor did not come from this call").with_hint("start again without one")
}

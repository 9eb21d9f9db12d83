//! What became of each file. Import, export and the mirror give these reports to a [`Reporter`],
//! and print nothing themselves. The fields are the command line's JSON.

use memhold_client::{Reason, Refusal, Revision};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// These four are changes to the page.
    Created,
    Replaced,
    Moved,
    Deleted,
    /// Both sides changed, and now have both changes.
    Merged,
    /// These three are changes to the file.
    Written,
    Removed,
    /// The file was deleted, and has been put back.
    Restored,
    Unchanged,
    /// The file or page is not of a kind that is copied.
    Skipped,
    /// The mirror will try again.
    Waiting,
    Conflict,
    Failed,
}

impl Outcome {
    pub const ALL: [Self; 13] = {
        use Outcome::*;
        [
            Created, Replaced, Moved, Deleted, Merged, Written, Removed, Restored, Unchanged,
            Skipped, Waiting, Conflict, Failed,
        ]
    };
}

#[derive(Debug, Serialize)]
pub struct Report {
    /// The name is relative to the local folder.
    pub file: String,
    pub path: Option<String>,
    pub outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<Revision>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The file that holds an edit that could not be stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept_file: Option<String>,
    /// The proposal as which a refused edit was filed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proposal: Option<u64>,
}

pub trait Reporter {
    /// How many reports will follow.
    fn expect(&mut self, _count: usize) {}
    fn report(&mut self, report: Report);
}

impl Report {
    pub(crate) fn new(file: &str, path: Option<&str>, outcome: Outcome) -> Self {
        let file = file.to_owned();
        let path = path.map(str::to_owned);
        Self {
            file,
            path,
            outcome,
            revision: None,
            reason: None,
            message: None,
            kept_file: None,
            proposal: None,
        }
    }

    pub(crate) fn at(self, revision: Revision) -> Self {
        Self { revision: Some(revision), ..self }
    }

    pub(crate) fn saying(self, message: impl Into<String>) -> Self {
        Self { message: Some(message.into()), ..self }
    }

    pub(crate) fn refused(file: &str, path: Option<&str>, why: &Refusal) -> Self {
        let outcome =
            if why.reason == Reason::Conflict { Outcome::Conflict } else { Outcome::Failed };
        Self { reason: Some(why.reason), proposal: why.proposal, ..Self::new(file, path, outcome) }
            .saying(&why.message)
    }
}

pub(crate) fn conflict(message: impl Into<String>) -> Refusal {
    Refusal::new(Reason::Conflict, message)
}

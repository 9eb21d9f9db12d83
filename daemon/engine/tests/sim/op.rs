//! The calls that the simulation makes, in terms that both the model and the real core can take.

use std::collections::BTreeMap;

pub use memhold_core::rules::Beneath;
use memhold_model::{Level, Reason};

pub type Name = String;
pub type Path = &'static str;

/// Few, so that calls collide. Each folder has one path that goes through the pool.
pub const PAGES: [Path; 5] = ["a/1", "a/2", "b/1", "a/job", "b/job"];
pub const JOBS: [Path; 2] = ["a/job", "b/job"];
pub const FOLDERS: [Path; 2] = ["a/", "b/"];
/// Each batch appends to this page, which shows what became of the batch.
pub const MARKER: Path = "m/batches";
pub const INVITATION_SECONDS: u64 = 100;

/// The last number is the base.
#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    Create(String),
    Replace(String, u64),
    Swap(String, String),
    /// At the end, or under a heading.
    Append(String, Option<&'static str>),
    Delete(u64),
    Move(Path, u64),
    Revert(u64, u64),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub path: Path,
    pub edit: Edit,
    pub fence: Option<u64>,
}

/// A promotion or, with no line, a demotion.
#[derive(Clone, Debug, PartialEq)]
pub struct Promotion {
    pub path: Path,
    pub line: Option<String>,
    pub base: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Commit {
    pub changes: Vec<Change>,
    pub promotion: Option<Promotion>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rules {
    pub require_leases: Option<bool>,
    pub max_bytes: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purge {
    Page(Path),
    Source(u64),
    Proposal(u64),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Undo {
    Commit { call: u64, revision: u64 },
    Agent(Name),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    Commit {
        commit: Commit,
        or_propose: bool,
    },
    SetRules {
        folder: Path,
        rules: Rules,
        reset: bool,
    },
    Acquire {
        path: Path,
        ttl: u64,
        max_hold: Option<u64>,
        waits: bool,
    },
    Renew(Path, u64),
    Release(Path, u64),
    Break(Path),
    Assign {
        path: Path,
        to: Name,
        expected: Option<Option<Name>>,
        beneath: Beneath,
    },
    Unassign(Path),
    Offer(Path),
    Claim(Path, u64),
    Done(Path, u64),
    Withdraw(Path),
    AddAgent {
        name: Name,
        grants: BTreeMap<Path, Level>,
        ttl: Option<u64>,
    },
    Grant {
        name: Name,
        folder: Path,
        level: Option<Level>,
        beneath: Beneath,
    },
    AddToken {
        name: Name,
        token: String,
        ttl: Option<u64>,
        rotates: bool,
    },
    RenewToken(Name, String, u64),
    Revoke(Name, Option<String>),
    Retire {
        name: Name,
        heir: Name,
        locks_out: bool,
    },
    Adopt {
        name: Name,
        parent: Name,
    },
    Invite {
        name: Name,
        code: String,
    },
    /// The call's own token is the invitation, and this is the token that it makes.
    Join(String),
    Propose {
        commit: Commit,
        quote: Option<(u64, String)>,
        only_new: bool,
        accepts: bool,
    },
    Accept {
        id: u64,
        fences: Vec<(Path, u64)>,
    },
    Reject(u64),
    Upload {
        name: &'static str,
        after: Vec<String>,
        turn: String,
    },
    Share {
        id: u64,
        reader: Option<Name>,
        is_public: bool,
    },
    Purge(Purge),
    Undo(Undo),
}

#[derive(Clone, Debug)]
pub struct Call {
    pub id: u64,
    pub agent: Name,
    pub token: String,
    pub op: Op,
    pub age: u64,
    /// What was wrong with its evidence when it was sent.
    pub flaw: Option<Reason>,
}

/// The message of the call with this id.
pub fn message(id: u64) -> String {
    format!("<why {id}>")
}

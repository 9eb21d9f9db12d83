//! Turns a failure of the daemon's own code into a refusal with a hint, for `serve`, `backup`,
//! `verify`, `restore` and `bench`. Each hint says what to do next.

use memhold_client::Reason;
use memhold_server::{Error as Failure, Halt, StoreError};

use crate::Error;

fn in_store(error: &StoreError) -> Option<(Reason, &'static str)> {
    Some(match error {
        StoreError::Damaged(_) | StoreError::Halted(Halt::Unreadable(_)) => {
            (Reason::Damaged, "the log was left as it is; `memhold verify` says what can be saved")
        }
        StoreError::Unreachable(trouble) => (Reason::Unavailable, trouble.hint),
        StoreError::Halted(Halt::Forked { .. }) => (
            Reason::Damaged,
            "the data folder is kept as it was. If a server still has those writes, make it the primary \
             and start again. If none does, run `memhold restore --accept-loss --postgres URL --log NAME --data NEW`, \
             and give every daemon a new folder",
        ),
        StoreError::Halted(Halt::Foreign(_)) => (
            Reason::Invalid,
            "check --postgres and --log; if they are right, give the daemon an empty folder",
        ),
        StoreError::Halted(Halt::HalfRestored) => {
            (Reason::Other, "wait for it; if it was cut short, run it again with an empty folder")
        }
        StoreError::NewerFormat(_) | StoreError::NewerSchema(_) => {
            (Reason::Other, "upgrade memhold; the log was not changed")
        }
        StoreError::NoLog(_) => (Reason::NotFound, "check --postgres and the log's name"),
        StoreError::LogExists(_) => {
            (Reason::Exists, "a restore never overwrites; name a new --log")
        }
        StoreError::StillServed => {
            (Reason::Busy, "nothing was changed; to go on all the same, stop its daemons")
        }
        _ => return None,
    })
}

pub fn failed(error: Failure) -> Error {
    let (reason, hint) = match &error {
        Failure::InUse(_) => (Reason::Busy, "use that daemon, or give this one another --data"),
        Failure::StillServed(_) => (Reason::Busy, "stop it first, or take a backup instead"),
        Failure::Unrestorable { can_be_salvaged: true, .. } => {
            (Reason::Damaged, "`memhold verify` on it says what --salvage would save")
        }
        Failure::Unrestorable { .. } => {
            (Reason::Damaged, "nothing in it can be saved; use another backup")
        }
        Failure::NotEmpty(_) => {
            (Reason::Exists, "a restore never overwrites; name a new folder with --data")
        }
        Failure::HalfRestored(_) => (Reason::Other, "delete that folder, and restore again"),
        Failure::Listen { .. } => (Reason::Other, "choose another HOST:PORT with --listen"),
        Failure::Tls { .. } => (Reason::Invalid, "check the certificate files"),
        Failure::HasOwnLog(_) => (
            Reason::Exists,
            "name another --data; to move this store, back it up and use `memhold restore --postgres`",
        ),
        Failure::FollowsPostgres(_) => {
            (Reason::Invalid, "add --postgres URL, or name another folder")
        }
        error => error
            .in_store()
            .and_then(in_store)
            .unwrap_or((Reason::Other, "remove the cause and start again")),
    };
    Error::refused(reason, error.to_string(), hint)
}

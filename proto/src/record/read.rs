//! Reads single values from the wire. The generated records call these, as `generate/` directs.
//!
//! None of them fails on what a later daemon may send: a value that is not understood becomes
//! `None`, or the fallback that its function names.

use std::time::{Duration, SystemTime};

use memhold_model::turn::{Turn, TurnKind};
use memhold_model::{EventKind, Level, Reason, Refusal, Sha256, WorkState};
use serde::Serialize;

use crate::v1;

/// The protocol writes "none" as empty text or as zero.
pub fn non_empty<T: Default + PartialEq>(value: T) -> Option<T> {
    (value != T::default()).then_some(value)
}

pub fn time(time: prost_types::Timestamp) -> SystemTime {
    time.try_into().unwrap_or(SystemTime::UNIX_EPOCH)
}

pub fn duration(span: prost_types::Duration) -> Option<Duration> {
    span.try_into().ok()
}

pub fn sha256(digits: String) -> Option<Sha256> {
    digits.parse().ok()
}

pub fn event_kind(number: i32) -> EventKind {
    EventKind::from_wire(number).unwrap_or(EventKind::Unknown)
}

/// An unknown state reads as failed, so that nobody waits for that work.
pub fn work_state(number: i32) -> WorkState {
    WorkState::from_wire(number).unwrap_or(WorkState::Failed)
}

pub fn reason(word: String) -> Option<Reason> {
    Reason::from_word(&word)
}

pub fn refusal(refusal: v1::Refusal) -> Refusal {
    Refusal::from_metadata(&refusal.reason, &refusal.message, refusal.metadata)
}

pub fn refusal_reason(message: v1::Refusal) -> Reason {
    refusal(message).reason
}

pub fn turn(v1::Turn { kind, text, tool, call, time, continues }: v1::Turn) -> Turn {
    let mut turn = Turn::new(TurnKind::from_wire(kind).unwrap_or(TurnKind::System), text);
    (turn.tool, turn.call, turn.time, turn.continues) = (tool, call, time, continues);
    turn
}

/// A level on a folder. The grant nearest to a path decides.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Grant {
    pub folder: String,
    pub level: Level,
}

/// A grant of an unknown level is left out whole, which is why this record is not generated.
pub fn grant(grant: v1::Grant) -> Option<Grant> {
    Some(Grant { level: Level::from_wire(grant.level)?, folder: grant.folder })
}

//! Turns text into the terms that are indexed and searched for. Start at `words.rs`.

pub mod language;
pub mod spelling;
pub mod words;

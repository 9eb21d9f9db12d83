//! The model's tests, in one binary because each further binary adds to a cold build.
#![allow(clippy::unwrap_used)]

mod bounded;
mod facts;
mod markdown;
mod merge;
mod merge_sections;
mod near_match;
mod path;
mod secret;
mod weave;

//! Revisions, and the two things that a change can present: a base and a fence.
//!
//! A revision and a fence are both numbers from the log. Each has a type of its own, so that
//! neither the core nor a client's code can pass one for the other.

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;

use minicbor::{Decode, Encode};
use serde::Serialize;

use crate::Sha256;

macro_rules! number {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(
            Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode,
            Serialize,
        )]
        #[cbor(transparent)]
        pub struct $name(#[n(0)] pub u64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $name {
            type Err = ParseIntError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse().map(Self)
            }
        }
    };
}

number! {
    /// The number of a record in the log. Revisions start at 1, may have gaps, are never reused,
    /// and stay below 2^53.
    Revision
}

number! {
    /// Proof of a lease: the revision that granted it.
    Fence
}

/// The version of a page that a change was made from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    /// The page's revision.
    Revision(Revision),
    /// The hash of the page's content.
    Sha256(Sha256),
}

impl From<Revision> for Base {
    fn from(revision: Revision) -> Self {
        Self::Revision(revision)
    }
}

impl From<Sha256> for Base {
    fn from(sha256: Sha256) -> Self {
        Self::Sha256(sha256)
    }
}

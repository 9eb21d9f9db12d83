//! The plain records that `memhold-client` returns and re-exports, and that the command line prints
//! as JSON. They are released API, unlike the rest of this crate.
//!
//! `generate/` writes them from the `.proto` files, so a field that is added to a message needs no
//! edit here. `Record::from(message)` makes one. This file holds only what cannot be generated.

mod describe;
mod json;
pub mod read;

use std::convert::identity;
use std::ops::Deref;
use std::time::{Duration, SystemTime};

use memhold_model::facts::FactKind;
use memhold_model::turn::{Turn, TurnKind};
// A glob lets a new field have any of the model's enums as its type.
use memhold_model::*;
use serde::Serialize;

use self::json::is_default;
pub use self::read::Grant;
use self::read::*;
use crate::v1;

include!(concat!(env!("OUT_DIR"), "/records.rs"));

impl Deref for Page {
    type Target = PageInfo;

    fn deref(&self) -> &PageInfo {
        &self.info
    }
}

impl Deref for Hit {
    type Target = PageInfo;

    fn deref(&self) -> &PageInfo {
        &self.page
    }
}

impl FolderSettings {
    pub fn require_leases(self, required: impl Into<Option<bool>>) -> Self {
        Self { require_leases: required.into(), ..self }
    }

    pub fn max_page_bytes(self, bytes: impl Into<Option<u32>>) -> Self {
        Self { max_page_bytes: bytes.into(), ..self }
    }

    pub fn allow_secrets(self, allowed: impl Into<Option<bool>>) -> Self {
        Self { allow_secrets: allowed.into(), ..self }
    }

    pub fn private(self, is_private: impl Into<Option<bool>>) -> Self {
        Self { private: is_private.into(), ..self }
    }

    pub fn accept_appends(self, accepted: impl Into<Option<bool>>) -> Self {
        Self { accept_appends: accepted.into(), ..self }
    }
}

impl WorkCounts {
    /// Whether nothing is waiting or held.
    pub fn is_finished(&self) -> bool {
        self.waiting + self.held == 0
    }
}

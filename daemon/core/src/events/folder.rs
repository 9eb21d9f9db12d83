//! A folder's settings. A setting that is absent is inherited from the folder above.

use memhold_model::limits;
use minicbor::{Decode, Encode};

#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub struct Settings {
    #[n(0)]
    pub require_leases: Option<bool>,
    #[n(1)]
    pub max_page_bytes: Option<u32>,
    #[n(2)]
    pub allow_secrets: Option<bool>,
    /// Unlike the others, this cannot be switched off again further down.
    #[n(3)]
    pub private: Option<bool>,
    #[n(4)]
    pub accept_appends: Option<bool>,
}

impl Settings {
    pub(crate) const DEFAULTS: Self = Self {
        require_leases: Some(false),
        max_page_bytes: Some(limits::PAGE_BYTES as u32),
        allow_secrets: Some(false),
        private: Some(false),
        accept_appends: Some(false),
    };

    /// Takes each setting that is absent here from `other`.
    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            require_leases: self.require_leases.or(other.require_leases),
            max_page_bytes: self.max_page_bytes.or(other.max_page_bytes),
            allow_secrets: self.allow_secrets.or(other.allow_secrets),
            private: self.private.or(other.private),
            accept_appends: self.accept_appends.or(other.accept_appends),
        }
    }
}

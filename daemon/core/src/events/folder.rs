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
}

impl Settings {
    pub(crate) const DEFAULTS: Self = Self {
        require_leases: Some(false),
        max_page_bytes: Some(limits::PAGE_BYTES as u32),
        allow_secrets: Some(false),
    };

    /// Takes each setting that is absent here from `other`.
    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            require_leases: self.require_leases.or(other.require_leases),
            max_page_bytes: self.max_page_bytes.or(other.max_page_bytes),
            allow_secrets: self.allow_secrets.or(other.allow_secrets),
        }
    }
}

//! Levels of access.

use minicbor::{Decode, Encode};

use crate::word::words;

words! {
    /// What a grant allows in a folder. Each level includes those before it.
    #[derive(Encode, Decode)]
    #[cbor(index_only)]
    pub enum Level {
        /// Nothing: it hides a subfolder from a wider grant.
        #[n(0)] None = "none",
        /// Get, list, watch and history.
        #[n(1)] Read = "read",
        /// Suggesting changes to others' pages.
        #[n(2)] Propose = "propose",
        /// Creating pages that nobody owns, and so becoming their owner.
        #[n(3)] Write = "write",
        /// Assigning owners, breaking leases, reading the audit log and adding agents.
        #[n(4)] Manage = "manage",
    }
}

//! The levels of access that a grant can give.
//!
//! The variants stand in rising order, so the core checks a right by comparing two levels.

use minicbor::{Decode, Encode};

use crate::word::words;

words! {
    /// What a grant allows in a folder. Each level includes those before it.
    #[derive(Encode, Decode)]
    #[cbor(index_only)]
    pub enum Level {
        /// The agent may do nothing, which hides a subfolder from a wider grant.
        #[n(0)] None = "none",
        /// The agent may get, list and watch pages, and read their history.
        #[n(1)] Read = "read",
        /// The agent may suggest changes to others' pages.
        #[n(2)] Propose = "propose",
        /// The agent may create pages that nobody owns, and so become their owner.
        #[n(3)] Write = "write",
        /// The agent may assign owners, break leases, read the audit log and add agents.
        #[n(4)] Manage = "manage",
    }
}

//! The kinds of event, and the other small enums that describe what happened.
//!
//! The daemon and its clients share these, so a word means the same in the protocol, in JSON and on
//! the command line. A variant's position gives its number in the protocol, and its `#[n]` its
//! number in the log, so no variant is ever moved or removed.

use minicbor::{Decode, Encode};

use crate::word::words;

words! {
    /// What an event records.
    pub enum EventKind {
        Create = "create",
        Replace = "replace",
        Edit = "edit",
        Append = "append",
        Move = "move",
        Delete = "delete",
        Revert = "revert",
        Assign = "assign",
        Unassign = "unassign",
        LeaseGrant = "lease_grant",
        /// A lease was renewed for the first time since a start. Other renewals are not logged.
        LeaseRenew = "lease_renew",
        LeaseEnd = "lease_end",
        Refusal = "refusal",
        AgentAdd = "agent_add",
        Grant = "grant",
        TokenAdd = "token_add",
        TokenEnd = "token_end",
        FolderSet = "folder_set",
        Start = "start",
        Stop = "stop",
        /// A path was offered as work, by a manager or because a claim ended undone.
        PoolOffer = "pool_offer",
        PoolClaim = "pool_claim",
        PoolDone = "pool_done",
        PoolFail = "pool_fail",
        PoolWithdraw = "pool_withdraw",
        AgentRetire = "agent_retire",
        /// The store was restored or salvaged, and its counter jumped.
        Jump = "jump",
        /// A line about a page was put into the brief.
        Promote = "promote",
        Demote = "demote",
        /// A page's past text was erased.
        Purge = "purge",
        /// A change to the page was proposed.
        Propose = "propose",
        ProposalAccept = "proposal_accept",
        /// A proposal was rejected, withdrawn or found stale.
        ProposalEnd = "proposal_end",
        SourceAdd = "source_add",
        SourceShare = "source_share",
        /// Retention erased the text of old versions and sources.
        Retention = "retention",
        /// An agent got a new parent.
        AgentAdopt = "agent_adopt",
        Invite = "invite",
        /// A kind that a later daemon knows and this library does not.
        Unknown = "unknown",
    }
}

impl EventKind {
    /// The kinds that a word names: one kind, or a group (`page`, `owner`, `lease`, `agent`,
    /// `pool`, `proposal`, `source`).
    #[doc(hidden)]
    pub fn named(word: &str) -> Option<Vec<Self>> {
        use EventKind::*;
        Some(match word.to_ascii_lowercase().as_str() {
            "page" => vec![Create, Replace, Edit, Append, Move, Delete, Revert],
            "owner" => vec![Assign, Unassign],
            "lease" => vec![LeaseGrant, LeaseRenew, LeaseEnd],
            "agent" => vec![AgentAdd, AgentRetire, AgentAdopt, Invite, Grant, TokenAdd, TokenEnd],
            "pool" => vec![PoolOffer, PoolClaim, PoolDone, PoolFail, PoolWithdraw],
            "proposal" => vec![Propose, ProposalAccept, ProposalEnd],
            "source" => vec![SourceAdd, SourceShare],
            word => vec![Self::from_word(word).filter(|kind| *kind != Unknown)?],
        })
    }
}

words! {
    /// How a lease ended.
    #[derive(Encode, Decode)]
    #[cbor(index_only)]
    pub enum LeaseEnd {
        /// Its holder let it go.
        #[n(0)] Released = "released",
        /// It was not renewed in time.
        #[n(1)] Expired = "expired",
        /// It reached its longest hold.
        #[n(2)] HeldTooLong = "held_too_long",
        /// A manager ended it.
        #[n(3)] Broken = "broken",
        /// The path went to another owner, or to none.
        #[n(4)] OwnerChanged = "owner_changed",
        /// The page moved to another path.
        #[n(5)] PageMoved = "page_moved",
        /// It was a claim, and its work was marked done.
        #[n(6)] Done = "done",
        /// The store was restored.
        #[n(7)] Restored = "restored",
    }
}

words! {
    /// Where a path stands in the pool.
    #[derive(Encode, Decode)]
    #[cbor(index_only)]
    pub enum WorkState {
        /// It is offered, and nobody has claimed it.
        #[n(0)] Waiting = "waiting",
        /// It is claimed, under a live lease.
        #[n(1)] Held = "held",
        /// It was marked done, so the page is an ordinary one again.
        #[n(2)] Done = "done",
        /// It is out of attempts, and stays so until a manager offers it again or withdraws it.
        #[n(3)] Failed = "failed",
    }
}

words! {
    /// The named act by which a manager changed a page that it may not own.
    #[derive(Encode, Decode)]
    #[cbor(index_only)]
    pub enum Act {
        #[n(0)] Undo = "undo",
        /// The manager accepted a proposal or, if none is named, the folder's rule accepted an append.
        #[n(1)] Accept = "accept",
    }
}

words! {
    /// What an undo does to a page.
    pub enum UndoAction {
        /// Its text changes.
        Rewrite = "rewrite",
        Delete = "delete",
        /// It was deleted, and comes back.
        Restore = "restore",
        Move = "move",
        Promote = "promote",
        Demote = "demote",
        /// The page is left alone, because of a conflict.
        Skip = "skip",
    }
}

words! {
    /// How an agent came to read a page.
    #[derive(Encode, Decode)]
    #[cbor(index_only)]
    pub enum ReadBy {
        #[n(0)] Get = "get",
        #[n(1)] Search = "search",
        #[n(2)] Grep = "grep",
        #[n(3)] Brief = "brief",
        #[n(4)] Table = "table",
    }
}

words! {
    /// Where a proposal stands.
    #[derive(Encode, Decode)]
    #[cbor(index_only)]
    pub enum ProposalState {
        #[n(0)] Open = "open",
        #[n(1)] Accepted = "accepted",
        #[n(2)] Rejected = "rejected",
        /// Its pages have changed in a way that it cannot be merged with.
        #[n(3)] Stale = "stale",
        /// Its author took it back.
        #[n(4)] Withdrawn = "withdrawn",
        /// Its text was erased.
        #[n(5)] Purged = "purged",
    }
}

words! {
    /// What a proposal does to a page.
    pub enum ProposedAction {
        Create = "create",
        Rewrite = "rewrite",
        Delete = "delete",
        Move = "move",
        Promote = "promote",
        Demote = "demote",
        /// The page stays as it is, but the proposal depends on its text.
        Keep = "keep",
    }
}

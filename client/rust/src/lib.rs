//! The Rust client for memhold, shared memory for fleets of AI agents.
//!
//! ```no_run
//! use memhold_client::{Client, LeaseOptions, Refusal};
//!
//! # async fn example() -> Result<(), Refusal> {
//! // Finds the daemon and the token as the command line does.
//! let memory = Client::from_env()?.with_session("review-7")?;
//! memory.append("contracts/acme.md", "- Governed by the law of Ohio").await?;
//!
//! // Read, change, write; repeated if another session got there first.
//! memory.update("contracts/acme.md", |text| text.unwrap_or_default().to_uppercase()).await?;
//!
//! // For slow work, hold a lease. It renews itself until it is released or dropped.
//! let lease = memory.lease("contracts/acme.md", LeaseOptions::default()).await?;
//! lease.update(|text| format!("# Acme\n{}", text.unwrap_or_default())).await?;
//! lease.release().await?;
//!
//! // A list names its revision, so a watch from there misses nothing.
//! let pages = memory.list("contracts/").await?;
//! let mut watch = memory.watch("contracts/", Some(pages.revision())).await?;
//! for event in watch.next_commit().await? {
//!     println!("{} {:?}", event.kind, event.path);
//! }
//! # Ok(())
//! # }
//! ```
//!
//! Every call retries by itself through restarts and broken connections, and takes effect once.
//! Every failure is a [`Refusal`]: branch on its `reason`, and see [`Refusal::outcome`] for whether
//! anything may have been saved. Calls must be made inside a Tokio runtime.
//!
//! What these pages show keeps working in later releases. Hidden items, and the `minicbor` traits of
//! the types, are for memhold's own crates.

mod agent;
mod audit;
mod backup;
mod brief;
mod change;
mod client;
mod connection;
mod console;
mod decision;
mod event;
mod folder;
mod guard;
mod inherited;
mod lease;
mod link;
mod listing;
mod local;
mod owner;
mod page;
mod pipeline;
mod pool;
mod proposal;
mod repair;
mod retry;
mod search;
mod source;
mod status;
mod table;
mod watch;
mod wire;

pub use memhold_model::{
    Act, Base, Details, EventKind, Fence, LeaseEnd, Level, Outcome, ReadBy, Reason, Refusal,
    Revision, Sha256, Token, UndoAction, WorkState,
};

pub use self::agent::{Agent, Grant, GrantChanges, NewAgent};
pub use self::audit::{EventFilter, Follow, Moment};
pub use self::backup::Backup;
pub use self::brief::{Brief, BriefOptions, PromoteOptions, Promotion, Usage};
pub use self::change::{Change, Commit, Committed, PageResult};
pub use self::client::{Builder, Client};
pub use self::decision::{Decision, Decisions};
pub use self::event::Event;
pub use self::folder::{Folder, FolderSettings};
pub use self::guard::LeaseGuard;
pub use self::lease::{Lease, LeaseOptions};
pub use self::link::{Link, LinkFilter};
pub use self::listing::{Listing, Order};
pub use self::local::default_data_folder;
pub use self::owner::{AssignOptions, Assignment, Beneath, Handover};
pub use self::page::{About, BlameLine, Page, PageInfo};
pub use self::pool::{Claim, OfferOptions, Work, WorkCounts};
pub use self::proposal::{
    AcceptOptions, Check, Evidence, Fact, Filed, NewProposal, Proposal, ProposedPage, Review,
};
pub use self::repair::{Purged, Reader, Trace, Undo, UndoStep};
pub use self::search::{Found, GrepOptions, Hit, Match, SearchOptions};
pub use self::source::{NewSource, Source, SourceTurn};
pub use self::status::{Daemon, Jump, Status};
pub use self::table::TableRow;
pub use self::watch::Watch;
pub use memhold_model::facts::FactKind;
pub use memhold_model::turn::{Turn, TurnKind};
pub use memhold_model::{ProposalState, ProposedAction};

/// The result of any call.
pub type Result<T, E = Refusal> = std::result::Result<T, E>;

/// Keeps the manual's examples compiling.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct Manual;

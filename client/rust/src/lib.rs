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
//! Records such as [`Event`] are generated from the protocol, and carry its comments. Where one says
//! that a field is empty, zero or unspecified, a field that is an `Option` is `None`. So is an enum's
//! value that only a later daemon knows.
//!
//! What these pages show keeps working in later releases. Hidden items, and the `minicbor` traits of
//! the types, are for memhold's own crates.

mod agent;
mod audit;
mod backup;
mod brief;
mod casualties;
mod change;
mod client;
mod connection;
mod console;
mod decision;
mod folder;
mod guard;
mod inherited;
mod invitation;
mod lease;
mod link;
mod listing;
mod local;
mod owner;
mod page;
mod pool;
mod profile;
mod proposal;
mod repair;
mod retry;
mod search;
mod shared;
mod source;
mod status;
mod table;
mod tool;
mod watch;
mod wire;

pub use memhold_model::facts::FactKind;
pub use memhold_model::turn::{Turn, TurnKind};
pub use memhold_model::{
    Act, Base, Details, EventKind, Fence, LeaseEnd, Level, Outcome, ProposalState, ProposedAction,
    ReadBy, Reason, Refusal, Revision, Sha256, Token, UndoAction, WorkState,
};
pub use memhold_proto::record::{
    About, Adoption, Agent, Assignment, Brief, Check, Committed, Daemon, Decision, Decisions,
    Event, Evidence, Excerpt, Fact, Filed, Folder, FolderSettings, Found, Grant, Heading, Hit,
    Jump, Lease, Link, Load, Match, Page, PageInfo, PageResult, Passage, Promotion, Proposal,
    ProposedPage, Reader, Retirement, Review, Source, SourceTurn, Status, Trace, Usage, Waiter,
    Work, WorkCounts,
};

pub use self::agent::{GrantChanges, NewAgent, Retire};
pub use self::audit::{EventFilter, Follow, Moment};
pub use self::backup::Backup;
pub use self::brief::{BriefOptions, PromoteOptions};
pub use self::change::{Change, Commit};
pub use self::client::{Builder, Client};
pub use self::guard::LeaseGuard;
pub use self::invitation::{Invitation, NewMember};
pub use self::lease::LeaseOptions;
pub use self::link::LinkFilter;
pub use self::listing::{Listing, Order};
pub use self::local::default_data_folder;
pub use self::owner::{AssignOptions, Beneath, Handover};
pub use self::page::{BlameLine, PagePart};
pub use self::pool::{Claim, OfferOptions};
pub use self::profile::Profile;
pub use self::proposal::{AcceptOptions, NewProposal};
pub use self::repair::{Purged, Undo, UndoStep};
pub use self::search::{GrepOptions, SearchOptions};
pub use self::source::NewSource;
pub use self::table::TableRow;
pub use self::watch::Watch;

/// The result of any call.
pub type Result<T, E = Refusal> = std::result::Result<T, E>;

/// Keeps the manual's examples compiling.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct Manual;

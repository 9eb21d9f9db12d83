//! Authorised reads. Each takes a [`View`], which is the store at one revision as one caller may
//! see it.
//!
//! A read leaves out what its caller may not see, in items, cursors and errors alike. It changes
//! nothing but the read receipts. A list comes in parts (`paging.rs`), and holds no transaction
//! between them.

mod about;
mod activity;
mod audit;
mod blame;
mod changes;
mod cursor;
mod event;
mod find;
mod fleet;
mod follow;
mod glance;
mod links;
mod page;
mod paging;
mod pool;
mod preview;
mod receipts;
mod sessions;
mod trace;
mod tree;
mod usage;
mod view;

pub(crate) use self::about::describe_page;
pub use self::about::{Described, described_pages};
pub use self::activity::{Activity, Tally, update_activity};
pub use self::audit::{Filter, Moment, list_events};
pub(crate) use self::audit::{events_after, filter_window, require_auditor};
pub use self::blame::{Blame, BlameRange, blame_page};
pub use self::changes::list_changes;
pub use self::cursor::Cursor;
pub(crate) use self::event::Scope;
pub use self::event::{Side, VisibleEvent};
pub use self::find::*;
pub use self::fleet::{
    AgentSeen, FolderSeen, LeaseSeen, answers_for, get_agent, get_assignment, get_folder,
    get_lease, list_agents, list_leases, list_owners, own_agent,
};
pub use self::follow::list_deleted;
pub(crate) use self::glance::Glance;
pub use self::links::{Direction, Resolved, link_resolver, list_links, list_orphans};
pub use self::page::{OwnedPage, PageAndText};
pub(crate) use self::paging::keep;
pub use self::paging::{Paging, Part, Size};
pub use self::pool::{count_work, get_work, list_pools, list_work, work_message};
pub use self::preview::*;
pub use self::receipts::Receipt;
pub(crate) use self::receipts::{ReceiptWriter, Receipts};
pub use self::sessions::{Sessions, last_of_session, list_sessions, list_writes};
pub use self::trace::{Reader, Trace, trace_readers};
pub(crate) use self::tree::{Next, walk_pages};
pub use self::tree::{Subfolder, list_direct_pages, list_subfolders};
pub use self::usage::{Usage, list_usage};
pub(crate) use self::view::Reads;
pub use self::view::View;

//! Authorised reads. Each method of [`View`] leaves out what its caller may not see, in items,
//! cursors and errors alike.

mod activity;
mod audit;
mod blame;
mod brief;
mod event;
mod evidence;
mod fleet;
mod grep;
mod links;
mod near_match;
mod page;
mod pool;
mod search;
mod sessions;
mod source;
mod table;
mod trace;
mod tree;
mod usage;

use std::sync::Arc;
use std::time::Duration;

use memhold_core::access::{Caller, Rights};
use memhold_core::page::Page;
use memhold_core::record::{Actor, EventId, Record};
use memhold_core::request::RequestId;
use memhold_core::table::Span;
use memhold_core::text::Text;
use memhold_core::{Result, State, Timestamp};
use memhold_model::{Level, Path, ReadBy, Reason, Refusal, Revision, limits};
use tokio::sync::Semaphore;

pub use self::activity::{Activity, Tally};
pub use self::audit::{Filter, Moment};
pub use self::blame::{Blame, BlameRange};
pub use self::brief::{Brief, Budget, PromotedLine};
pub(crate) use self::event::{Scope, WATCH_EVENTS};
pub use self::event::{Shown, Side};
pub use self::evidence::{Quote, Support};
pub use self::fleet::{AgentSeen, FolderSeen, Store};
pub use self::grep::{Grep, Match};
pub use self::links::{Direction, Resolved};
pub use self::near_match::Edits;
pub use self::page::Owned;
pub use self::search::{Described, Hit, Indexed};
pub use self::source::{Listed, Numbered};
pub use self::table::Row;
pub use self::trace::{Reader, Trace};
pub use self::tree::{Child, Subfolder};
pub use self::usage::Usage;
use crate::Engine;
use crate::engine::Published;
use crate::receipts::Receipt;

/// The store at one revision, for one caller.
pub struct View {
    pub(crate) engine: Engine,
    pub(crate) published: Arc<Published>,
    pub(crate) caller: Caller,
    pub(crate) now: Timestamp,
    /// Whether the caller reads every path of the last record asked about, which may have thousands.
    pub(crate) last_record_read: parking_lot::Mutex<(Revision, bool)>,
}

impl View {
    pub fn revision(&self) -> Revision {
        self.state().revision()
    }

    pub(crate) fn state(&self) -> &State {
        &self.published.state
    }

    pub(crate) fn rights(&self) -> Result<Rights<'_>> {
        self.state().rights(&self.caller, self.now)
    }

    /// What the caller may do at a path, by its grants.
    pub fn level(&self, path: &Path) -> Result<Level> {
        self.rights()?.level(path)
    }

    pub fn is_manager(&self) -> Result<bool> {
        self.rights()?.is_manager()
    }

    /// A version's text. It may wait for the disk.
    pub(crate) fn text(&self, page: &Page) -> Result<Text> {
        self.state().read(&self.engine.0.texts, page)
    }

    /// What the caller's request came to the first time, for one that is planned before it is queued.
    pub(crate) fn first_outcome(
        &self,
        id: Option<&RequestId>,
        age: Duration,
    ) -> Result<Option<Record>> {
        let Some(id) = id else { return Ok(None) };
        self.state().first_outcome(&self.caller.actor.agent, id, age, self.engine.0.clock.uptime())
    }

    /// Notes that the caller was shown a version.
    fn leave_receipt(&self, page: EventId, revision: Revision, by: ReadBy) {
        let Actor { agent, session, .. } = self.caller.actor.clone();
        let (time, store_revision) = (self.now, self.revision());
        let receipt = Receipt { page, revision, agent, session, by, time, store_revision };
        if self.engine.0.receipts.add(receipt) {
            self.engine.0.desk.call_later();
        }
    }

    /// Runs a read that may take long, or wait for the disk, where it holds up no other call.
    pub async fn off_thread<T: Send + 'static>(
        self,
        read: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let failed = |_| Err(Refusal::new(Reason::Other, "the daemon failed while reading"));
        let turns = self.engine.0.read_turns.entry(self.caller.actor.agent.clone());
        let turns =
            turns.or_insert_with(|| Arc::new(Semaphore::new(limits::READS_PER_AGENT))).clone();
        // It goes to the thread, which runs on even if the caller hangs up.
        let turn = turns.acquire_owned().await;
        let engine = self.engine.clone();
        let answer = tokio::task::spawn_blocking(move || (read(&self), turn).0).await;
        // Of the reasons for which a read is refused, only this one is an operator's concern.
        answer.unwrap_or_else(failed).inspect_err(|why| {
            if why.reason == Reason::Damaged {
                engine.note_refusal(why);
            }
        })
    }
}

/// Which part of a list to read.
#[derive(Clone, Debug, Default)]
pub struct Paging {
    /// 0 is as many as a reply may hold.
    pub limit: u32,
    pub cursor: String,
}

impl Paging {
    pub(crate) fn limit(&self) -> usize {
        if self.limit == 0 {
            limits::REPLY_ITEMS
        } else {
            limits::REPLY_ITEMS.min(self.limit as usize)
        }
    }

    /// For a list by id: the keys that follow the cursor.
    pub(crate) fn ids(&self) -> Result<Span> {
        let after: u64 = if self.cursor.is_empty() {
            0
        } else {
            self.cursor.parse().map_err(|_| bad_cursor())?
        };
        Ok(Span::all().after(after.to_be_bytes()))
    }

    /// A cursor that pins a list's revision: that revision, and where to go on.
    fn pinned(&self, state: &State) -> Result<Option<(Revision, &str)>> {
        if self.cursor.is_empty() {
            return Ok(None);
        }
        let (revision, rest) = self.cursor.split_once(':').ok_or_else(bad_cursor)?;
        let revision = revision.parse().map_err(|_| bad_cursor())?;
        state.check_cursor(revision)?;
        Ok(Some((revision, rest)))
    }
}

pub(crate) fn bad_cursor() -> Refusal {
    Refusal::invalid("the cursor is not one that this call gave out")
}

/// One part of a list.
pub struct Part<T> {
    pub items: Vec<T>,
    /// Empty when the list is complete.
    pub next_cursor: String,
}

impl<T> Part<T> {
    /// Takes items until the reply is full. `bytes` need only be given for items that can be so
    /// large that a full count of them would not fit.
    pub(crate) fn collect(
        items: impl Iterator<Item = Result<T>>,
        limit: usize,
        bytes: impl Fn(&T) -> usize,
        cursor: impl FnOnce(&T) -> String,
    ) -> Result<Self> {
        let (mut taken, mut total) = (Vec::new(), 0);
        for item in items {
            if taken.len() >= limit || total >= limits::REPLY_BYTES {
                return Ok(Self {
                    next_cursor: taken.last().map(cursor).unwrap_or_default(),
                    items: taken,
                });
            }
            let item = item?;
            total += bytes(&item);
            taken.push(item);
        }
        Ok(Self { items: taken, next_cursor: String::new() })
    }
}

/// Nothing, if the text is lost or purged.
pub(crate) fn unless_erased<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(why) if why.reason == Reason::Erased => Ok(None),
        read => read.map(Some),
    }
}

/// Nothing, if the text is damaged or lost. Such a page is still listed, and found by its name. One
/// whose text is only out of reach must not pass for lost.
pub(crate) fn unless_lost(read: Result<Text>) -> Result<Option<Text>> {
    match read {
        Err(why) if why.reason != Reason::Unavailable => Ok(None),
        read => read.map(Some),
    }
}

/// Keeps the items that pass a test that can fail.
fn keep<T>(
    items: impl Iterator<Item = Result<T>>,
    test: impl Fn(&T) -> Result<bool>,
) -> impl Iterator<Item = Result<T>> {
    items.filter_map(move |item| item.and_then(|item| Ok(test(&item)?.then_some(item))).transpose())
}

//! Everything that is derived from the log.

use std::sync::Arc;
use std::time::Duration;

use memhold_model::{AgentName, Path, Revision};
use minicbor::{Decode, Encode};

use crate::agent::{Agent, TokenRow};
use crate::decision::Decided;
use crate::expiry::{Expired, Floor};
use crate::folder::Settings;
use crate::history::Entry;
use crate::lease::Held;
use crate::owner::Assignment;
use crate::page::{Departure, Page};
use crate::promotion::Promoted;
use crate::proposal::{Ending, Proposal};
use crate::purge::Purge;
use crate::record::EventId;
use crate::request::Receipt;
use crate::source::{Piece, Source};
use crate::start::Jumped;
use crate::table::{Journal, Layered, Resident, Table};
use crate::work::{Counts, Listed};
use crate::{Cold, Result, Timestamp};

/// Where the last record left the counter and the clocks.
#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
pub struct Reached {
    #[n(0)]
    pub revision: Revision,
    #[n(1)]
    pub time: Timestamp,
    #[n(2)]
    pub uptime: Duration,
    /// How many pages there are.
    #[n(3)]
    pub pages: u64,
}

macro_rules! state {
    ($($(#[$doc:meta])* $name:ident: $kind:ident<$row:ty>,)*) => {
        /// The tables, as of one revision. A clone is cheap, and is not affected by later records.
        /// Unless a table says otherwise, its key is a folded path.
        #[derive(Clone)]
        pub struct State {
            pub reached: Reached,
            /// The revisions that the cold store and the frozen layers have reached.
            pub(crate) stored: Revision,
            frozen: Revision,
            /// For some folders, a place before which their work queue is empty. It spares a claim
            /// from passing over the removals of earlier claims. Being only a hint, it is not stored.
            pub(crate) queue_starts: imbl::OrdMap<Path, EventId>,
            $($(#[$doc])* pub $name: $kind<$row>,)*
        }

        impl Default for State {
            fn default() -> Self {
                Self {
                    reached: Reached::default(),
                    stored: Revision(0),
                    frozen: Revision(0),
                    queue_starts: imbl::OrdMap::new(),
                    $($name: $kind::new(stringify!($name)),)*
                }
            }
        }

        impl State {
            pub fn tables(&self) -> Vec<&dyn Table> {
                vec![$(&self.$name,)*]
            }

            fn tables_mut(&mut self) -> Vec<&mut dyn Table> {
                vec![$(&mut self.$name,)*]
            }
        }
    };
}

state! {
    /// By folded name.
    agents: Resident<Agent>,
    /// By the token's hash.
    tokens: Resident<TokenRow>,
    leases: Resident<Held>,
    /// How many leases each agent holds, by folded name.
    lease_counts: Resident<u64>,
    /// The last restore, under the empty key.
    jump: Resident<Jumped>,
    folders: Resident<Settings>,
    /// The assignments of folders again, since finding an owner tries each folder above a page.
    folder_owners: Resident<Assignment>,
    owners: Layered<Assignment>,
    /// The assigned paths by owner; `retire.rs` makes the key.
    owned: Layered<Path>,
    /// The agents that the daemon must retire, by when; `retire.rs` makes the key.
    retirements: Resident<(Timestamp, AgentName)>,
    work: Layered<Listed>,
    /// `work.rs` makes the key.
    work_queue: Layered<(EventId, Path)>,
    /// For each folder that has work beneath it.
    work_counts: Resident<Counts>,
    pages: Layered<Page>,
    promotions: Resident<Promoted>,
    /// These three are by the proposal's id.
    proposals: Layered<Proposal>,
    open_proposals: Resident<Proposal>,
    proposal_endings: Layered<Ending>,
    /// The proposals at each path, and each author's by fingerprint; `proposal.rs` makes the keys.
    proposals_at: Layered<Revision>,
    fingerprints: Layered<Revision>,
    /// The proposals that others have closed, by author; `decision.rs` makes the key.
    decisions: Layered<Decided>,
    /// By id.
    sources: Layered<Source>,
    /// `source.rs` makes the keys of these three.
    source_names: Layered<Revision>,
    pieces: Layered<Piece>,
    quotes: Layered<EventId>,
    /// The sources and proposals that were purged, by id.
    purged: Resident<Revision>,
    /// Each page's last purge, by its id.
    purges: Resident<Purge>,
    /// The purges whose bytes may still be on disk, by revision.
    erasures: Resident<Revision>,
    /// The revision of the last purge or round of retention, under the empty key.
    last_purge: Resident<Revision>,
    /// The last round of retention, under the empty key, and each trimmed page's floor, by its id.
    expired: Resident<Expired>,
    floors: Layered<Floor>,
    /// When a page last left each path, so that a list can continue at an earlier revision.
    departures: Layered<Departure>,
    /// By [`EventId`].
    events: Journal<Entry>,
    /// The events at each path; `history.rs` makes the key.
    events_by_path: Journal<EventId>,
    /// `marks.rs` makes the key.
    marks: Layered<Revision>,
    /// Each record that entered another period of the wall clock; `history.rs` makes the key.
    periods: Layered<Revision>,
    /// Remembered request ids; `request.rs` makes the key.
    requests: Journal<Receipt>,
}

impl State {
    /// Changes whenever a table's name, key or row does, and so with the request window, the marks and
    /// the periods. Stored tables of another version are rebuilt from the log.
    pub const SCHEMA: u32 = 8;

    pub fn load(cold: &Arc<dyn Cold>, reached: Reached) -> Result<Self> {
        let mut state = Self { reached, stored: reached.revision, ..Self::default() };
        for table in state.tables_mut() {
            table.rebase(cold, true);
            table.load()?;
        }
        Ok(state)
    }

    pub fn revision(&self) -> Revision {
        self.reached.revision
    }

    /// See [`Table::freeze`].
    pub fn freeze(&mut self) {
        self.frozen = self.revision();
        self.tables_mut().into_iter().for_each(Table::freeze);
    }

    /// See [`Table::rebase`].
    pub fn rebase(&mut self, cold: &Arc<dyn Cold>, has_frozen: bool) {
        if has_frozen {
            self.stored = self.frozen;
        }
        self.tables_mut().into_iter().for_each(|table| table.rebase(cold, has_frozen));
    }
}

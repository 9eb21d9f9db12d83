//! What the pool knows: each offered path, the queue of those that wait, and counts of them.
//! `pool.rs` has the rules.

use std::collections::BTreeSet;
use std::sync::Arc;

use memhold_model::{AgentName, EventKind, LeaseEnd, Level, Path, Revision, WorkState};
use minicbor::{Decode, Encode};

use crate::access::Rights;
use crate::lease::Lease;
use crate::record::EventId;
use crate::table::{Order, Span};
use crate::{Result, State};

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Work {
    #[n(0)]
    pub path: Path,
    #[n(1)]
    pub state: WorkState,
    #[n(2)]
    pub manager: AgentName,
    /// When it was first offered.
    #[n(3)]
    pub offered: Revision,
    #[n(4)]
    pub attempt: u32,
    #[n(5)]
    pub max_attempts: u32,
    /// The last claim, and how it ended.
    #[n(6)]
    pub claim: Option<Lease>,
    #[n(7)]
    pub ended: Option<LeaseEnd>,
}

/// Work, and the event that last changed it. For waiting work, that is its place in the queue.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Listed {
    #[n(0)]
    pub work: Work,
    #[n(1)]
    pub since: EventId,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct WorkEvent {
    #[n(0)]
    pub step: Step,
    /// The work afterwards. For a withdrawal, as it was.
    #[n(1)]
    pub work: Work,
    /// Its state before, and the event that put it there.
    #[n(2)]
    pub before: Option<(WorkState, EventId)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Step {
    #[n(0)]
    Offer,
    #[n(1)]
    Claim,
    /// A claim ended undone, with attempts left.
    #[n(2)]
    OfferAgain,
    #[n(3)]
    Done,
    #[n(4)]
    Fail,
    #[n(5)]
    Withdraw,
    /// An offer that altered nothing. No view shows it.
    #[n(6)]
    Unchanged,
}

impl Step {
    pub fn kind(self) -> EventKind {
        match self {
            Self::Offer | Self::OfferAgain => EventKind::PoolOffer,
            Self::Claim => EventKind::PoolClaim,
            Self::Done => EventKind::PoolDone,
            Self::Fail => EventKind::PoolFail,
            Self::Withdraw => EventKind::PoolWithdraw,
            Self::Unchanged => EventKind::Unknown,
        }
    }
}

impl WorkEvent {
    /// The claim that this event began or ended.
    pub fn claim(&self) -> Option<&Lease> {
        let is_about_claim =
            matches!(self.step, Step::Claim | Step::OfferAgain | Step::Done | Step::Fail);
        self.work.claim.as_ref().filter(|_| is_about_claim)
    }
}

/// How much work is in each state, in the order of [`WorkState::ALL`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(transparent)]
pub struct Counts(#[n(0)] [u64; 4]);

impl Counts {
    pub fn get(&self, state: WorkState) -> u64 {
        self.0[state as usize]
    }

    /// Whether any of it keeps its path from being an ordinary one.
    pub(crate) fn has_unfinished(&self) -> bool {
        self.0.iter().sum::<u64>() > self.get(WorkState::Done)
    }

    fn combine(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self(std::array::from_fn(|at| with(self.0[at], other.0[at])))
    }
}

/// Each folder above a waiting path has a queue, so a claim in any folder is one seek.
fn queue_key(folder: &str, place: EventId) -> Vec<u8> {
    [folder.as_bytes(), &[0], &place.to_key()].concat()
}

impl State {
    pub(crate) fn apply_work(&mut self, id: EventId, event: &WorkEvent) {
        let path = &event.work.path;
        let after = match event.step {
            Step::Unchanged => return,
            Step::Withdraw => None,
            _ => Some(event.work.state),
        };
        for folder in path.folder_keys() {
            let mut counts = self.counts(folder);
            if let Some((state, place)) = event.before {
                counts.0[state as usize] = counts.get(state).saturating_sub(1);
                if state == WorkState::Waiting {
                    self.work_queue.remove(queue_key(folder, place));
                }
            }
            if let Some(state) = after {
                counts.0[state as usize] += 1;
                if state == WorkState::Waiting {
                    self.work_queue.put(queue_key(folder, id), (id, path.clone()));
                }
            }
            if counts == Counts::default() {
                self.work_counts.remove(folder.as_bytes());
                self.queue_starts.remove(folder);
            } else {
                self.work_counts.put(folder.as_bytes(), counts);
            }
        }
        match after {
            Some(_) => {
                self.work.put(path.key_bytes(), Listed { work: event.work.clone(), since: id })
            }
            None => self.work.remove(path.key_bytes()),
        }
    }

    /// All the work beneath a folder's key, whoever may see it.
    pub(crate) fn counts(&self, folder: &str) -> Counts {
        self.work_counts.get(folder).copied().unwrap_or_default()
    }

    /// The work at a page's key, unless it is done. Outside a pool this reads no stored row.
    pub(crate) fn unfinished(&self, key: &str) -> Result<Option<Arc<Listed>>> {
        let folder = &key[..key.rfind('/').map_or(0, |at| at + 1)];
        if !self.counts(folder).has_unfinished() {
            return Ok(None);
        }
        Ok(self.work.get(key)?.filter(|listed| listed.work.state != WorkState::Done))
    }

    /// The waiting paths beneath a folder, longest waiting first.
    pub(crate) fn queue(
        &self,
        folder: &Path,
    ) -> impl Iterator<Item = Result<Arc<(EventId, Path)>>> + use<'_> {
        let start = self.queue_starts.get(folder).copied().unwrap_or_default();
        let span = Span::prefix([folder.key().as_bytes(), &[0]].concat())
            .from(queue_key(folder.key(), start));
        self.work_queue.rows(&span, Order::Ascending)
    }
}

impl Rights<'_> {
    /// Cuts a folder into parts in each of which the level is the same, and gives those where it is
    /// at least `level`. A part is a folder, with the counts of all in it that is in no other part.
    pub(crate) fn work_by_part(
        &self,
        state: &State,
        folder: &Path,
        level: Level,
    ) -> Result<Vec<(Path, Counts)>> {
        let tops: BTreeSet<_> =
            self.boundaries().filter(|top| folder.covers(top)).chain([folder]).collect();
        let mut parts: Vec<(Path, Counts)> = Vec::new();
        for top in tops {
            let counts = state.counts(top.key());
            if let Some((_, outer)) = parts.iter_mut().rfind(|(outer, _)| outer.covers(top)) {
                *outer = outer.combine(counts, u64::saturating_sub);
            }
            parts.push((top.clone(), counts));
        }
        let mut allowed = Vec::new();
        for (top, counts) in parts {
            if self.granted(&top) >= level {
                allowed.push((top, counts));
            } else if self.level(&top)? >= level {
                // It rests on what an adder owns, which offered work is not.
                allowed.push((top, Counts::default()));
            }
        }
        Ok(allowed)
    }

    /// The work beneath a folder, wherever this agent has `level`.
    pub fn count_work(&self, state: &State, folder: &Path, level: Level) -> Result<Counts> {
        let parts = self.work_by_part(state, folder, level)?.into_iter();
        Ok(parts
            .fold(Counts::default(), |sum, (_, counts)| sum.combine(counts, u64::saturating_add)))
    }
}

//! Chooses the pages for each commit of the search index, which is one turn.
//!
//! A turn is short, because a search that arrives during one must wait for its end. Searches that
//! have just arrived share a quick turn, for the little that each needs. Between quick turns comes
//! a full one. It goes to the agents that still wait, one after another, and at times to the
//! writers, likewise, so that the index gets on everywhere however many searches there are.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use memhold_core::Result;
use memhold_core::events::Page;
use memhold_core::state::State;
use memhold_core::tables::{Folded, Order, Span};
use memhold_model::{AgentName, Path, Revision};
use memhold_search::Snapshot;

use super::places::Keys;
use super::requests::Wait;
use super::stale::{Stale, Writer};

/// Costs are in bytes of text. A full turn takes this much, or else one page.
const TURN_BYTES: usize = 512 << 10;
/// Each commit has a price, so turns are longer once no search has had to wait for this long.
const CALM: Duration = Duration::from_secs(60);
const CALM_TURN_BYTES: usize = 4 * TURN_BYTES;
/// One agent's share of a quick turn.
const QUICK_BYTES: usize = 64 << 10;
/// What it costs to index or remove a page, beside its text, and to pass over one.
const PAGE_BYTES: usize = 512;
const ROW_BYTES: usize = 16;
/// While searches wait, the writers get one of this many full turns.
const WRITERS_EVERY: u64 = 4;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Quick,
    Full,
}

/// The work of one commit. No path is in it twice.
#[derive(Default)]
pub(super) struct Turn {
    pub pages: Vec<Arc<Page>>,
    pub gone: Vec<Path>,
    spent: usize,
    /// What it may spend for now.
    limit: usize,
    /// A full turn takes its first page, however large that is.
    is_full: bool,
}

impl Turn {
    fn has_room_for(&self, cost: usize) -> bool {
        self.spent + cost <= self.limit
            || (self.is_full && self.pages.is_empty() && self.spent < self.limit)
    }

    /// Takes what has changed at these keys after `since`, and returns whether all of it fitted.
    fn take(
        &mut self,
        state: &State,
        stale: &mut Stale,
        keys: Keys,
        since: Revision,
    ) -> Result<bool> {
        let span = Span::all().from(Folded(&keys.start)).before(Folded(&keys.end));
        let mut pages = state.pages.rows(&span);
        let mut departures = state.pages.departures.rows(&span, Order::Ascending);
        let (mut page, mut left) = (pages.next().transpose()?, departures.next().transpose()?);
        loop {
            let paths =
                [page.as_ref().map(|page| &page.path), left.as_ref().map(|left| &left.path)];
            let Some(path) = paths.into_iter().flatten().min().cloned() else { break };
            let here = page.take_if(|page| page.path == path);
            let was_here = left.take_if(|left| left.path == path);
            let changed = here.as_ref().filter(|page| page.revision > since);
            let is_gone =
                here.is_none() && was_here.as_ref().is_some_and(|left| left.revision > since);
            let cost = match changed {
                Some(page) => PAGE_BYTES + page.content.size as usize,
                None if is_gone => PAGE_BYTES,
                None => ROW_BYTES,
            };
            if !self.has_room_for(cost) {
                stale.clear(keys.start..path.key().into());
                return Ok(false);
            }
            self.spent += cost;
            self.pages.extend(changed.cloned());
            self.gone.extend(is_gone.then_some(path));
            if here.is_some() {
                page = pages.next().transpose()?;
            }
            if was_here.is_some() {
                left = departures.next().transpose()?;
            }
        }
        stale.clear(keys);
        Ok(true)
    }

    /// Takes what a search needs, and returns whether all of it fitted.
    fn serve(&mut self, state: &State, stale: &mut Stale, waiter: &mut Waiter) -> Result<bool> {
        while let Some((keys, since)) = waiter.next_need(stale) {
            if !self.take(state, stale, keys, since)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

struct Waiter {
    /// It goes when its caller stops waiting.
    wait: Weak<Wait>,
    agent: AgentName,
    /// The index has all that it needs before this key. So later writes there do not hold it up.
    from: Arc<str>,
    has_had_quick_turn: bool,
}

impl Waiter {
    fn next_need(&mut self, stale: &Stale) -> Option<(Keys, Revision)> {
        let wait = self.wait.upgrade()?;
        let places = &wait.places.0;
        for place in &places[places.partition_point(|place| place.end <= self.from)..] {
            let rest = (&place.start).max(&self.from).clone()..place.end.clone();
            if let Some(need) = stale.first_in(&rest, wait.needed) {
                self.from = need.0.start.clone();
                return Some(need);
            }
            self.from = place.end.clone();
        }
        None
    }
}

#[derive(Default)]
pub(crate) struct Turns {
    waiters: Vec<Waiter>,
    last_searcher: Option<AgentName>,
    last_writer: Writer,
    full_turns: u64,
    last_wait: Option<Instant>,
}

impl Turns {
    pub(super) fn admit(&mut self, waits: Vec<Weak<Wait>>) {
        if !waits.is_empty() {
            self.last_wait = Some(Instant::now());
        }
        self.waiters.extend(waits.into_iter().filter_map(|wait| {
            let agent = wait.upgrade()?.agent.clone();
            Some(Waiter { wait, agent, from: "".into(), has_had_quick_turn: false })
        }));
    }

    pub(super) fn has_waiters(&self) -> bool {
        !self.waiters.is_empty()
    }

    /// Forgets how far each search had got, since that was in another index or was not committed.
    pub(super) fn start_again(&mut self) {
        for waiter in &mut self.waiters {
            waiter.from = "".into();
        }
    }

    /// Gives the index to each search that needs no more. It must have all that `stale` is cleared
    /// of.
    pub(super) fn release(&mut self, stale: &Stale, snapshot: &Snapshot) {
        self.waiters.retain_mut(|waiter| {
            let needs_more = waiter.next_need(stale).is_some();
            if !needs_more && let Some(wait) = waiter.wait.upgrade() {
                wait.served.get_or_init(|| snapshot.clone());
            }
            needs_more
        });
    }

    /// Chooses a turn's pages, and clears them from `stale`, which must have read all of `state`.
    pub(super) fn next(&mut self, kind: Kind, state: &State, stale: &mut Stale) -> Result<Turn> {
        let mut turn = Turn::default();
        match kind {
            Kind::Quick => self.serve_new(&mut turn, state, stale)?,
            Kind::Full => {
                let is_calm = self.last_wait.is_none_or(|last| last.elapsed() > CALM);
                turn.limit = if is_calm { CALM_TURN_BYTES } else { TURN_BYTES };
                turn.is_full = true;
                self.full_turns += 1;
                if self.has_waiters() && !self.full_turns.is_multiple_of(WRITERS_EVERY) {
                    self.serve_searchers(&mut turn, state, stale)?;
                } else {
                    self.serve_writers(&mut turn, state, stale)?;
                }
            }
        }
        Ok(turn)
    }

    fn serve_new(&mut self, turn: &mut Turn, state: &State, stale: &mut Stale) -> Result<()> {
        let mut shares = HashMap::new();
        for waiter in self.waiters.iter_mut().filter(|waiter| !waiter.has_had_quick_turn) {
            if turn.spent >= TURN_BYTES {
                break;
            }
            let (share, before) =
                (shares.entry(waiter.agent.clone()).or_insert(QUICK_BYTES), turn.spent);
            turn.limit = before + *share;
            turn.serve(state, stale, waiter)?;
            *share -= turn.spent - before;
            waiter.has_had_quick_turn = true;
        }
        Ok(())
    }

    fn serve_searchers(&mut self, turn: &mut Turn, state: &State, stale: &mut Stale) -> Result<()> {
        let last = self.last_searcher.clone();
        let mut order = Vec::from_iter(0..self.waiters.len());
        order.sort_by_key(|at| {
            let agent = &self.waiters[*at].agent;
            (Some(agent) <= last.as_ref(), agent)
        });
        let mut served = None;
        for at in order {
            let (waiter, before) = (&mut self.waiters[at], turn.spent);
            let has_fitted = turn.serve(state, stale, waiter)?;
            if turn.spent > before {
                self.last_searcher = Some(waiter.agent.clone());
                served = Some(at);
            }
            if !has_fitted {
                break;
            }
            // A search that has all it needs should not wait for a large page of another's.
            if served.is_some() && turn.is_full {
                turn.is_full = false;
                turn.limit = turn.spent + QUICK_BYTES;
            }
        }
        // An agent's own searches take turns too, since its sessions may be far apart.
        if let Some(at) = served {
            self.waiters[at..].rotate_left(1);
        }
        Ok(())
    }

    fn serve_writers(&mut self, turn: &mut Turn, state: &State, stale: &mut Stale) -> Result<()> {
        for (writer, keys, since) in stale.due(&self.last_writer) {
            let before = turn.spent;
            let has_fitted = turn.take(state, stale, keys, since)?;
            if turn.spent > before {
                self.last_writer = writer;
            }
            if !has_fitted {
                break;
            }
        }
        Ok(())
    }
}

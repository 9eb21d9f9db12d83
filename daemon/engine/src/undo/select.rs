//! Which changes an undo is about, and the steps that take them back. The same selection as of the
//! same revision always gives the same steps, so a cursor can count them.
//!
//! A selection can be large, so it holds only the ids of its events.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use memhold_core::Result;
use memhold_core::events::{Event, EventId, How, Page, ProposalEvent};
use memhold_core::state::{Entry, Window};
use memhold_core::tables::Order;
use memhold_model::{AgentName, Path, ProposalState, Reason, Refusal, Revision, limits};

use crate::read::{Filter, Scope, View, filter_window};

/// A change must match every part that is given.
#[derive(Clone)]
pub struct Selection {
    pub filter: Filter,
    /// A change must be in one of these commits, unless there are none.
    pub commits: Vec<Revision>,
}

pub(super) enum Step {
    /// The text of the page with this id, if the page is there.
    Text(EventId),
    /// A move or a deletion.
    Place { page: EventId, event: EventId },
    /// The first and the last change to a page's promoted line.
    Line(EventId, EventId),
}

#[derive(Default)]
pub(super) struct Selected {
    pub events: HashSet<EventId>,
    /// Each page's first selected version, by the page's id.
    pub firsts: HashMap<EventId, EventId>,
    /// The pages that came to a path by a selected change.
    pub arrivals: HashSet<EventId>,
    /// Texts come first, which frees the paths of pages that go. Places follow, the latest first,
    /// and then promoted lines.
    pub steps: Vec<Step>,
    /// Nothing is selected up to this revision.
    pub since: Revision,
}

/// An event to undo.
struct Candidate {
    id: EventId,
    page: EventId,
    /// This is `None` for a change to a promoted line.
    how: Option<How>,
    /// The revision of the event by which it was selected: its own, or its proposal's.
    cause: Revision,
    /// The agents that took part in that event under the filter's session label.
    agents: Rc<[AgentName]>,
}

/// The id and the path of the page whose text, place or promoted line an event changed.
fn subject(entry: &Entry) -> Option<(EventId, &Path)> {
    match &entry.event {
        Event::Page(event) => Some((event.page.id, &event.page.path)),
        Event::Promotion(event) => Some((event.page, &event.path)),
        _ => None,
    }
}

impl Selection {
    fn windows(&self, view: &View, since: Revision, as_of: Revision) -> Result<Vec<Window>> {
        let Filter { agent, session, since: from, .. } = &self.filter;
        if agent.is_none() && session.is_none() && from.is_none() && self.commits.is_empty() {
            return Err(Refusal::invalid("the undo does not say what to undo")
                .with_hint("name a session, an agent, a commit, or a time to go back to"));
        }
        limits::check("the undo", self.commits.len(), limits::BULK_PATHS, "commits")?;
        let whole = filter_window(view, &self.filter, as_of)?
            .past(Some(EventId::last(since)), Order::Ascending);
        if self.commits.is_empty() {
            return Ok(vec![whole]);
        }
        let one = |commit: &Revision| {
            if commit.0 == 0 || !view.state().history.has_revision(*commit)? {
                let message = format!("this store has no revision {commit}");
                let refusal = Refusal::new(Reason::NotFound, message);
                return Err(refusal.with_hint("pick a revision from the log"));
            }
            let own = Window::of(*commit);
            Ok(Window { after: own.after.max(whole.after), before: own.before.min(whole.before) })
        };
        BTreeSet::from_iter(&self.commits).into_iter().map(one).collect()
    }

    /// Finds the events to undo, in order.
    fn candidates(
        &self,
        view: &View,
        since: Revision,
        as_of: Revision,
        is_wanted: impl Fn(&Entry) -> Result<bool>,
    ) -> Result<Vec<Candidate>> {
        let (state, terms) = (view.state(), self.filter.terms());
        let is_by_author = self.commits.is_empty()
            && (self.filter.agent.is_some() || self.filter.session.is_some());
        let windows = self.windows(view, since, as_of)?.into_iter();
        let entries =
            windows.flat_map(|it| state.history.entries_with(&terms, it, Order::Ascending));
        let (mut found, mut proposals) = (Vec::new(), HashSet::new());
        let mut groups = BTreeSet::<Rc<[AgentName]>>::new();
        let mut candidate = |entry: &Entry, cause: &Entry| {
            let actors = cause.header.actor.iter().chain(cause.event.author());
            let in_session = actors.filter(|actor| actor.session == self.filter.session);
            let agents: Rc<[_]> = in_session.map(|actor| actor.agent.clone()).collect();
            let agents = groups.get(&agents).cloned().unwrap_or(agents);
            groups.insert(agents.clone());
            let (page, how) = (subject(entry)?.0, entry.event.page().map(|event| event.how));
            Some(Candidate { id: entry.id(), page, how, cause: cause.header.revision, agents })
        };
        for entry in entries {
            let entry = entry?;
            let id = entry.header.revision;
            if !self.filter.admits(&entry) {
                continue;
            }
            match &entry.event {
                Event::Proposal(ProposalEvent::Item(_)) if is_by_author && proposals.insert(id) => {
                    let ending = state.proposals.endings.get(id)?;
                    let accepted = ending.filter(|it| it.state == ProposalState::Accepted);
                    let Some(at) = accepted.map(|it| it.header.revision).filter(|at| *at <= as_of)
                    else {
                        continue;
                    };
                    for done in state.history.entries_of(at) {
                        let done = done?;
                        if is_wanted(&done)? {
                            found.extend(candidate(&done, &entry));
                        }
                    }
                }
                _ if is_wanted(&entry)? => found.extend(candidate(&entry, &entry)),
                _ => {}
            }
            let hint = "undo a folder or a stretch of time at a time, the latest first";
            limits::check("the undo", found.len(), limits::UNDO_CHANGES, "changes or more")
                .map_err(|why| why.with_hint(hint))?;
        }
        found.sort_by_key(|candidate| candidate.id);
        found.dedup_by_key(|candidate| candidate.id);
        Ok(found)
    }

    /// Selects only the first pages of an agent's undo, if it has more than this many. Finding all of one
    /// agent's changes means reading the whole fleet's, and a text step needs only its own page's.
    ///
    /// An accepted proposal can be selected by an event that is not its page's, so any gives `None`.
    pub(super) fn select_start(
        &self,
        view: &View,
        (since, as_of): (Revision, Revision),
        pages: usize,
    ) -> Result<Option<Selected>> {
        let (Filter { session: None, path: None, .. }, []) = (&self.filter, &self.commits[..])
        else {
            return Ok(None);
        };
        let (history, rights) = (&view.state().history, view.rights()?);
        let [window] = self.windows(view, since, as_of)?[..] else { return Ok(None) };
        let is_wanted = |entry: &Entry, page: &Page| {
            Ok::<_, Refusal>(self.filter.admits(entry) && rights.manages(&page.path)?)
        };
        let mut selected = Selected { since, ..Selected::default() };
        let entries = history.entries_with(&self.filter.terms(), window, Order::Ascending);
        for first in entries.take(limits::REPLY_SCAN_ROWS) {
            let first = first?;
            let page = match &first.event {
                Event::Proposal(_) if self.filter.admits(&first) => break,
                Event::Page(event) if is_wanted(&first, &event.page)? => event.page.id,
                _ => continue,
            };
            if *selected.firsts.entry(page).or_insert(first.id()) != first.id() {
                continue;
            }
            for entry in history.versions_from(first) {
                let entry = entry?;
                match entry.event.page().filter(|_| entry.id() < window.before) {
                    Some(event) if event.proposal.is_some() => return Ok(None),
                    Some(event) if is_wanted(&entry, &event.page)? => {
                        selected.events.extend([entry.id()])
                    }
                    _ => {}
                }
            }
            selected.steps.push(Step::Text(page));
            if selected.steps.len() > pages {
                return Ok(Some(selected));
            }
        }
        Ok(None)
    }

    pub(super) fn select(&self, view: &View, since: Revision, as_of: Revision) -> Result<Selected> {
        let (state, rights) = (view.state(), view.rights()?);
        rights.require_manager("undo")?;
        let scope = self.filter.path.clone().map(Scope::new);
        // A page is the same page under its earlier names.
        let named = match &self.filter.path {
            Some(path) if rights.manages(path)? => {
                state.history.page_at(path, as_of)?.map(|page| page.id)
            }
            _ => None,
        };
        let (mut selected, mut agents) = (Selected::default(), BTreeSet::new());
        let (mut places, mut lines) = (Vec::new(), BTreeMap::new());
        let is_wanted = |entry: &Entry| {
            let Some((page, path)) = subject(entry) else { return Ok(false) };
            let is_in_scope = |scope: &Scope| {
                named == Some(page) || entry.event.paths().any(|path| scope.covers(path))
            };
            Ok(scope.as_ref().is_none_or(is_in_scope) && rights.manages(path)?)
        };
        let candidates = self.candidates(view, since, as_of, is_wanted)?;
        let first = candidates.iter().map(|candidate| candidate.cause.0 - 1).min();
        selected.since = Revision(first.unwrap_or_default());
        for Candidate { id, page, how, agents: in_session, .. } in candidates {
            selected.events.insert(id);
            agents.extend(in_session.iter().cloned());
            let Some(how) = how else {
                lines.entry(page).or_insert((id, id)).1 = id;
                continue;
            };
            if matches!(how, How::Create | How::Move | How::Revert) {
                selected.arrivals.insert(page);
            }
            if matches!(how, How::Move | How::Delete) {
                places.push(Step::Place { page, event: id });
            }
            selected.firsts.entry(page).or_insert_with(|| {
                selected.steps.push(Step::Text(page));
                id
            });
        }
        if let (Some(session), None, 2..) = (&self.filter.session, &self.filter.agent, agents.len())
        {
            let names: Vec<_> = agents.iter().take(10).map(ToString::to_string).collect();
            let message =
                format!("several agents used the session label {session}: {}", names.join(", "));
            return Err(Refusal::invalid(message).with_hint("name the agent too, with --of-agent"));
        }
        selected.steps.extend(places.into_iter().rev());
        selected.steps.extend(lines.into_values().map(|(first, last)| Step::Line(first, last)));
        Ok(selected)
    }
}

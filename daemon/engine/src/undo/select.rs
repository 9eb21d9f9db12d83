//! Which changes an undo is about, and the steps that take them back.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use memhold_core::Result;
use memhold_core::history::{Entry, Window};
use memhold_core::page::How;
use memhold_core::record::{Event, EventId};
use memhold_core::table::Order;
use memhold_model::{Reason, Refusal, Revision, limits};

use crate::read::{Filter, Scope, View};

/// A change must match every part that is given.
#[derive(Clone)]
pub struct Selection {
    pub filter: Filter,
    /// Any of these.
    pub commits: Vec<Revision>,
}

pub(super) enum Step {
    /// The text of the page with this id, if the page is there.
    Text(EventId),
    /// A move or a deletion.
    Place(Arc<Entry>),
    /// The first and the last change to a page's promoted line.
    Line(Arc<Entry>, Arc<Entry>),
}

#[derive(Default)]
pub(super) struct Selected {
    pub events: HashSet<EventId>,
    /// Each page's first selected version, by the page's id.
    pub firsts: HashMap<EventId, Arc<Entry>>,
    /// The pages that came to a path by a selected change.
    pub arrivals: HashSet<EventId>,
    /// Texts first, which frees the paths of pages that go. Then places, the latest first.
    pub steps: Vec<Step>,
    /// Nothing is selected up to this revision.
    pub since: Revision,
}

impl Selection {
    fn windows(&self, view: &View, since: Revision, as_of: Revision) -> Result<Vec<Window>> {
        let Filter { agent, session, since: from, .. } = &self.filter;
        if agent.is_none() && session.is_none() && from.is_none() && self.commits.is_empty() {
            return Err(Refusal::invalid("the undo does not say what to undo")
                .with_hint("name a session, an agent, a commit, or a time to go back to"));
        }
        limits::check("the undo", self.commits.len(), limits::BULK_PATHS, "commits")?;
        let whole =
            view.window(&self.filter, as_of)?.past(Some(EventId::last(since)), Order::Ascending);
        if self.commits.is_empty() {
            return Ok(vec![whole]);
        }
        let one = |commit: &Revision| {
            if commit.0 == 0 || !view.state().has_revision(*commit)? {
                return Err(Refusal::new(
                    Reason::NotFound,
                    format!("this store has no revision {commit}"),
                )
                .with_hint("pick a revision from the log"));
            }
            let own = Window::new(Revision(commit.0 - 1), *commit);
            Ok(Window { after: own.after.max(whole.after), before: own.before.min(whole.before) })
        };
        BTreeSet::from_iter(&self.commits).into_iter().map(one).collect()
    }

    pub(super) fn select(&self, view: &View, since: Revision, as_of: Revision) -> Result<Selected> {
        let (state, rights) = (view.state(), view.rights()?);
        rights.require_manager("undo")?;
        let scope = self.filter.path.clone().map(Scope::new);
        // A page is the same page under its earlier names.
        let named = match &self.filter.path {
            Some(path) if rights.manages(path)? => state.page_at(path, as_of)?.map(|page| page.id),
            _ => None,
        };
        let (mut selected, mut agents) = (Selected::default(), BTreeSet::new());
        let (mut places, mut lines) = (Vec::new(), std::collections::BTreeMap::new());
        let marks = self.filter.marks();
        for entry in self
            .windows(view, since, as_of)?
            .into_iter()
            .flat_map(|window| state.entries_marked(&marks, window, Order::Ascending))
        {
            let entry = entry?;
            let (page, path) = match &entry.event {
                Event::Page(event) => (event.page.id, &event.page.path),
                Event::Promotion(event) => (event.page, &event.path),
                _ => continue,
            };
            let is_in_scope = |scope: &Scope| {
                named == Some(page) || entry.event.paths().any(|path| scope.covers(path))
            };
            if !(self.filter.admits(&entry)
                && scope.as_ref().is_none_or(is_in_scope)
                && rights.manages(path)?)
            {
                continue;
            }
            if selected.events.is_empty() {
                selected.since = Revision(entry.header.revision.0 - 1);
            }
            selected.events.insert(entry.id());
            limits::check(
                "the undo",
                selected.events.len(),
                limits::UNDO_CHANGES,
                "changes or more",
            )
            .map_err(|why| {
                why.with_hint("undo a folder or a stretch of time at a time, the latest first")
            })?;
            agents.extend(entry.header.actor.as_ref().map(|actor| actor.agent.clone()));
            let Some(how) = entry.event.page().map(|event| event.how) else {
                lines.entry(page).or_insert_with(|| (entry.clone(), entry.clone())).1 =
                    entry.clone();
                continue;
            };
            if matches!(how, How::Create | How::Move | How::Revert) {
                selected.arrivals.insert(page);
            }
            places
                .extend(matches!(how, How::Move | How::Delete).then(|| Step::Place(entry.clone())));
            selected.firsts.entry(page).or_insert_with(|| {
                selected.steps.push(Step::Text(page));
                entry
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

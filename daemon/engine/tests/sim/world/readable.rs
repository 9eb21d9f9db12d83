//! Comparing what can be read with the model, which learns its new fences and ids on the way.

use std::collections::BTreeMap;
use std::sync::Arc;

use memhold_core::events::Page;
use memhold_core::state::Entry;
use memhold_core::tables::Order;
use memhold_engine::brief::list_promotions;
use memhold_engine::proposal::list_proposals;
use memhold_engine::read::{
    Filter, Moment, Paging, get_assignment, get_folder, list_agents, list_events, list_leases,
    list_work,
};
use memhold_engine::source::{list_sources, list_turns};
use memhold_model::{EventKind, ProposalState, Reason, Refusal, Revision};

use super::{Checked, World, same};
use crate::command::real_path;
use crate::op::{FOLDERS, MARKER, PAGES, Rules, message};

fn failed(why: Refusal) -> String {
    format!("durable: a read failed: {why}")
}

impl World {
    pub(super) fn read(&self, page: &Page) -> Result<String, Reason> {
        let text = self.view().shown_text(page);
        text.map(|text| String::clone(&text)).map_err(|why| why.reason)
    }

    pub(super) fn text(&self, path: &str) -> Option<String> {
        let page = self.view().page(&real_path(path), None).ok()?.page;
        Some(self.read(&page).unwrap_or_else(|why| why.to_string()))
    }

    pub(super) fn lines(&self) -> Checked<BTreeMap<String, String>> {
        let lines = list_promotions(&self.view(), &real_path("/"), &Paging::default(), |_| 0)
            .map_err(failed)?;
        let lines = lines.items.into_iter();
        Ok(lines.map(|it| (it.page.page.page.path.to_string(), it.line.to_string())).collect())
    }

    /// The audit log after a revision.
    pub(super) fn events(&self, kinds: Vec<EventKind>, since: u64) -> Checked<Vec<Arc<Entry>>> {
        let since = Some(Moment::Revision(Revision(since)));
        let filter = Filter { kinds, since, ..Filter::default() };
        let events =
            list_events(&self.view(), &filter, Order::Ascending, &Paging::default(), |_| 0);
        Ok(events.map_err(failed)?.0.items.into_iter().map(|shown| shown.entry).collect())
    }

    /// What takes long to read is left out, unless it is new or `is_thorough`.
    pub(super) fn check_state(&mut self, promise: &str, is_thorough: bool) -> Checked {
        self.check_paths(promise)?;
        self.follow_watch()?;
        let pages = self.view().pages(&real_path("/"), &Paging::default()).map_err(failed)?.0.items;
        let pages = pages.iter().map(|it| (it.page.path.to_string(), it.page.revision.0));
        same("watches_are_whole", "the watcher's mirror", &self.seen.mirror, &pages.collect())?;
        let known = self.model.proposals.partition_point(|it| it.id.is_some());
        self.check_proposals(promise, if is_thorough { 0 } else { known })?;
        if is_thorough || self.model.sources.iter().any(|it| it.id.is_none()) {
            self.check_sources(promise)?;
        }
        if is_thorough {
            self.check_history(promise)?;
            self.check_settings(promise)?;
        }
        if is_thorough || self.random.u8(..8) == 0 {
            self.check_access()?;
        }
        self.check_erasures()
    }

    /// The text, owner, lease, work and promoted line at each path.
    pub(super) fn check_paths(&mut self, promise: &str) -> Checked {
        let (view, all, root) = (self.view(), Paging::default(), real_path("/"));
        let leases = list_leases(&view, &root, &all).map_err(failed)?.items;
        let (work, lines) =
            (list_work(&view, &root, None, &all).map_err(failed)?.items, self.lines()?);
        for path in PAGES.into_iter().chain([MARKER]) {
            let text = self.model.present(path).map(|page| &*page.text);
            same(promise, path, self.text(path).as_deref(), text)?;
            same(promise, "a promoted line", lines.get(path), self.model.lines.get(path))?;
            let owner = get_assignment(&view, &real_path(path))
                .map_err(failed)?
                .map(|row| row.owner.to_string());
            same(promise, &format!("the owner of {path}"), owner.as_ref(), self.model.owner(path))?;

            let lease =
                leases.iter().map(|seen| &seen.lease).find(|lease| lease.path.as_str() == path);
            let expected = self.model.leases.get_mut(path);
            same(
                "leases_end",
                &format!("the holder of {path}"),
                lease.map(|lease| lease.agent.as_str()),
                expected.as_ref().map(|lease| &*lease.agent),
            )?;
            if let Some((fence, expected)) = lease.map(|lease| lease.fence.0).zip(expected) {
                if expected.fence.is_none() {
                    self.memory.fences.entry(path).or_default().push(fence);
                }
                same("fenced", "a lease's fence", fence, *expected.fence.get_or_insert(fence))?;
            }

            let work = work.iter().find(|work| work.path.as_str() == path);
            same(
                promise,
                &format!("the work at {path}"),
                work.map(|it| (it.state, it.attempt, it.max_attempts)),
                self.model.work.get(path).map(|it| (it.state, it.attempt, it.max_attempts)),
            )?;
        }
        Ok(())
    }

    /// Each past version reads as it was written, or as erased. Of the marker's, a sample.
    pub(super) fn check_history(&self, promise: &str) -> Checked {
        let (view, versions) = (self.view(), self.model.history.iter().enumerate());
        let sample =
            versions.filter(|(at, it)| !it.is_deletion && (it.path != MARKER || at % 16 == 0));
        for (_, version) in sample {
            let page = view.page(&real_path(version.path), version.revision.map(Revision));
            let text = view.shown_text(&page.map_err(failed)?.page).map_err(|why| why.reason);
            let (promise, expected) = match version.is_erased {
                true => ("erased", Err(Reason::Erased)),
                false => (promise, Ok(&*version.text)),
            };
            let what = format!("{} at {:?}", version.path, version.revision);
            same(
                promise,
                &what,
                text.as_ref().map(|it| it.as_str()).map_err(|why| *why),
                expected,
            )?;
        }
        Ok(())
    }

    fn check_proposals(&mut self, promise: &str, first: usize) -> Checked {
        let before = self.model.proposals[..first].last().and_then(|it| it.id);
        let paging = Paging { limit: 0, cursor: before.unwrap_or(0).to_string().into() };
        let all = list_proposals(&self.view(), &real_path("/"), true, &paging, |_| 0)
            .map_err(failed)?
            .items;
        same(promise, "the count of proposals", first + all.len(), self.model.proposals.len())?;
        for (real, expected) in all.iter().zip(&mut self.model.proposals[first..]) {
            let (id, filing) = (real.proposal.id().0, &real.proposal.filing);
            let author = real.proposal.header.actor.as_ref().unwrap().agent.as_str();
            let state = real.ending.as_ref().map_or(ProposalState::Open, |(it, _)| it.state);
            same(
                promise,
                "a proposal",
                (id, author, state, &filing.paths.iter().map(|path| path.as_str()).collect()),
                (*expected.id.get_or_insert(id), &expected.author, expected.state, &expected.paths),
            )?;
            let reason = (state != ProposalState::Purged).then(|| message(expected.calls[0]));
            same(promise, "a proposal's reason", real.reason.as_deref(), reason.as_ref())?;
        }
        Ok(())
    }

    fn check_sources(&mut self, promise: &str) -> Checked {
        let (view, all) = (self.view(), Paging::default());
        let sources = list_sources(&view, &all, |_| 0).map_err(failed)?.items;
        same(promise, "the count of sources", sources.len(), self.model.sources.len())?;
        for (real, expected) in sources.iter().map(|it| &it.source).zip(&mut self.model.sources) {
            let reader = real.readers.first().map(|name| name.as_str());
            let id = *expected.id.get_or_insert(real.id.0);
            same(
                promise,
                "a source",
                (real.id.0, real.uploader.as_str(), &*real.name, reader, real.is_public),
                (
                    id,
                    &expected.uploader,
                    expected.name,
                    expected.reader.as_deref(),
                    expected.is_public,
                ),
            )?;
            let turns = list_turns(&view, &id.to_string(), &all, |_| 0).map_err(|why| why.reason);
            let turns = turns.map(|part| part.items.into_iter().map(|it| it.turn.text).collect());
            match expected.is_erased {
                true => same("erased", "a source's text", turns, Err(Reason::Erased)),
                false => same(promise, "a source's text", turns, Ok(expected.turns.clone())),
            }?;
        }
        Ok(())
    }

    /// Agents, and the rules of folders.
    fn check_settings(&self, promise: &str) -> Checked {
        let (view, model) = (self.view(), &self.model);
        let agents = list_agents(&view, true, &Paging::default(), |_| 0).map_err(failed)?.items;
        same(promise, "the count of agents", agents.len(), model.agents.len())?;
        // Admin gets another token from each restore.
        for (real, (name, expected)) in agents.iter().zip(&model.agents).skip(1) {
            let tokens =
                model.tokens.iter().filter(|(key, it)| it.agent == *name && model.works(key));
            let grants = expected.grants.iter().map(|(folder, level)| (real_path(folder), *level));
            same(
                promise,
                name,
                (real.retired_to.as_ref().map(|heir| heir.as_str()), real.tokens, &real.grants),
                (expected.retired_to.as_deref(), tokens.count(), &grants.collect()),
            )?;
            let parent = real.added_by.as_ref().map(|parent| parent.as_str());
            same(promise, name, parent, expected.added_by.as_deref())?;
        }
        for folder in FOLDERS {
            let own = get_folder(&view, &real_path(folder)).map_err(failed)?.own;
            let rules = Rules { require_leases: own.require_leases, max_bytes: own.max_page_bytes };
            same(promise, folder, rules, model.rules.get(folder).copied().unwrap_or_default())?;
        }
        Ok(())
    }
}

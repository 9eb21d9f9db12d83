//! The checkers. Each complaint starts with the name of the promise that was broken.

use std::collections::BTreeMap;

use memhold_core::record::Event;
use memhold_core::table::Order;
use memhold_engine::Watch;
use memhold_engine::read::{Filter, Moment, Paging, View};
use memhold_model::{EventKind, Reason, Revision, WorkState, limits};

use super::{Checked, MARKER, Told, World};
use crate::model::{Model, Stage};
use crate::ops::{PAGES, real_path};

/// What readers have been shown.
#[derive(Default)]
pub struct Seen {
    pub latest: u64,
    last_start: u64,
    /// A watcher's cursor, and each page's revision as its events have it.
    cursor: u64,
    mirror: BTreeMap<String, u64>,
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    thread_local!(static RUNTIME: tokio::runtime::Runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap());
    RUNTIME.with(|runtime| runtime.block_on(future))
}

fn same<T: PartialEq + std::fmt::Debug>(
    promise: &str,
    what: &str,
    real: T,
    expected: T,
) -> Checked {
    if real == expected {
        Ok(())
    } else {
        Err(format!("{promise}: {what} is {real:?}, and should be {expected:?}"))
    }
}

impl World {
    fn view(&self) -> View {
        self.parts.as_ref().unwrap().engine.view(&self.caller("admin").unwrap()).unwrap()
    }

    pub(super) fn has_grown(&self) -> bool {
        self.view().revision().0 > self.seen.latest
    }

    pub(super) fn text(&self, path: &str) -> Option<String> {
        let page = self.view().page(&real_path(path), None).ok()?.page;
        Some(
            block_on(self.view().content(&page))
                .map_or_else(|why| why.to_string(), |text| String::clone(&text)),
        )
    }

    pub(super) fn check_answers(
        &mut self,
        before: &Model,
        told: &BTreeMap<u64, Told>,
        too_old: &[u64],
        first_id: u64,
    ) -> Checked {
        let mut expected = std::mem::take(&mut self.model.answers);
        (0..std::mem::take(&mut self.model.expired)).for_each(|_| self.note("expired"));
        for (id, told) in told {
            let (outcome, first) = (told.map(drop), before.decided.get(id));
            let expected = expected.remove(id);
            // Past the window, the first outcome may be forgotten, and no new one may be made.
            let is_fine = match too_old.contains(id) {
                true => {
                    first == Some(&outcome)
                        || matches!(outcome, Err(Reason::OutcomeUnknown | Reason::Unauthenticated))
                }
                false => expected == Some(outcome),
            };
            let promise = match expected {
                _ if first.is_some() || too_old.contains(id) => "once",
                Some(Err(Reason::NotOwner)) => "one_writer",
                Some(Err(Reason::LeaseHeld | Reason::LeaseLost)) => "fenced",
                Some(Err(Reason::Conflict)) => "no_lost_update",
                _ => "linearizable",
            };
            if !is_fine {
                return Err(format!(
                    "{promise}: call {id} was told {outcome:?}, and should be told {expected:?}"
                ));
            }
            if let Ok(Some(revision)) = *told {
                match self.revisions.insert(*id, revision) {
                    Some(first) => same("once", "a retry's revision", revision, first)?,
                    None if first.is_some() => {}
                    None => self.check_new_revision(*id, revision)?,
                }
            }
            match outcome {
                _ if first.is_some() => self.note("replayed"),
                _ if *id < first_id && before.waiting.iter().any(|call| call.id == *id) => {
                    self.note("waited")
                }
                outcome => self.note(outcome.map_or_else(Reason::as_str, |()| "ok")),
            }
        }
        same("leases_end", "the calls that still wait", expected, BTreeMap::new())
    }

    fn check_new_revision(&self, id: u64, revision: u64) -> Checked {
        let is_shared =
            self.revisions.iter().any(|(other, theirs)| *other != id && *theirs == revision);
        same(
            "time_never_rewinds",
            "whether a revision was used before",
            is_shared || revision <= self.seen.latest,
            false,
        )
    }

    /// In a batch that failed, only a retry of something earlier can succeed.
    pub(super) fn check_nothing_acknowledged(
        &self,
        before: &Model,
        told: &BTreeMap<u64, Told>,
    ) -> Checked {
        let acknowledged = told
            .iter()
            .filter(|(id, told)| told.is_ok() && before.decided.get(id) != Some(&Ok(())));
        same("durable", "what a failed batch acknowledged", acknowledged.collect(), Vec::new())
    }

    /// How many starts have been logged since the last look, and whether records that nobody has
    /// seen come before them.
    pub(super) fn count_starts(&mut self) -> Checked<(usize, bool)> {
        let since = Some(Moment::Revision(Revision(self.seen.last_start)));
        let filter = Filter { kinds: vec![EventKind::Start], since, ..Filter::default() };
        let starts = self
            .view()
            .events(&filter, Order::Ascending, &Paging::default())
            .map_err(|why| format!("durable: {why}"))?
            .0
            .items;
        let first = starts.first().map_or(0, |start| start.entry.header.revision.0);
        if first <= self.seen.latest {
            return Err(format!(
                "durable: the store starts at revision {first}, after readers saw {}",
                self.seen.latest
            ));
        }
        for start in &starts {
            self.seen.last_start = start.entry.header.revision.0;
            if matches!(start.entry.event, Event::Started { torn_bytes: 1.. }) {
                self.note("torn");
            }
        }
        // A start after a tear skips a whole number of batches.
        Ok((
            starts.len(),
            !(first - 1 - self.seen.latest).is_multiple_of(limits::BATCH_RECORDS as u64),
        ))
    }

    pub(super) fn check_jump(&mut self) -> Checked {
        let (engine, caller) =
            (&self.parts.as_ref().unwrap().engine, self.caller("admin").unwrap());
        let resumed = Watch::new(engine, caller, real_path("/"), Some(Revision(self.seen.cursor)));
        same(
            "time_never_rewinds",
            "an old cursor's answer",
            resumed.err().map(|why| why.reason),
            Some(Reason::Resync),
        )?;
        self.seen.cursor = self.view().revision().0;
        same(
            "time_never_rewinds",
            "whether the counter jumped",
            self.seen.cursor >= self.model.wall * 1_000_000,
            true,
        )
    }

    /// Compares all that can be read with the model, and learns the revisions that are new.
    pub(super) fn check_state(&mut self, promise: &str) -> Checked {
        let (view, all, root) = (self.view(), Paging::default(), real_path("/"));
        let failed = |why| format!("{promise}: {why}");
        let pages = view.pages(&root, &all).map_err(failed)?.0.items;
        let pages: BTreeMap<_, _> = pages
            .iter()
            .map(|owned| (owned.page.path.to_string(), owned.page.revision.0))
            .collect();
        let leases = view.leases(&root, &all).map_err(failed)?.items;
        let work = view.work(&root, None, &all).map_err(failed)?.items;

        for path in PAGES.into_iter().chain([MARKER]) {
            let text = self.text(path);
            same(promise, path, text.as_ref(), self.model.pages.get(path).map(|(text, _)| text))?;
            if let Some((text, known)) = self.model.pages.get_mut(path) {
                let revision = pages[path];
                if known.is_none() {
                    same(
                        "time_never_rewinds",
                        "whether a new version's revision is new",
                        revision > self.seen.latest,
                        true,
                    )?;
                    self.memory.versions.entry(path).or_default().push((revision, text.clone()));
                }
                same(promise, "a page's revision", revision, *known.get_or_insert(revision))?;
            }
            let owner =
                view.assignment(&real_path(path)).map_err(failed)?.map(|row| row.owner.to_string());
            same(promise, &format!("the owner of {path}"), owner.as_ref(), self.model.owner(path))?;

            let lease =
                leases.iter().map(|(lease, _)| lease).find(|lease| lease.path.as_str() == path);
            let expected = self.model.leases.get_mut(path);
            same(
                "leases_end",
                &format!("the holder of {path}"),
                lease.map(|lease| lease.agent.as_str()),
                expected.as_ref().map(|lease| &*lease.agent),
            )?;
            if let Some((lease, expected)) = lease.zip(expected) {
                if expected.fence.is_none() {
                    self.memory.fences.entry(path).or_default().push(lease.fence.0);
                }
                same(
                    "fenced",
                    "a lease's fence",
                    lease.fence.0,
                    *expected.fence.get_or_insert(lease.fence.0),
                )?;
            }

            let stages = [Stage::Waiting, Stage::Held, Stage::Done, Stage::Failed];
            let stage = |state: WorkState| {
                stages[WorkState::ALL.iter().position(|each| *each == state).unwrap()]
            };
            let work = work
                .iter()
                .find(|work| work.path.as_str() == path)
                .map(|work| (stage(work.state), work.attempt, work.max_attempts));
            same(
                promise,
                &format!("the work at {path}"),
                work,
                self.model.work.get(path).copied(),
            )?;
        }
        self.seen.latest = view.revision().0;
        self.follow_watch()?;
        same("watches_are_whole", "the watcher's mirror", &self.seen.mirror, &pages)
    }

    /// Resumes the watcher until it has caught up. Each event must follow from the one before.
    fn follow_watch(&mut self) -> Checked {
        let failed = |why| format!("watches_are_whole: {why}");
        while self.seen.cursor < self.seen.latest {
            let (engine, since) =
                (&self.parts.as_ref().unwrap().engine, Revision(self.seen.cursor));
            let mut watch =
                Watch::new(engine, self.caller("admin").unwrap(), real_path("/"), Some(since))
                    .map_err(failed)?;
            let (events, cursor) = block_on(watch.next()).map_err(failed)?;
            for shown in events {
                let event = shown.entry.event.page().unwrap();
                let before = self
                    .seen
                    .mirror
                    .remove(event.from.as_ref().unwrap_or(&event.page.path).as_str());
                same(
                    "watches_are_whole",
                    "the revision before an event",
                    event.previous.map(|previous| previous.0),
                    before,
                )?;
                if shown.kind() != EventKind::Delete {
                    self.seen
                        .mirror
                        .insert(event.page.path.to_string(), shown.entry.header.revision.0);
                }
            }
            self.seen.cursor = cursor.0;
        }
        Ok(())
    }
}

//! What a life has more of when its store is a cluster: failovers, and reads at the followers.

use std::task::Poll;

use memhold_core::events::Event;
use memhold_model::{Reason, Sha256};

use super::send::poll;
use super::{Checked, World, same};
use crate::cluster::Cluster;
use crate::database::Line;
use crate::op::MARKER;

impl World {
    /// Does something to the cluster, if there is one, and adds what happened to the story.
    pub(super) fn in_cluster<T: Default>(
        &mut self,
        act: impl FnOnce(&mut Cluster) -> Checked<T>,
    ) -> Checked<T> {
        let Some(cluster) = &mut self.cluster else { return Ok(T::default()) };
        let outcome = act(cluster);
        self.story.append(&mut cluster.story);
        self.disk = cluster.daemons[cluster.at].disk.clone();
        let notes = std::mem::take(&mut cluster.network().notes);
        notes.into_iter().for_each(|what| *self.tally.entry(what).or_default() += 1);
        outcome
    }

    /// Waits for a leader. Returns how many starts there were, and whether other records came before them.
    pub(super) fn fail_over(&mut self) -> Checked<(usize, bool)> {
        self.in_cluster(Cluster::fail_over)?;
        let latest = self.view().revision().0;
        same("durable", "whether the log has gone back", latest < self.seen.latest, false)?;
        let events = self.events(Vec::new(), self.seen.latest)?;
        let is_start = |event: &Event| matches!(event, Event::Started { .. });
        let starts = events.iter().filter(|entry| is_start(&entry.event)).count();
        Ok((starts, events.first().is_some_and(|first| !is_start(&first.event))))
    }

    /// Gives the followers a turn, and checks what they show. Returns whether the leader lives on.
    pub(super) fn tend(&mut self) -> Checked<bool> {
        if self.cluster.is_none() {
            return Ok(true);
        }
        self.in_cluster(Cluster::tend)?;
        if !self.has_survived()? {
            return Ok(false);
        }
        self.check_late_answers()?;
        self.check_watchers(false)?;
        if self.random.u8(..4) == 0 {
            self.check_follower()?;
        }
        Ok(true)
    }

    /// A leader that wakes in the middle of a batch may still answer it, but only with the truth.
    fn check_late_answers(&mut self) -> Checked {
        for (id, mut pending) in std::mem::take(&mut self.unanswered) {
            let Poll::Ready(told) = poll(pending.as_mut()) else {
                self.unanswered.push((id, pending));
                continue;
            };
            if told != Err(Reason::OutcomeUnknown) {
                self.note(if told.is_ok() { "acknowledged late" } else { "refused late" });
                let is_kept =
                    self.model.history.iter().any(|it| it.path == MARKER && it.call == id);
                same(
                    "durable",
                    "whether a call that was answered late succeeded",
                    told.is_ok(),
                    is_kept,
                )?;
            }
        }
        Ok(())
    }

    /// Each watcher has had exactly the model's versions up to its cursor, whichever daemons sent them.
    fn check_watchers(&self, must_have_all: bool) -> Checked {
        for watcher in &self.cluster.as_ref().unwrap().watchers {
            let (watched, cursor) = &*watcher.seen.borrow();
            let is_due = |revision| must_have_all || revision <= Some(*cursor);
            let due = self.model.history.iter().take_while(|it| is_due(it.revision));
            same(
                "watches_are_whole",
                "the count of a reader's events",
                watched.len(),
                due.count(),
            )?;
            // Hashing is slow, so the events themselves are compared once, at the end.
            for (watched, version) in
                watched.iter().zip(&self.model.history).filter(|_| must_have_all)
            {
                let expected =
                    (version.revision.unwrap(), version.path.into(), Sha256::of(&*version.text));
                same("watches_are_whole", "a reader's event", watched, &expected)?;
            }
        }
        Ok(())
    }

    /// A follower that has caught up must show all that the leader does.
    fn check_follower(&mut self) -> Checked {
        let (other, cluster) = (self.random.usize(1..3), self.cluster.as_mut().unwrap());
        let (leader, follower) = (cluster.at, (cluster.at + other) % 3);
        let daemon = &cluster.daemons[follower];
        let view = daemon.up().and_then(|running| running.view("admin").ok());
        let is_in_touch = daemon.membership().is_some_and(|it| it.check_in_touch().is_ok());
        if !is_in_touch || view.is_none_or(|view| view.revision().0 != self.seen.latest) {
            return Ok(());
        }
        cluster.at = follower;
        self.note("follower checked");
        let checked = self.check_straying_reads().and_then(|()| self.check_follower_shows_all());
        self.cluster.as_mut().unwrap().at = leader;
        checked
    }

    fn check_follower_shows_all(&mut self) -> Checked {
        self.check_paths("linearizable")?;
        self.check_access()?;
        if self.random.u8(..4) == 0 { self.check_history("linearizable") } else { Ok(()) }
    }

    /// A text that is read through a line to the former primary is the right one, or out of reach.
    fn check_straying_reads(&mut self) -> Checked {
        let set_line = |world: &Self, line, disturbs| {
            let cluster = world.cluster.as_ref().unwrap();
            let mut network = cluster.network();
            network.disturbs_texts = disturbs;
            std::mem::replace(&mut network.lines[cluster.at], line)
        };
        let line = set_line(self, Line::Strays, true);
        let checked = self.model.pages.keys().try_for_each(|path| {
            let page = self.view().page(&crate::command::real_path(path), None).unwrap().page;
            match self.read(&page) {
                Err(Reason::Unavailable) => Ok(()),
                text => same(
                    "linearizable",
                    path,
                    text,
                    Ok(self.model.present(path).unwrap().text.to_string()),
                ),
            }
        });
        set_line(self, line, false);
        checked
    }

    /// Mends everything, so that what is owed can be finished.
    pub(super) fn mend_cluster(&mut self) {
        self.cluster.iter_mut().for_each(|cluster| cluster.is_diligent = true);
    }

    /// Lets the watchers catch up. One life in three then ends with a fork.
    pub(super) fn end_cluster(&mut self) -> Checked {
        let is_behind = |world: &Self| world.check_watchers(true).is_err();
        for _ in 0..50 {
            if !is_behind(self) {
                break;
            }
            self.tend()?;
        }
        self.check_watchers(true)?;
        if !self.plan.seed.is_multiple_of(3) {
            return Ok(());
        }
        let earlier = self.in_cluster(|cluster| Ok(cluster.network().primary.clone()))?;
        if self.play(&[])? && (self.random.bool() || self.tend()?) {
            self.in_cluster(|cluster| cluster.lose_writes(earlier))?;
        }
        Ok(())
    }
}

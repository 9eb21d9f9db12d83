//! Calls that wait at any daemon while faults come and go: reads, watches with slow readers, and
//! requests to a leader that does not know that it is deposed.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use memhold_core::rules::Request;
use memhold_engine::{Engine, Outlet};
use memhold_model::{Path, Reason, Refusal, Revision, Sha256};

use super::Cluster;
use crate::command::command;
use crate::database::Weather;
use crate::op::Op;
use crate::world::{Checked, marker, poll};

type Work<T> = Pin<Box<dyn Future<Output = T>>>;

pub struct Call {
    at: usize,
    /// It gives what has been seen to work, or the promise that was broken.
    work: Work<Checked<Option<&'static str>>>,
}

/// A version that a watcher was shown: its revision, path and hash.
pub type Watched = (u64, String, Sha256);

#[derive(Default)]
pub struct Watcher {
    /// What it has been shown, and the revision up to which that is all.
    pub seen: Rc<RefCell<(Vec<Watched>, u64)>>,
    stream: Option<(usize, Work<Result<(), Refusal>>)>,
}

async fn pause() {
    let mut has_paused = false;
    poll_fn(
        |_| if std::mem::replace(&mut has_paused, true) { Poll::Ready(()) } else { Poll::Pending },
    )
    .await;
}

/// Opens a watch as the server does, and takes one reply in each turn.
async fn watch(
    engine: Engine,
    token: &str,
    seen: Rc<RefCell<(Vec<Watched>, u64)>>,
) -> Result<(), Refusal> {
    engine.membership().barrier().await?;
    let (caller, since) = (engine.authenticate(Sha256::of(token), None, None)?, seen.borrow().1);
    let mut watch = engine.watch(caller, Path::root(), Some(Revision(since)), Outlet::unique())?;
    loop {
        let (events, through) = watch.next().await?;
        let pages = events.iter().filter_map(|shown| shown.entry.event.page()).map(|it| &it.page);
        let versions =
            pages.map(|page| (page.revision.0, page.path.to_string(), page.content.sha256));
        seen.borrow_mut().0.extend(versions);
        seen.borrow_mut().1 = through.0;
        pause().await;
    }
}

impl Cluster {
    /// Begins a read, which must see all that any daemon has shown by now.
    pub(super) fn read(&mut self, at: usize) {
        let Some(running) = self.daemons[at].up() else { return };
        let (engine, workers, token) =
            (running.engine.clone(), running.workers.clone(), self.setup.admin_token);
        let shown = self.daemons.iter().filter_map(|daemon| daemon.as_peer());
        let needed = shown.map(|own| own.revision).max().unwrap_or_default();
        let was_behind = running.view(token).is_ok_and(|view| view.revision() < needed);
        let mut work: Work<_> = Box::pin(async move {
            let view = engine.membership().barrier().await.and_then(|()| {
                workers.view(&engine.authenticate(Sha256::of(token), None, None)?)
            });
            match view.map(|view| view.revision()) {
                Ok(read) if read < needed => {
                    Err(format!("linearizable: daemon {at} read {read} after {needed} was shown"))
                }
                read => Ok((read.is_ok() && was_behind).then_some("read waited for its daemon")),
            }
        });
        // The first poll asks for the heartbeat.
        if let Poll::Ready(outcome) = poll(work.as_mut()) {
            work = Box::pin(std::future::ready(outcome));
        }
        self.calls.push(Call { at, work });
    }

    /// Asks things of a daemon that takes itself for the leader, and is not. All must fail.
    pub(super) fn call_deposed(&mut self, at: usize) {
        let (daemon, network) = (&self.daemons[at], self.network.clone());
        let Some(running) = daemon.up().filter(|it| it.engine.membership().leads()) else { return };
        let row = self.network().safe().row().clone();
        let Ok(caller) = running.caller(self.setup.admin_token) else { return };
        if row.leader == daemon.id() {
            return;
        }
        let mut call = marker(u64::MAX);
        if self.random.bool() {
            // With no work to claim, the answer needs no record.
            call.op = Op::Claim("m/", 1);
        }
        let (command, (id, age, wait)) =
            (command(&call).unwrap(), (None, Duration::ZERO, Duration::ZERO));
        let answer = running.engine.submit(Request { caller, command, id, age, wait }, 0);
        let request = async move {
            match async { answer?.await }.await.map(drop).map_err(|why| why.reason) {
                Err(Reason::Unavailable | Reason::OutcomeUnknown) => {
                    Ok(Some("deposed leader woke"))
                }
                told => Err(format!("linearizable: deposed daemon {at} answered {told:?}")),
            }
        };
        let engine = running.engine.clone();
        let renewal = async move {
            let is_confirmed = engine.membership().confirm_lead().await.is_ok();
            match is_confirmed
                && network.lock().unwrap().primary.row().leader_epoch == row.leader_epoch
            {
                true => Err(format!("fenced: deposed daemon {at} would renew a lease")),
                false => Ok(None),
            }
        };
        let works: [Work<_>; 2] = [Box::pin(request), Box::pin(renewal)];
        self.calls.extend(works.map(|work| Call { at, work }));
    }

    /// Pauses the leader until another leads, and has it take up a request as the first thing after.
    pub fn wake_deposed_leader(&mut self) -> Checked {
        self.is_diligent = true;
        self.settle()?;
        let old = self.at;
        self.daemons[old].troubles.is_paused = true;
        self.network().weather = Weather::Clearing;
        (0..20).try_for_each(|_| self.tick())?;
        self.heal(old);
        self.daemons[old].step()?;
        (0..4).try_for_each(|_| self.tick())
    }

    pub(super) fn begin_calls(&mut self) {
        let at = self.random.usize(..3);
        if self.calls.len() < 8 && !self.is_forked && self.random.bool() {
            self.read(at);
        }
        if self.network().weather == Weather::Calm && self.calls.len() < 8 {
            self.call_deposed(at);
        }
        for number in 0..self.watchers.len() {
            let (at, token) = (self.random.usize(..3), self.setup.admin_token);
            // A client also leaves a daemon that is silent.
            let moves = self.one_in(30);
            let watcher = &mut self.watchers[number];
            if let Some(running) =
                self.daemons[at].up().filter(|_| moves || watcher.stream.is_none())
            {
                let stream = watch(running.engine.clone(), token, watcher.seen.clone());
                watcher.stream = Some((at, Box::pin(stream)));
            }
        }
    }

    pub(super) fn go_on_with_calls(&mut self) -> Checked {
        let is_awake =
            self.daemons.each_ref().map(|it| it.up().is_some() && !it.troubles.is_paused);
        let is_gone = self.daemons.each_ref().map(|daemon| daemon.up().is_none());
        for mut call in std::mem::take(&mut self.calls).into_iter().filter(|it| !is_gone[it.at]) {
            match if is_awake[call.at] { poll(call.work.as_mut()) } else { Poll::Pending } {
                Poll::Ready(outcome) => self.network().notes.extend(outcome?),
                Poll::Pending => self.calls.push(call),
            }
        }
        for number in 0..self.watchers.len() {
            // The second reader is slow.
            let reads = self.is_diligent || self.one_in(1 + 15 * number as u8);
            let stream = &mut self.watchers[number].stream;
            stream.take_if(|(at, _)| is_gone[*at]);
            let Some((at, work)) = stream.as_mut().filter(|(at, _)| reads && is_awake[*at]) else {
                continue;
            };
            let workers = &self.daemons[*at].running.as_ref().unwrap().workers;
            while workers.step() {}
            match poll(work.as_mut()) {
                Poll::Ready(Err(why)) if why.reason == Reason::Resync && !self.is_forked => {
                    return Err(format!("watches_are_whole: daemon {at} refused a cursor: {why}"));
                }
                Poll::Ready(_) => *stream = None,
                Poll::Pending => {}
            }
        }
        Ok(())
    }
}

//! Sending a call to the real engine, and moving it on at moments of the simulation's choosing.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use memhold_core::events::RequestId;
use memhold_core::rules::{Caller, Command, ProposalCommand, Request};
use memhold_engine::proposal::Accept;
use memhold_engine::source::{Quote, find_support};
use memhold_engine::undo::Undo;
use memhold_engine::{ByHand, Engine, Parts};
use memhold_model::{Fence, Reason, Refusal, Revision};

use super::{Checked, World};
use crate::cluster::Cluster;
use crate::command::{command, real_path, selection};
use crate::op::{Call, Op, message};
use crate::running::{Running, step};

/// A call's revision, if it has one, or why it was refused.
pub type Told = Result<Option<u64>, Reason>;
pub type Pending = Pin<Box<dyn Future<Output = Told>>>;

/// Does the workers' part until the future is ready.
pub fn block_on<T>(workers: &ByHand, future: impl Future<Output = T>) -> T {
    let mut future = std::pin::pin!(future);
    loop {
        if let Poll::Ready(output) = poll(future.as_mut()) {
            return output;
        }
        assert!(workers.step(), "a call waits for nothing");
    }
}

pub fn commit(Parts { committer, workers, .. }: &mut Parts) -> Result<(), memhold_engine::Error> {
    step(committer, workers)
}

/// A barrier needs tokio's timers to exist. Nothing drives these, so none ever fires.
pub fn with_timers<T>(work: impl FnOnce() -> T) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let _context = runtime.enter();
    work()
}

pub fn poll<T>(future: Pin<&mut (impl Future<Output = T> + ?Sized)>) -> Poll<T> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

/// Has an act go on until it needs the committer, or has made a plan that it is yet to send.
pub fn poll_and_plan(workers: &ByHand, pending: &mut Pending) -> Poll<Told> {
    let told = poll(pending.as_mut());
    while workers.step() {}
    told
}

/// Looks for a proposal's quote, as the server does.
fn with_evidence(workers: &ByHand, caller: &Caller, call: &Call) -> Result<Command, Refusal> {
    let mut command = command(call).unwrap();
    if let Op::Propose { quote: Some((source, text)), .. } = &call.op
        && let Command::Proposal(ProposalCommand::Propose(propose)) = &mut command
    {
        let quote = Quote { source: source.to_string(), text: text.clone() };
        let citation =
            find_support(&workers.view(caller)?, &[quote], &[], &[])?.citations.remove(0);
        propose.support.evidence.push((citation, Arc::new(text.clone())));
    }
    Ok(command)
}

async fn run(
    engine: &Engine,
    workers: &ByHand,
    caller: Caller,
    call: &Call,
) -> Result<Option<Revision>, Refusal> {
    let id = Some(RequestId { id: call.id.to_string(), body: [0; 16] });
    let (age, message) = (Duration::from_secs(call.age), message(call.id));
    let waits = matches!(call.op, Op::Acquire { waits: true, .. });
    let wait = Duration::from_secs(if waits { 1 << 30 } else { 0 });
    match call.op {
        Op::Renew(path, fence) => {
            engine.renew(caller, real_path(path), Fence(fence)).await.map(|_| None)
        }
        Op::Accept { id: proposal, ref fences } => {
            let fences =
                fences.iter().map(|(path, fence)| (Some(real_path(path)), Fence(*fence))).collect();
            let accept = Accept {
                id: Revision(proposal),
                only: Vec::new(),
                shown: None,
                fences,
                message,
                wait,
            };
            accept.run(engine, caller, id, age).await.map(Some)
        }
        Op::Undo(ref undo) => {
            let undo = Undo {
                selection: selection(undo),
                pin: None,
                cursor: Default::default(),
                size: |_| 0,
            };
            Ok(undo.apply(engine, caller, message, id, age).await?.commit)
        }
        _ => {
            let command = with_evidence(workers, &caller, call);
            let command = command.unwrap_or_else(|why| Command::Refuse("propose", why));
            let record = engine.submit(Request { caller, command, id, age, wait }, 0)?.await?;
            Ok(Some(record.header.revision))
        }
    }
}

impl World {
    /// Has the committer decide a batch. Returns whether the daemon must then be restarted.
    pub(super) fn commit(&mut self) -> Checked<bool> {
        let Some(Running { committer: Some(committer), workers, .. }) = &mut self.alone else {
            return self.in_cluster(Cluster::commit).map(|is_calm| !is_calm);
        };
        Ok(step(committer, workers).is_err() || self.disk.is_dead())
    }

    pub(super) fn send(&mut self, call: &Call) -> Pending {
        self.story.push(format!("t={} {call:?}", self.model.now));
        let (engine, call) = (self.running().engine.clone(), call.clone());
        let caller = match call.op {
            Op::Join(_) => {
                engine.invited(memhold_model::Sha256::of(&call.token)).map_err(|why| why.reason)
            }
            _ => self.caller(&call.token),
        };
        let workers = self.workers();
        Box::pin(async move {
            let revision =
                run(&engine, &workers, caller?, &call).await.map_err(|why| why.reason)?;
            Ok(revision.map(|revision| revision.0))
        })
    }
}

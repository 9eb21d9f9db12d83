//! Sending a call to the real engine, and moving it on at moments of the simulation's choosing.

use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use memhold_core::events::RequestId;
use memhold_core::rules::{Caller, Command, ProposalCommand, Request};
use memhold_engine::Engine;
use memhold_engine::proposal::Accept;
use memhold_engine::source::{Quote, find_support};
use memhold_engine::undo::Undo;
use memhold_model::{Fence, Reason, Refusal, Revision};
use tokio::runtime::{Builder, Runtime};

use super::World;
use crate::command::{command, real_path, selection};
use crate::op::{Call, Op, message};

/// A call's revision, if it has one, or why it was refused.
pub type Told = Result<Option<u64>, Reason>;
pub type Pending = Pin<Box<dyn Future<Output = Told>>>;

thread_local! {
    /// With one thread for it, what the engine does on the side is done in order.
    static RUNTIME: Runtime =
        Builder::new_current_thread().enable_time().max_blocking_threads(1).build().unwrap();
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.with(|runtime| runtime.block_on(future))
}

pub fn poll<T>(future: Pin<&mut (impl Future<Output = T> + ?Sized)>) -> Poll<T> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

/// Has an act go on until it needs the committer, or has made a plan that it is yet to send.
pub fn poll_and_plan(pending: &mut Pending) -> Poll<Told> {
    RUNTIME.with(|runtime| {
        // The thread is kept busy, so that no plan is ready within this poll.
        let (_entered, (release, held)) = (runtime.enter(), mpsc::channel::<()>());
        runtime.spawn_blocking(move || held.recv());
        let told = poll(pending.as_mut());
        drop(release);
        runtime.block_on(runtime.spawn_blocking(|| ())).unwrap();
        told
    })
}

/// Looks for a proposal's quote, as the server does.
fn with_evidence(engine: &Engine, caller: &Caller, call: &Call) -> Result<Command, Refusal> {
    let mut command = command(call).unwrap();
    if let Op::Propose { quote: Some((source, text)), .. } = &call.op
        && let Command::Proposal(ProposalCommand::Propose(propose)) = &mut command
    {
        let quote = Quote { source: source.to_string(), text: text.clone() };
        let citation = find_support(&engine.view(caller)?, &[quote], &[], &[])?.citations.remove(0);
        propose.support.evidence.push((citation, Arc::new(text.clone())));
    }
    Ok(command)
}

async fn run(engine: &Engine, caller: Caller, call: &Call) -> Result<Option<Revision>, Refusal> {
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
            let accept = Accept { id: Revision(proposal), shown: None, fences, message, wait };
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
            let command = with_evidence(engine, &caller, call);
            let command = command.unwrap_or_else(|why| Command::Refuse("propose", why));
            let record = engine.submit(Request { caller, command, id, age, wait }, 0)?.await?;
            Ok(Some(record.header.revision))
        }
    }
}

impl World {
    pub(super) fn send(&mut self, call: &Call) -> Pending {
        self.story.push(format!("t={} {call:?}", self.model.now));
        let (engine, caller, call) =
            (self.parts().engine.clone(), self.caller(&call.token), call.clone());
        Box::pin(async move {
            let revision = run(&engine, caller?, &call).await.map_err(|why| why.reason)?;
            Ok(revision.map(|revision| revision.0))
        })
    }
}

//! The commit stream, which `change` uses so that a commit does not pay for a call of its own.
//! Answers are matched to commits by tag. If the stream ends, each unanswered commit fails, and
//! `retry` decides whether to send it again. Nothing is kept for a caller that has gone, and a
//! commit that it left unsent is never sent.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use memhold_model::{Reason, Refusal, limits};
use memhold_proto::record::read;
use memhold_proto::v1::page_service_client::PageServiceClient;
use memhold_proto::v1::{self, commit_stream_response::Outcome};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use crate::connection::{Service, Transport};
use crate::retry::Failed;
use crate::{Result, wire};

#[derive(Default)]
pub(crate) struct Pipeline(Mutex<Option<Open>>);

#[derive(Clone)]
struct Open {
    transport: Weak<Transport>,
    /// The tags of the commits to send, in order.
    to_send: mpsc::Sender<u64>,
    unanswered: Arc<Mutex<Unanswered>>,
}

#[derive(Default)]
struct Unanswered {
    by_tag: HashMap<u64, Waiter>,
    last_tag: u64,
    has_ended: bool,
}

struct Waiter {
    unsent: Option<v1::CommitRequest>,
    answer: oneshot::Sender<Result<v1::CommitResponse, Failed>>,
}

/// Takes a caller's entry out when the caller stops waiting.
struct Entry(Arc<Mutex<Unanswered>>, u64);

impl Drop for Entry {
    fn drop(&mut self) {
        self.0.lock().by_tag.remove(&self.1);
    }
}

fn cut_off() -> Failed {
    Refusal::new(Reason::OutcomeUnknown, "the commit stream ended").into()
}

impl Pipeline {
    pub async fn commit(
        &self,
        service: Service,
        commit: v1::CommitRequest,
    ) -> Result<v1::CommitResponse, Failed> {
        let (sender, answer) = oneshot::channel();
        let (to_send, entry) = {
            let mut current = self.0.lock();
            // A stream also dies unannounced, when the runtime that it was opened on is dropped.
            let is_usable = |open: &Open| {
                open.transport.as_ptr() == Arc::as_ptr(&service.transport)
                    && !open.to_send.is_closed()
                    && !open.unanswered.lock().has_ended
            };
            let usable = current.take().filter(is_usable);
            let open = current.insert(usable.unwrap_or_else(|| open(service)));
            let mut unanswered = open.unanswered.lock();
            if unanswered.has_ended {
                return Err(Refusal::new(Reason::Unavailable, "the commit stream ended").into());
            }
            unanswered.last_tag += 1;
            let tag = unanswered.last_tag;
            unanswered.by_tag.insert(tag, Waiter { unsent: Some(commit), answer: sender });
            (open.to_send.clone(), Entry(open.unanswered.clone(), tag))
        };
        // If the stream is gone, its task is about to say why.
        let _ = to_send.send(entry.1).await;
        drop(to_send);
        answer.await.unwrap_or_else(|_| Err(cut_off()))
    }
}

/// The stream's task ends when the daemon hangs up, or when the client is dropped and every commit
/// has been answered.
fn open(service: Service) -> Open {
    let (to_send, receiver) = mpsc::channel(limits::STREAM_COMMITS);
    let transport = Arc::downgrade(&service.transport);
    let open = Open { transport, to_send, unanswered: Arc::default() };
    let unanswered = open.unanswered.clone();
    tokio::spawn(async move {
        let ended = deliver(service, receiver, &unanswered).await;
        let why = ended.err().unwrap_or_else(cut_off);
        let mut unanswered = unanswered.lock();
        unanswered.has_ended = true;
        for (_, waiter) in unanswered.by_tag.drain() {
            let _ = waiter.answer.send(Err(why.clone()));
        }
    });
    open
}

async fn deliver(
    service: Service,
    to_send: mpsc::Receiver<u64>,
    unanswered: &Arc<Mutex<Unanswered>>,
) -> Result<(), Failed> {
    let waiters = unanswered.clone();
    let requests = ReceiverStream::new(to_send).filter_map(move |tag| {
        let commit = waiters.lock().by_tag.get_mut(&tag)?.unsent.take();
        Some(v1::CommitStreamRequest { tag, commit })
    });
    let mut stub = PageServiceClient::new(service.channel());
    let mut answers = stub.commit_stream(requests).await?.into_inner();
    // From here on, an error that ends the stream says nothing of the commits that are on it.
    let in_doubt = |status: Status| {
        let message = format!("the call was cut off: {}", status.message());
        Failed { why: Refusal::new(Reason::OutcomeUnknown, message), ..status.into() }
    };
    while let Some(answer) = answers.message().await.map_err(in_doubt)? {
        let outcome = match answer.outcome {
            Some(Outcome::Committed(committed)) => Ok(committed),
            Some(Outcome::Refusal(refusal)) => Err(read::refusal(refusal)),
            None => wire::required(None),
        };
        if let Some(waiter) = unanswered.lock().by_tag.remove(&answer.tag) {
            // The caller may have stopped waiting.
            let _ = waiter.answer.send(outcome.map_err(Failed::from));
        }
    }
    Ok(())
}

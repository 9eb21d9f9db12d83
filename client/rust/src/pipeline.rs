//! The commit stream, which `change` uses so that a commit does not pay for a call of its own.
//! Answers are matched to commits by tag. If the stream ends, each unanswered commit fails, and
//! `retry` decides whether to send it again.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use memhold_model::{Reason, Refusal, limits};
use memhold_proto::record::read;
use memhold_proto::v1::page_service_client::PageServiceClient;
use memhold_proto::v1::{self, commit_stream_response::Outcome};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use crate::connection::{Service, Transport};
use crate::{Result, retry, wire};

#[derive(Default)]
pub(crate) struct Pipeline(Mutex<Option<Open>>);

#[derive(Clone)]
struct Open {
    transport: Weak<Transport>,
    requests: mpsc::Sender<v1::CommitStreamRequest>,
    unanswered: Arc<Mutex<Unanswered>>,
}

#[derive(Default)]
struct Unanswered {
    by_tag: HashMap<u64, oneshot::Sender<Result<v1::CommitResponse>>>,
    last_tag: u64,
    has_ended: bool,
}

fn cut_off() -> Refusal {
    Refusal::new(Reason::OutcomeUnknown, "the commit stream ended")
}

impl Pipeline {
    pub async fn commit(
        &self,
        service: Service,
        commit: v1::CommitRequest,
    ) -> Result<v1::CommitResponse> {
        let (sender, answer) = oneshot::channel();
        let (requests, tag) = {
            let mut current = self.0.lock();
            // A stream also dies unannounced, when the runtime that it was opened on is dropped.
            let is_usable = |open: &Open| {
                open.transport.as_ptr() == Arc::as_ptr(&service.transport)
                    && !open.requests.is_closed()
                    && !open.unanswered.lock().has_ended
            };
            let usable = current.take().filter(is_usable);
            let open = current.insert(usable.unwrap_or_else(|| open(service)));
            let mut unanswered = open.unanswered.lock();
            if unanswered.has_ended {
                return Err(Refusal::new(Reason::Unavailable, "the commit stream ended"));
            }
            unanswered.last_tag += 1;
            let tag = unanswered.last_tag;
            unanswered.by_tag.insert(tag, sender);
            (open.requests.clone(), tag)
        };
        // If the stream is gone, its task is about to say why.
        let _ = requests.send(v1::CommitStreamRequest { tag, commit: Some(commit) }).await;
        drop(requests);
        answer.await.unwrap_or_else(|_| Err(cut_off()))
    }
}

/// The stream's task ends when the daemon hangs up, or when the client is dropped and every commit
/// has been answered.
fn open(service: Service) -> Open {
    let (requests, receiver) = mpsc::channel(limits::STREAM_COMMITS);
    let transport = Arc::downgrade(&service.transport);
    let open = Open { transport, requests, unanswered: Arc::default() };
    let unanswered = open.unanswered.clone();
    tokio::spawn(async move {
        let ended = deliver(service, receiver, &unanswered).await;
        let why = ended.map_or_else(|status| retry::refusal(&status), |()| cut_off());
        let mut unanswered = unanswered.lock();
        unanswered.has_ended = true;
        for (_, waiter) in unanswered.by_tag.drain() {
            let _ = waiter.send(Err(why.clone()));
        }
    });
    open
}

async fn deliver(
    service: Service,
    requests: mpsc::Receiver<v1::CommitStreamRequest>,
    unanswered: &Mutex<Unanswered>,
) -> Result<(), Status> {
    let mut stub = PageServiceClient::new(service.channel());
    let mut answers = stub.commit_stream(ReceiverStream::new(requests)).await?.into_inner();
    // From here on, an error that ends the stream says nothing of the commits that are on it.
    while let Some(answer) =
        answers.message().await.map_err(|status| Status::unknown(status.message()))?
    {
        let outcome = match answer.outcome {
            Some(Outcome::Committed(committed)) => Ok(committed),
            Some(Outcome::Refusal(refusal)) => Err(read::refusal(refusal)),
            None => wire::required(None),
        };
        if let Some(waiter) = unanswered.lock().by_tag.remove(&answer.tag) {
            // The caller may have stopped waiting.
            let _ = waiter.send(outcome);
        }
    }
    Ok(())
}

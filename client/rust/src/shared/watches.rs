//! The stream that a session's watches share. It lasts for as long as one of them is on it.
//!
//! A task reads the stream at once and hands each watch its replies, so a watch that nobody reads
//! holds up no other. One that has too much unread is closed. Its reader finds that it has ended once
//! it has had the rest, and opens it again from its revision.

use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use memhold_proto::record::read;
use memhold_proto::v1::watch_service_client::WatchServiceClient;
use memhold_proto::v1::{self, tagged_reply::Outcome};
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::task::AbortHandle;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Code, Status};

use crate::connection::{Service, Transport};
use crate::retry::{Failed, Replies};

/// A watch is closed when it has this much unread. A reply counts as `REPLY_BYTES` more than its size.
const UNREAD_BYTES: usize = 512 << 10;
const REPLY_BYTES: usize = 256;

/// A reply and what it counts as, or else why the watch has ended.
type Delivery = Result<(Arc<v1::WatchResponse>, usize), Failed>;

struct Inbox {
    deliveries: UnboundedSender<Delivery>,
    unread_bytes: Arc<AtomicUsize>,
}

struct Inboxes {
    by_tag: HashMap<u64, Inbox>,
    last_tag: u64,
    /// This is `None` once the stream has ended.
    requests: Option<UnboundedSender<v1::WatchStreamRequest>>,
}

impl Inboxes {
    fn close(&mut self, tag: u64) {
        if self.by_tag.remove(&tag).is_some()
            && let Some(requests) = &self.requests
        {
            let _ = requests.send(v1::WatchStreamRequest { tag, open: None });
        }
    }

    fn deliver(&mut self, v1::TaggedReply { tags, outcome }: v1::TaggedReply) {
        match outcome {
            Some(Outcome::Reply(reply)) => {
                let bytes = REPLY_BYTES + reply.encoded_len();
                let reply = Arc::new(reply);
                for tag in tags {
                    let Some(inbox) = self.by_tag.get(&tag) else { continue };
                    if inbox.unread_bytes.fetch_add(bytes, Relaxed) < UNREAD_BYTES {
                        let _ = inbox.deliveries.send(Ok((reply.clone(), bytes)));
                    } else {
                        self.close(tag);
                    }
                }
            }
            Some(Outcome::Refusal(why)) => {
                let why = read::refusal(why);
                for inbox in tags.iter().filter_map(|tag| self.by_tag.remove(tag)) {
                    let _ = inbox.deliveries.send(Err(why.clone().into()));
                }
            }
            None => {}
        }
    }
}

/// Ends every watch when the stream's task ends, even if that is because its runtime is dropped.
struct Delivering(Arc<Mutex<Inboxes>>);

impl Drop for Delivering {
    fn drop(&mut self) {
        let mut inboxes = self.0.lock();
        inboxes.requests = None;
        inboxes.by_tag.clear();
    }
}

impl Delivering {
    async fn run(self, service: Service, requests: UnboundedReceiver<v1::WatchStreamRequest>) {
        let transport = service.transport.clone();
        match self.read(service, requests).await {
            Ok(()) => {}
            Err(status) if status.code() == Code::Unimplemented => {
                transport.lacks_sharing.store(true, Relaxed);
            }
            Err(status) => {
                let failed = Failed::from(status);
                let mut inboxes = self.0.lock();
                inboxes.requests = None;
                for inbox in inboxes.by_tag.values() {
                    let _ = inbox.deliveries.send(Err(failed.clone()));
                }
            }
        }
    }

    async fn read(
        &self,
        service: Service,
        requests: UnboundedReceiver<v1::WatchStreamRequest>,
    ) -> Result<(), Status> {
        let mut stub = WatchServiceClient::new(service.channel());
        let requests = UnboundedReceiverStream::new(requests);
        let mut messages = stub.watch_stream(requests).await?.into_inner();
        while let Some(message) = messages.message().await? {
            let mut inboxes = self.0.lock();
            for reply in message.replies {
                inboxes.deliver(reply);
            }
        }
        Ok(())
    }
}

struct Open {
    transport: Weak<Transport>,
    inboxes: Arc<Mutex<Inboxes>>,
    task: AbortHandle,
}

impl Drop for Open {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Open {
    fn new(service: Service) -> Arc<Self> {
        let (requests, to_send) = mpsc::unbounded_channel();
        let inboxes = Inboxes { by_tag: HashMap::new(), last_tag: 0, requests: Some(requests) };
        let inboxes = Arc::new(Mutex::new(inboxes));
        let transport = Arc::downgrade(&service.transport);
        let task = tokio::spawn(Delivering(inboxes.clone()).run(service, to_send)).abort_handle();
        Arc::new(Self { transport, inboxes, task })
    }
}

#[derive(Default)]
pub(crate) struct WatchStream(Mutex<Weak<Open>>);

impl WatchStream {
    pub fn open(&self, service: Service, request: v1::WatchRequest) -> SharedWatch {
        let is_usable = |open: &Arc<Open>| {
            open.transport.as_ptr() == Arc::as_ptr(&service.transport)
                && open.inboxes.lock().requests.is_some()
        };
        let mut current = self.0.lock();
        let stream = current.upgrade().filter(is_usable).unwrap_or_else(|| Open::new(service));
        *current = Arc::downgrade(&stream);

        let (sender, deliveries) = mpsc::unbounded_channel();
        let unread_bytes = Arc::<AtomicUsize>::default();
        let mut inboxes = stream.inboxes.lock();
        inboxes.last_tag += 1;
        let tag = inboxes.last_tag;
        // If the stream has just ended, so has this watch.
        if let Some(requests) = &inboxes.requests {
            let _ = requests.send(v1::WatchStreamRequest { tag, open: Some(request) });
            let inbox = Inbox { deliveries: sender, unread_bytes: unread_bytes.clone() };
            inboxes.by_tag.insert(tag, inbox);
        }
        drop(inboxes);
        SharedWatch { stream, tag, deliveries, unread_bytes }
    }
}

/// One watch's place on the stream.
pub(crate) struct SharedWatch {
    stream: Arc<Open>,
    tag: u64,
    deliveries: UnboundedReceiver<Delivery>,
    unread_bytes: Arc<AtomicUsize>,
}

impl Replies for SharedWatch {
    type Reply = v1::WatchResponse;

    async fn next(&mut self) -> Result<Option<Self::Reply>, Failed> {
        let Some((reply, bytes)) = self.deliveries.recv().await.transpose()? else {
            return Ok(None);
        };
        self.unread_bytes.fetch_sub(bytes, Relaxed);
        Ok(Some(Arc::unwrap_or_clone(reply)))
    }
}

impl Drop for SharedWatch {
    fn drop(&mut self) {
        self.stream.inboxes.lock().close(self.tag);
    }
}

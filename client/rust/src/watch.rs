//! Watches page changes. A [`Watch`] is only a revision and a stream, so it can reconnect from
//! where it was without a gap or a repeat.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use memhold_model::{Revision, limits};
use memhold_proto::v1::{self, watch_service_client::WatchServiceClient};
use tonic::Streaming;

use crate::connection::Service;
use crate::retry::{Failed, Replies};
use crate::shared::SharedWatch;
use crate::{Client, Event, Result};

enum Source {
    Shared(SharedWatch),
    Own(Box<Streaming<v1::WatchResponse>>),
}

impl Replies for Source {
    type Reply = v1::WatchResponse;

    async fn next(&mut self) -> Result<Option<Self::Reply>, Failed> {
        match self {
            Self::Shared(watch) => watch.next().await,
            Self::Own(stream) => stream.next().await,
        }
    }
}

/// Page events in order, once and without gaps. It resumes by itself after a broken connection or
/// a restart, for as long as its client retries.
pub struct Watch {
    client: Client,
    /// The request's `since` is the revision up to which the daemon has sent.
    request: v1::WatchRequest,
    stream: Option<Source>,
    ready: VecDeque<v1::Event>,
}

impl Client {
    /// Watches a folder or a page, after a revision or else from now on. A session's watches share
    /// one stream.
    pub async fn watch(&self, path: &str, since: Option<Revision>) -> Result<Watch> {
        let request = v1::WatchRequest { path: path.to_owned(), since: since.map(|since| since.0) };
        let mut watch =
            Watch { client: self.clone(), request, stream: None, ready: VecDeque::new() };
        watch.receive().await?;
        Ok(watch)
    }

    async fn open_watch(
        &self,
        service: Service,
        request: &v1::WatchRequest,
    ) -> Result<(Source, v1::WatchResponse), Failed> {
        let lacks_sharing = || service.transport.lacks_sharing.load(Relaxed);
        // A huge path would end the shared stream, and so the other watches.
        if request.path.len() <= limits::PATH_BYTES && !lacks_sharing() {
            let shared = self.shared.watches.open(service.clone(), request.clone());
            match Source::Shared(shared).with_first().await {
                Err(_) if lacks_sharing() => {}
                opened => return opened,
            }
        }
        let own = WatchServiceClient::new(service.channel()).watch(request.clone()).await?;
        Source::Own(Box::new(own.into_inner())).with_first().await
    }
}

impl Watch {
    /// Waits for the next commit, and returns its events. Dropping the future loses none. After an
    /// error the watch is where it was, and can be asked again.
    pub async fn next_commit(&mut self) -> Result<Vec<Event>> {
        loop {
            if let Some(revision) = self.ready.front().map(|event| event.revision) {
                let count =
                    self.ready.iter().take_while(|event| event.revision == revision).count();
                return Ok(self.ready.drain(..count).map(Event::from).collect());
            }
            self.receive().await?;
        }
    }

    /// Everything up to here has been returned. Keep it to go on in another process.
    pub fn revision(&self) -> Revision {
        let before_next = self.ready.front().map(|event| event.revision.saturating_sub(1));
        Revision(before_next.or(self.request.since).unwrap_or_default())
    }

    async fn receive(&mut self) -> Result<()> {
        let open = |service| self.client.open_watch(service, &self.request);
        let reply = self.client.next_reply(&mut self.stream, open).await?;
        self.request.since = Some(reply.revision);
        self.ready.extend(reply.events);
        Ok(())
    }
}

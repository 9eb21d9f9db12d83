//! `WatchStream`, which carries many watches on one stream.
//!
//! A message holds the replies that are ready together, and a reply that several watches have in
//! common is in it once. Each watch is charged as a call of its own would be. Nothing is read or
//! made while the client has no room for a message.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::{AbortHandle, BoxFuture, Fuse};
use futures_util::stream::{self, Abortable, BoxStream, SelectAll};
use futures_util::{FutureExt, StreamExt, TryFutureExt};
use memhold_core::Result;
use memhold_core::rules::Caller;
use memhold_engine::read::VisibleEvent;
use memhold_engine::{Lane, Outlet, Part, Share};
use memhold_model::{Reason, Refusal, Revision};
use memhold_proto::v1;
use prost::Message;
use tonic::Status;
use tonic::codegen::Bytes;

use super::encoder::{EncodedReply, Encoder, framed, key};
use super::{Source, Watches};
use crate::connection::Payer;
use crate::grpc::messages::Messages;
use crate::wire::refusal;

/// A message takes no more replies once it is this large.
const MESSAGE_BYTES: usize = 64 << 10;
/// A tag counts as this many bytes, which bounds the watches that one message serves.
const TAG_BYTES: usize = 64;
/// After this many requests in a row, the other tasks run.
const REQUESTS_TOGETHER: usize = 16;

/// A watch's next events and the revision that they reach, or else why it has ended.
type News = Result<(Vec<VisibleEvent>, Revision)>;

/// On the wire this is the same as `v1::TaggedReply`.
#[derive(Message)]
struct Tagged {
    #[prost(uint64, repeated, tag = "1")]
    tags: Vec<u64>,
    #[prost(message, optional, tag = "2")]
    reply: Option<EncodedReply>,
    #[prost(message, optional, tag = "3")]
    refusal: Option<v1::Refusal>,
}

/// On the wire this is the same as `v1::WatchStreamResponse`.
#[derive(Message)]
struct Replies {
    #[prost(message, repeated, tag = "1")]
    all: Vec<Tagged>,
}

/// A message that is being filled.
#[derive(Default)]
struct Outgoing {
    replies: Replies,
    bytes: usize,
    /// What the last reply was made from.
    last: Option<(Vec<VisibleEvent>, Revision)>,
}

impl Outgoing {
    fn add(&mut self, encoder: &Encoder, tag: u64, news: News) {
        self.bytes += TAG_BYTES;
        if let (Ok((events, revision)), Some(last)) = (&news, &self.last)
            && *revision == last.1
            && events.iter().map(key).eq(last.0.iter().map(key))
            && let Some(same) = self.replies.all.last_mut()
        {
            return same.tags.push(tag);
        }
        let tagged = Tagged {
            tags: vec![tag],
            reply: news.as_ref().ok().map(|(events, revision)| encoder.reply(events, *revision)),
            refusal: news.as_ref().err().map(refusal::message),
        };
        self.bytes += tagged.encoded_len();
        self.replies.all.push(tagged);
        self.last = news.ok();
    }
}

pub struct SharedWatches {
    service: Watches,
    caller: Caller,
    outlet: Outlet,
    payer: Option<Arc<Payer>>,
    /// This is `None` once the client has ended its side.
    requests: Option<Messages>,
    requests_taken: usize,
    by_tag: HashMap<u64, AbortHandle>,
    news: SelectAll<Abortable<BoxStream<'static, (u64, News)>>>,
    stopped: Fuse<BoxFuture<'static, ()>>,
}

impl SharedWatches {
    pub fn new(
        service: Watches,
        caller: Caller,
        requests: Messages,
        payer: Option<Arc<Payer>>,
    ) -> Self {
        let engine = service.engine.clone();
        Self {
            service,
            caller,
            outlet: Outlet::unique(),
            payer,
            requests: Some(requests),
            requests_taken: 0,
            by_tag: HashMap::new(),
            news: SelectAll::new(),
            stopped: async move { engine.stopped().await }.boxed().fuse(),
        }
    }

    /// Makes the stream of one watch's news, which holds `share` for as long as it lasts.
    fn open(
        &self,
        query: v1::WatchRequest,
        share: Share,
    ) -> impl stream::Stream<Item = News> + use<> {
        let (service, caller, outlet) = (self.service.clone(), self.caller.clone(), self.outlet);
        let opened = async move {
            // The barrier that the stream passed is older than this request.
            service.engine.membership().barrier().await?;
            let watch = service.open(caller, &query, outlet)?;
            Ok(stream::try_unfold(Box::new((watch, share)), async |mut both| {
                Ok(Some((both.0.next().await?, both)))
            }))
        };
        opened.try_flatten_stream()
    }

    fn take_request(
        &mut self,
        request: v1::WatchStreamRequest,
        outgoing: &mut Outgoing,
    ) -> Result<()> {
        let v1::WatchStreamRequest { tag, open } = request;
        let Some(query) = open else {
            if let Some(watch) = self.by_tag.remove(&tag) {
                watch.abort();
            }
            return Ok(());
        };
        if self.by_tag.contains_key(&tag) {
            let why = Refusal::invalid(format!("a watch with the tag {tag} is already open"));
            return Err(why.with_hint("give each watch a tag of its own"));
        }
        if let Some(payer) = &self.payer {
            payer.charge_calls(1);
        }
        match self.service.engine.account(Some(&self.caller), Lane::Ordinary).take(Part::Calls, 1) {
            Ok(share) => {
                let news = self.open(query, share).map(move |news| (tag, news));
                let (news, handle) = stream::abortable(news.boxed());
                self.by_tag.insert(tag, handle);
                self.news.push(news);
            }
            Err(why) => outgoing.add(&self.service.encoder, tag, Err(why)),
        }
        Ok(())
    }

    fn take_news(&mut self, (tag, news): (u64, News), outgoing: &mut Outgoing) {
        if news.is_err() {
            self.by_tag.remove(&tag);
        }
        outgoing.add(&self.service.encoder, tag, news);
    }
}

impl Source for SharedWatches {
    async fn next(&mut self) -> Result<Bytes, Status> {
        let mut outgoing = Outgoing::default();
        while outgoing.bytes == 0 {
            if self.requests.is_none() && self.by_tag.is_empty() {
                return Err(Status::ok(""));
            }
            let request = async { Some(self.requests.as_mut()?.next().await) };
            // The choice is left to chance, so that neither a flood of requests nor one of events
            // can hold up the other.
            tokio::select! {
                Some(news) = self.news.next() => self.take_news(news, &mut outgoing),
                Some(request) = request => match request? {
                    Some(framed) => {
                        self.take_request(framed.decode()?, &mut outgoing).map_err(refusal::status)?;
                        self.requests_taken += 1;
                        if self.requests_taken.is_multiple_of(REQUESTS_TOGETHER) {
                            tokio::task::yield_now().await;
                        }
                    }
                    None => self.requests = None,
                },
                () = &mut self.stopped => {
                    let why = Refusal::new(Reason::Unavailable, "the daemon has stopped");
                    return Err(refusal::status(why));
                }
            }
        }
        while outgoing.bytes < MESSAGE_BYTES
            && let Some(Some(news)) = self.news.next().now_or_never()
        {
            self.take_news(news, &mut outgoing);
        }
        framed(&outgoing.replies)
    }
}

//! `WatchService` streams the changes beneath a path.
//!
//! This service is written out and not generated, so that an event is encoded once however many
//! watchers it goes to.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};

use memhold_core::events::EventId;
use memhold_engine::Engine;
use memhold_engine::read::{Side, VisibleEvent};
use memhold_model::Revision;
use memhold_proto::v1;
use memhold_proto::v1::watch_service_server::SERVICE_NAME;
use prost::Message;
use quick_cache::sync::Cache;
use tonic::Status;
use tonic::body::Body;
use tonic::codec::{BufferSettings, Codec};
use tonic::codegen::{BoxFuture, Bytes, Service, http};
use tonic::server::{Grpc, NamedService};
use tonic_prost::{ProstDecoder, ProstEncoder};

use super::call::{Call, Replies, Reply, answer, replies};
use crate::wire::{self, ToWire};

const CACHED_EVENTS: usize = 1024;

/// A reply whose events are already encoded. On the wire it is the same as `v1::WatchResponse`.
#[derive(Message)]
struct Encoded {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    events: Vec<Bytes>,
    #[prost(uint64, tag = "2")]
    revision: u64,
}

/// A codec with small buffers. tonic's own, of 8 KiB for each stream, would not stay in the
/// processor's cache.
struct SmallBuffers;

impl Codec for SmallBuffers {
    type Encode = Encoded;
    type Decode = v1::WatchRequest;
    type Encoder = ProstEncoder<Encoded>;
    type Decoder = ProstDecoder<v1::WatchRequest>;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::new(BufferSettings::new(256, 32 << 10))
    }

    fn decoder(&mut self) -> Self::Decoder {
        ProstDecoder::new(BufferSettings::default())
    }
}

#[derive(Clone)]
pub struct Watches {
    engine: Engine,
    encoded: Arc<Cache<(EventId, Side), Bytes>>,
}

impl Watches {
    pub fn new(engine: Engine) -> Self {
        Self { engine, encoded: Arc::new(Cache::new(CACHED_EVENTS)) }
    }

    async fn watch(self, call: Call<v1::WatchRequest>) -> Reply<Replies<Encoded>> {
        answer(call, async |caller, query| {
            let scope = wire::scope(&query.path)?;
            let since = query.since.map(Revision);
            let watch = self.engine.watch(caller, scope, since)?;
            Ok(replies(Box::new((watch, self)), async |mut both| {
                let (events, revision) = both.0.next().await?;
                let events = events.iter().map(|shown| both.1.encode(shown)).collect();
                Ok((Encoded { events, revision: revision.0 }, both))
            }))
        })
        .await
    }

    fn encode(&self, shown: &VisibleEvent) -> Bytes {
        let key = (shown.entry.id(), shown.side);
        self.encoded.get(&key).unwrap_or_else(|| {
            let bytes = Bytes::from(shown.to_wire().encode_to_vec());
            self.encoded.insert(key, bytes.clone());
            bytes
        })
    }
}

impl NamedService for Watches {
    const NAME: &'static str = SERVICE_NAME;
}

impl Service<http::Request<Body>> for Watches {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<Self::Response, Infallible>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let watches = self.clone();
        Box::pin(async move {
            if request.uri().path() != "/memhold.v1.WatchService/Watch" {
                return Ok(Status::unimplemented("no such method").into_http());
            }
            let method = tower::service_fn(move |request| watches.clone().watch(request));
            Ok(Grpc::new(SmallBuffers).server_streaming(method, request).await)
        })
    }
}

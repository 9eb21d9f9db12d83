//! `WatchService` streams the changes beneath a path.
//!
//! This service is written out and not generated, so that an event is encoded once however many
//! watchers it goes to, and so that a watch keeps no buffer between its replies.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::stream;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use memhold_core::events::EventId;
use memhold_engine::read::{Side, VisibleEvent};
use memhold_engine::{Engine, Watch};
use memhold_model::Revision;
use memhold_proto::v1;
use memhold_proto::v1::watch_service_server::SERVICE_NAME;
use prost::Message;
use prost::bytes::BufMut;
use quick_cache::sync::Cache;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::{BoxFuture, Bytes, Service, http};
use tonic::metadata::GRPC_CONTENT_TYPE;
use tonic::server::NamedService;

use super::call::{Call, answer_with_stream};
use super::messages::Framed;
use crate::wire::{self, PREFIX_BYTES, ToWire, refusal};

const CACHED_EVENTS: usize = 8192;

/// A reply whose events are already encoded. On the wire it is the same as `v1::WatchResponse`.
#[derive(Message)]
struct Encoded {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    events: Vec<Bytes>,
    #[prost(uint64, tag = "2")]
    revision: u64,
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

    async fn serve(self, request: http::Request<Body>) -> Result<http::Response<Body>, Status> {
        if request.uri().path() != "/memhold.v1.WatchService/Watch" {
            return Err(Status::unimplemented("no such method"));
        }
        let (head, body) = request.into_parts();
        let framed = Framed { bytes: body.collect().await?.to_bytes(), share: None };
        let call = Call::from_http(http::Request::from_parts(head, framed.decode()?));
        let watch = answer_with_stream(call, async |caller, query: v1::WatchRequest| {
            self.engine.watch(caller, wire::scope(&query.path)?, query.since.map(Revision))
        });
        let start = Some(Box::new((watch.await?.into_inner(), self)));
        let frames = stream::unfold(start, async |both| {
            let mut both = both?;
            Some(match both.1.next_reply(&mut both.0).await {
                Ok(reply) => (Ok(Frame::data(reply)), Some(both)),
                Err(status) => {
                    let mut trailers = http::HeaderMap::new();
                    (status.add_header(&mut trailers).map(|()| Frame::trailers(trailers)), None)
                }
            })
        });
        let mut response = http::Response::new(Body::new(StreamBody::new(frames)));
        response.headers_mut().insert(http::header::CONTENT_TYPE, GRPC_CONTENT_TYPE);
        Ok(response)
    }

    async fn next_reply(&self, watch: &mut Watch) -> Result<Bytes, Status> {
        let (events, revision) = watch.next().await.map_err(refusal::status)?;
        let events = events.iter().map(|shown| self.encode(shown)).collect();
        let reply = Encoded { events, revision: revision.0 };
        let size = reply.encoded_len();
        let mut framed = Vec::with_capacity(PREFIX_BYTES + size);
        framed.put_u8(0);
        framed.put_u32(size as u32);
        reply.encode(&mut framed).map_err(|error| Status::internal(error.to_string()))?;
        Ok(framed.into())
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
        Box::pin(async move { Ok(watches.serve(request).await.unwrap_or_else(Status::into_http)) })
    }
}

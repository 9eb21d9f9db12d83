//! `WatchService` streams the changes beneath a path. `shared.rs` has the method that carries many
//! watches on one stream.
//!
//! This service is written out and not generated, so that an event is encoded once however many
//! watchers it goes to (`encoder.rs`), and so that a watch keeps no buffer between its replies.

mod encoder;
mod shared;

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::stream;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use memhold_core::rules::Caller;
use memhold_engine::{Engine, Outlet, Watch};
use memhold_model::Revision;
use memhold_proto::v1;
use memhold_proto::v1::watch_service_server::SERVICE_NAME;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::{BoxFuture, Bytes, Service, http};
use tonic::metadata::GRPC_CONTENT_TYPE;
use tonic::server::NamedService;

use self::encoder::{Encoder, framed};
use self::shared::SharedWatches;
use super::call::{Call, answer_with_stream};
use super::messages::Framed;
use super::meter::{WATCH_STREAM, streamed};
use crate::connection::Arrival;
use crate::wire::{self, refusal};

const WATCH: &str = "/memhold.v1.WatchService/Watch";

#[derive(Clone)]
pub struct Watches {
    engine: Engine,
    encoder: Arc<Encoder>,
}

/// What gives a stream its messages.
trait Source: Send + 'static {
    /// Gives the next message with its prefix, or the status with which the stream ends.
    fn next(&mut self) -> impl Future<Output = Result<Bytes, Status>> + Send;
}

/// A watch that has a stream to itself.
struct LoneWatch(Watch, Arc<Encoder>);

impl Source for LoneWatch {
    async fn next(&mut self) -> Result<Bytes, Status> {
        let (events, revision) = self.0.next().await.map_err(refusal::status)?;
        framed(&self.1.reply(&events, revision))
    }
}

/// Makes a response that asks its source for a message only when the client has room for one.
fn respond(source: impl Source) -> http::Response<Body> {
    let frames = stream::unfold(Some(Box::new(source)), async |source| {
        let mut source = source?;
        Some(match source.next().await {
            Ok(message) => (Ok(Frame::data(message)), Some(source)),
            Err(status) => {
                let mut trailers = http::HeaderMap::new();
                (status.add_header(&mut trailers).map(|()| Frame::trailers(trailers)), None)
            }
        })
    });
    let mut response = http::Response::new(Body::new(StreamBody::new(frames)));
    response.headers_mut().insert(http::header::CONTENT_TYPE, GRPC_CONTENT_TYPE);
    response
}

impl Watches {
    pub fn new(engine: Engine) -> Self {
        Self { engine, encoder: Arc::new(Encoder::new()) }
    }

    fn open(
        &self,
        caller: Caller,
        query: &v1::WatchRequest,
        outlet: Outlet,
    ) -> memhold_core::Result<Watch> {
        self.engine.watch(caller, wire::scope(&query.path)?, query.since.map(Revision), outlet)
    }

    async fn serve(self, request: http::Request<Body>) -> Result<http::Response<Body>, Status> {
        let (head, body) = request.into_parts();
        match head.uri.path() {
            WATCH => {
                let framed = Framed { bytes: body.collect().await?.to_bytes(), share: None };
                let call = Call::from_http(http::Request::from_parts(head, framed.decode()?));
                let open = async |caller, query| self.open(caller, &query, Outlet::unique());
                let watch = answer_with_stream(call, open).await?.into_inner();
                Ok(respond(LoneWatch(watch, self.encoder)))
            }
            WATCH_STREAM => {
                let requests = streamed(&head.extensions)?;
                let payer = head.extensions.get::<Arrival>().map(|arrival| arrival.payer.clone());
                let call = Call::from_http(http::Request::from_parts(head, ()));
                let open = async |caller, ()| Ok(SharedWatches::new(self, caller, requests, payer));
                Ok(respond(answer_with_stream(call, open).await?.into_inner()))
            }
            _ => Err(Status::unimplemented("no such method")),
        }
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

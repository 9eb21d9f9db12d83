//! Charging each call to its agent, from before its request is read until its reply has been sent.
//!
//! `mod.rs` wraps every service in [`Metered`]. A large request is decoded, hashed and scanned on a
//! worker, whichever method it is for, so no service can do that on a thread that serves calls. That
//! covers unpacking it, and translating it if it came as JSON.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures_util::{StreamExt, stream};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use memhold_core::Result;
use memhold_core::rules::Caller;
use memhold_engine::{Account, Engine, Lane, Part, Share};
use memhold_model::limits;
use memhold_proto::v1::Route;
use parking_lot::Mutex;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::{BoxFuture, Bytes, Service, http};
use tonic::server::NamedService;

use super::messages::{Framed, Messages};
use crate::connect::Form;
use crate::wire::{PREFIX_BYTES, framed, refusal, unsent};

/// The methods whose clients send a stream of messages.
const CLIENT_STREAMS: [&str; 2] = ["/memhold.v1.PageService/CommitStream", WATCH_STREAM];
pub const WATCH_STREAM: &str = "/memhold.v1.WatchService/WatchStream";
const ENCODING: &str = "grpc-encoding";

type Streamed = Arc<Mutex<Option<Messages>>>;

/// Takes the messages of a client's stream from among its request's extensions.
pub fn streamed(extensions: &http::Extensions) -> Result<Messages, Status> {
    let messages = extensions.get::<Streamed>().and_then(|it| it.lock().take());
    messages.ok_or_else(|| Status::internal("the stream was not metered"))
}

/// The size of a reply that is yet to be encoded. A method leaves it among the reply's extensions.
#[derive(Clone, Copy)]
pub struct ReplyBytes(pub usize);

#[derive(Clone)]
pub struct Metered<S>(pub S, pub Engine);

impl<S: NamedService> NamedService for Metered<S> {
    const NAME: &'static str = S::NAME;
}

type Request = http::Request<Body>;
type Response = http::Response<Body>;

impl<S> Service<Request> for Metered<S>
where
    S: Service<Request, Response = Response, Error = Infallible> + Clone + Send + 'static,
    S::Future: Send + Unpin + 'static,
{
    type Response = Response;
    type Error = Infallible;
    type Future = BoxFuture<Response, Infallible>;

    /// The services are always ready.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let metered = self.clone();
        Box::pin(async move { Ok(metered.serve(request).await.unwrap_or_else(Status::into_http)) })
    }
}

impl<S> Metered<S>
where
    S: Service<Request, Response = Response, Error = Infallible>,
    S::Future: Send + Unpin + 'static,
{
    async fn serve(mut self, request: Request) -> Result<Response, Status> {
        let (mut head, body) = request.into_parts();
        let caller = head.extensions.get::<Caller>();
        let is_control = memhold_proto::is_control(head.uri.path());
        let account =
            self.1.account(caller, if is_control { Lane::Control } else { Lane::Ordinary });
        let open = account.take(Part::Calls, 1).map_err(refusal::status)?;
        let form = head.extensions.get::<Form>().cloned();
        // A request to open a watch is never large, and is decoded where it is served.
        let is_small = caller.is_none() || head.uri.path() == WATCH_STREAM;
        let most_bytes = if is_small { limits::SMALL_BYTES } else { limits::WIRE_MESSAGE_BYTES };
        let most_bytes = form.as_ref().map_or(most_bytes, |form| form.most_bytes(most_bytes));
        let mut messages = Messages::new(body, account.clone(), most_bytes);
        // The service gets its messages unpacked. It refuses any other encoding.
        if head.headers.get(ENCODING).is_some_and(|it| it == "gzip") {
            head.headers.remove(ENCODING);
        }

        let Ok(reply) = if caller.is_none() && form.is_none() {
            self.0.call(Request::from_parts(head, passed_on(messages))).await
        } else if CLIENT_STREAMS.contains(&head.uri.path()) {
            head.extensions.insert(Streamed::new(Some(messages).into()));
            self.0.call(Request::from_parts(head, Body::empty())).await
        } else {
            let mut first = match form.as_ref().filter(|form| !form.has_envelopes()) {
                Some(form) => messages.whole(form.is_compressed).await?,
                None => {
                    let first = messages.next().await?;
                    while messages.next().await?.is_some() {}
                    drop(messages);
                    first.unwrap_or(Framed { bytes: Bytes::new(), share: None })
                }
            };
            let mut share = first.share.take();
            // Such a change is charged for itself once it is queued.
            let is_queued_at_once =
                share.is_some() && memhold_proto::route(head.uri.path()) == Some(Route::Change);
            let mut reply = self.0.call(Request::from_parts(head, body_of(first, form.clone())));
            let mut early = Poll::Pending;
            if share.is_some() {
                let begun = begin_on_worker(&self.1, account.clone(), reply, share).await;
                (reply, early, share) = begun.map_err(refusal::status)?;
                share.take_if(|_| is_queued_at_once);
            }
            if let Poll::Ready(reply) = early { reply } else { reply.await }
        };
        let reply = match form {
            Some(form) => Box::pin(form.reply(reply, self.1, account.clone())).await?,
            None => reply,
        };
        Ok(charged(reply, account, open))
    }
}

/// Makes a body of one message. The work on it is done when the service reads it, which is on a
/// worker if the message is large.
fn body_of(message: Framed, form: Option<Form>) -> Body {
    let work = stream::iter([(message, form)]).map(|(message, form)| {
        let bytes = message.unpacked()?;
        let translated = form.map(|form| form.translate(&bytes[PREFIX_BYTES..])).transpose()?;
        Ok::<_, Status>(Frame::data(translated.flatten().map_or(bytes, |it| framed(0, &it))))
    });
    Body::new(StreamBody::new(work))
}

/// Gives a service that needs no token its messages one by one.
fn passed_on(messages: Messages) -> Body {
    Body::new(StreamBody::new(stream::try_unfold(messages, async |mut messages| {
        let next = messages.next().await?.map(|it| it.unpacked()).transpose()?;
        Ok::<_, Status>(next.map(|bytes| (Frame::data(bytes), messages)))
    })))
}

/// Runs a future on a worker until it first has to wait. Its message has all come by then, so that
/// covers all the work on it. `share` stays with the future, even if the caller hangs up.
pub async fn begin_on_worker<F>(
    engine: &Engine,
    account: Arc<Account>,
    mut future: F,
    share: Option<Share>,
) -> Result<(F, Poll<F::Output>, Option<Share>)>
where
    F: Future<Output: Send> + Send + Unpin + 'static,
{
    let runtime = tokio::runtime::Handle::current();
    let begin = move || {
        let _entered = runtime.enter();
        let polled = Pin::new(&mut future).poll(&mut Context::from_waker(Waker::noop()));
        (future, polled, share)
    };
    engine.prepare(account, begin).await
}

/// Has a reply count against its agent, and its call count as open, until it has been sent.
fn charged(mut reply: Response, account: Arc<Account>, open: Share) -> Response {
    if http_body::Body::is_end_stream(reply.body()) {
        return reply;
    }
    let size = reply.extensions_mut().remove::<ReplyBytes>();
    // A reply that has been translated knows its own size.
    let length = http_body::Body::size_hint(reply.body()).exact();
    let known = length.map(|it| it as usize).or(size.map(|ReplyBytes(bytes)| bytes));
    let mut unencoded = known.map(|bytes| account.charge(Part::Unsent, bytes));
    if let Some(length) = length {
        reply.headers_mut().insert(http::header::CONTENT_LENGTH, length.into());
    }
    let mut open = Some(open);
    let mut charge = move |bytes: Bytes| {
        // A stream stays open for as long as its body. A single reply outlasts its body.
        let last = if size.is_some() { open.take() } else { None };
        let bytes = unsent::charged(&account, bytes, last);
        drop(unencoded.take());
        bytes
    };
    reply.map(|body| Body::new(body.map_frame(move |frame| frame.map_data(&mut charge))))
}

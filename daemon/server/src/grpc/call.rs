//! What every call goes through: authentication, and the way to the engine and back.
//!
//! [`Gate`] finds the caller before the request's body is read. A service's method then wraps its
//! work in [`answer`], or in [`Api::read`] for a read, which turn a refusal into a gRPC status. A
//! change travels to the engine with its [`Envelope`], by which a retry is recognised.

use std::pin::Pin;
use std::time::Duration;

use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use futures_util::{Stream, stream};
use memhold_core::Result;
use memhold_core::events::RequestId;
use memhold_core::rules::{Caller, Command};
use memhold_core::schedule::Answer;
use memhold_engine::read::View;
use memhold_engine::{Engine, Lane, Pending, SearchIndex};
use memhold_model::{AgentName, Path, Reason, Refusal, Session, Sha256, limits, secret};
use memhold_proto::{ACT_AS_HEADER, SESSION_HEADER, v1};
use percent_encoding::percent_decode;
use prost::Message;
use tonic::metadata::MetadataMap;
use tonic::service::Interceptor;
use tonic::{Request, Response, Status};

use super::Api;
use super::meter::ReplyBytes;
use crate::wire::{self, refusal};

/// A request's message, with the headers and the caller that it came with.
pub type Call<T> = Request<T>;
pub type Reply<T> = std::result::Result<Response<T>, Status>;
pub type Replies<T> = Pin<Box<dyn Stream<Item = std::result::Result<T, Status>> + Send>>;

/// Authenticates a call from its headers.
#[derive(Clone)]
pub struct Gate(pub Engine);

impl Interceptor for Gate {
    fn call(&mut self, mut request: Request<()>) -> std::result::Result<Request<()>, Status> {
        let caller = authenticate(&self.0, request.metadata());
        let caller = caller.inspect_err(|why| self.0.note_refusal(why)).map_err(refusal::status)?;
        request.extensions_mut().insert(caller);
        Ok(request)
    }
}

fn no_token() -> Refusal {
    Refusal::new(Reason::Unauthenticated, "the call has no token")
        .with_hint("send the header `authorization: Bearer TOKEN`")
}

pub(super) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// Returns the hash of a request's bearer token.
pub fn token_shown(headers: &HeaderMap) -> Option<Sha256> {
    bearer(headers).map(Sha256::of)
}

fn authenticate(engine: &Engine, headers: &MetadataMap) -> Result<Caller> {
    let token = token_shown(headers.as_ref()).ok_or_else(no_token)?;
    let header = |name: &str| {
        let decoded =
            headers.get(name).map(|value| percent_decode(value.as_encoded_bytes()).decode_utf8());
        decoded.transpose().map_err(|_| Refusal::invalid(format!("the header {name} is not UTF-8")))
    };
    let act_as = header(ACT_AS_HEADER)?.map(|name| AgentName::parse(&name)).transpose()?;
    let session = Session::parse(&header(SESSION_HEADER)?.unwrap_or_default())?;
    engine.authenticate(token, act_as, session)
}

/// Runs a handler for the call's caller, and puts its refusal on the wire.
pub async fn answer<Q, A, F>(call: Call<Q>, handler: impl FnOnce(Caller, Q) -> F) -> Reply<A>
where
    A: Message,
    F: Future<Output = Result<A>>,
{
    let mut reply = answer_with_stream(call, handler).await?;
    let bytes = ReplyBytes(reply.get_ref().encoded_len());
    reply.extensions_mut().insert(bytes);
    Ok(reply)
}

/// Does as [`answer`], for a method that answers with a stream.
pub async fn answer_with_stream<Q, S, F>(
    call: Call<Q>,
    handler: impl FnOnce(Caller, Q) -> F,
) -> Reply<S>
where
    F: Future<Output = Result<S>>,
{
    let (_, mut extensions, message) = call.into_parts();
    let caller = extensions.remove::<Caller>().ok_or_else(|| refusal::status(no_token()))?;
    handler(caller, message).await.map(Response::new).map_err(refusal::status)
}

/// Turns the refusal of a request that cannot be read into a command. Unless the request is
/// malformed, it still goes to the core, which logs the refusal or gives a retry its first outcome.
pub fn logged(action: &'static str, why: Refusal) -> Result<Command> {
    match why.reason {
        Reason::Invalid | Reason::TooLarge => Err(why),
        _ => Ok(Command::Refuse(action, why)),
    }
}

/// Makes a stream that asks `source` for a reply only when the client has room for one. The stream
/// ends after its first refusal.
pub fn replies<S, A, F>(source: S, next: impl Fn(S) -> F + Copy + Send + 'static) -> Replies<A>
where
    S: Send + 'static,
    A: 'static,
    F: Future<Output = Result<(A, S)>> + Send,
{
    Box::pin(stream::unfold(Some(source), move |source| async move {
        Some(match next(source?).await {
            Ok((reply, source)) => (Ok(reply), Some(source)),
            Err(why) => (Err(refusal::status(why)), None),
        })
    }))
}

/// The parts of a mutating request that say how to deliver it.
pub struct Envelope {
    pub id: Option<RequestId>,
    pub age: Duration,
    pub wait: Duration,
    /// The stream that the request came on, if any.
    pub stream: Option<u64>,
    pub bytes: usize,
}

impl Envelope {
    /// Identifies a request by `method` and `body`. Their hash is stored in the log, so neither may
    /// change between releases. `body` must be without its request id and its wait, which differ
    /// between tries.
    pub fn new(id: Option<v1::RequestId>, method: &str, body: &impl Message) -> Result<Self> {
        Self::of_parts(id, &[method.as_bytes(), &[0], &body.encode_to_vec()], 0)
    }

    /// Identifies a request by the hash of `parts`. `more_bytes` is the size of what the request
    /// holds beside them, which counts against the caller's budget too.
    pub fn of_parts(id: Option<v1::RequestId>, parts: &[&[u8]], more_bytes: usize) -> Result<Self> {
        let v1::RequestId { id, age } = id.unwrap_or_default();
        limits::check("the request id", id.len(), limits::REQUEST_ID_BYTES, "bytes")?;
        secret::check("the request id", &id)?;
        let age = wire::read_duration("the request's age", age)?.unwrap_or_default();
        if id.is_empty() && !age.is_zero() {
            return Err(Refusal::invalid("a retry needs the request id of its first try"));
        }
        let id = (!id.is_empty()).then(|| {
            let hash = Sha256::of_parts(parts);
            RequestId { id, body: std::array::from_fn(|at| hash.0[at]) }
        });
        let bytes = more_bytes + parts.iter().map(|part| part.len()).sum::<usize>();
        Ok(Self { id, age, wait: Duration::ZERO, stream: None, bytes })
    }

    pub fn waiting(self, wait: Option<prost_types::Duration>) -> Result<Self> {
        match wire::read_duration("the wait", wait)?.unwrap_or_default() {
            wait if wait <= limits::WAIT_MAX => Ok(Self { wait, ..self }),
            _ => Err(Refusal::invalid("a wait is at most 24 hours")),
        }
    }
}

impl Api {
    pub fn submit(&self, caller: Caller, envelope: Envelope, command: Command) -> Result<Pending> {
        let Envelope { id, age, wait, stream, bytes } = envelope;
        let request = memhold_core::rules::Request { caller, command, id, age, wait };
        match stream {
            Some(stream) => self.engine.submit_on(stream, request, bytes),
            None => self.engine.submit(request, bytes),
        }
    }

    pub async fn run(&self, caller: Caller, envelope: Envelope, command: Command) -> Answer {
        self.submit(caller, envelope, command)?.await
    }

    /// Answers a read that needs the search index. `needs` says in which folder, and how long the
    /// read may wait for it.
    pub async fn read_indexed<Q: Send + 'static, A: Message + 'static>(
        &self,
        call: Call<Q>,
        needs: impl FnOnce(&Q) -> Result<(Path, Option<Duration>)> + Send,
        read: impl FnOnce(&View, &SearchIndex, Q) -> Result<A> + Send + 'static,
    ) -> Reply<A> {
        answer(call, async |caller, query| {
            let (folder, within) = needs(&query)?;
            let index = self.engine.index(&caller, folder, within).await?;
            let read = |view: &View, index: &SearchIndex| read(view, index, query);
            self.within_budget(
                &caller,
                Lane::Ordinary,
                self.engine.read_indexed(&caller, index, read).await?,
            )
        })
        .await
    }

    /// Answers a read that may take long.
    pub async fn read<Q: Send + 'static, A: Message + 'static>(
        &self,
        call: Call<Q>,
        read: impl FnOnce(&View, Q) -> Result<A> + Send + 'static,
    ) -> Reply<A> {
        self.read_in(Lane::Ordinary, call, read).await
    }

    pub async fn read_in<Q: Send + 'static, A: Message + 'static>(
        &self,
        lane: Lane,
        call: Call<Q>,
        read: impl FnOnce(&View, Q) -> Result<A> + Send + 'static,
    ) -> Reply<A> {
        answer(call, async |caller, query| {
            let reply = self.engine.read_in(lane, &caller, |view| read(view, query)).await?;
            self.within_budget(&caller, lane, reply)
        })
        .await
    }

    /// Refuses a read's reply if there is no room left for it.
    pub fn within_budget<A: Message>(&self, caller: &Caller, lane: Lane, reply: A) -> Result<A> {
        self.engine.account(Some(caller), lane).check_reply(|| reply.encoded_len())?;
        Ok(reply)
    }
}

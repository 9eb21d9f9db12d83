//! The rules for trying again, which every call goes through. All tries of a write carry one
//! request id, and "not applied" is never reported while an earlier try may have been applied.
//!
//! Every wait here is bounded: a try by its timeout and the connection's pings, the tries together
//! by `retry_for`, and all of it by the client's deadline if it has one.

use std::error::Error;
use std::time::{Duration, Instant, SystemTime};

use memhold_model::{Reason, Refusal, limits};
use memhold_proto::{ERROR_DOMAIN, v1};
use tonic::{Code, Status, Streaming};
use tonic_types::StatusExt;

use crate::casualties::{self, Casualties};
use crate::connection::Service;
use crate::{Client, Result, wire};

/// How long one try may take, on top of any wait that the call asks for.
pub(crate) const TRY_TIMEOUT: Duration = Duration::from_secs(60);
/// Longer than it takes the connection's pings to give up a silent daemon.
const SERVED_AFTER: Duration = Duration::from_secs(20);
/// A stream that misses this many progress marks is taken for dead.
const SILENT_MARKS: u32 = 4;
/// No retry starts this close to the deadline.
const LAST_MOMENT: Duration = Duration::from_millis(100);
const LATE: &str = "the daemon did not answer in time";

/// Pauses that grow, with jitter so that a fleet does not return in step.
pub(crate) struct Backoff(Duration);

impl Backoff {
    /// The longest pause is short, because a lease may have only a second to be renewed in after a
    /// restart.
    const LONGEST: Duration = Duration::from_millis(250);

    pub fn new() -> Self {
        Self(Duration::from_millis(4))
    }

    pub fn next_pause(&mut self) -> Duration {
        let pause = self.0.mul_f64(0.5 + fastrand::f64() / 2.0);
        self.0 = (self.0 * 2).min(Self::LONGEST);
        pause
    }
}

/// The start of a try, on both clocks: the monotonic one stands still while a laptop sleeps.
#[derive(Clone, Copy)]
struct Sent(Instant, SystemTime);

impl Sent {
    /// The age is never zero, since the daemon would take that for a first try.
    fn age(self) -> Duration {
        self.0.elapsed().max(self.1.elapsed().unwrap_or_default()).max(Duration::from_micros(1))
    }
}

fn causes(status: &Status) -> impl Iterator<Item = &(dyn Error + 'static)> {
    std::iter::successors(status.source(), |cause| (*cause).source())
}

/// Reads the refusal in a failed try. Unless the try is known not to have been applied, its outcome
/// is unknown.
pub(crate) fn refusal(status: &Status) -> Refusal {
    if let Some(info) = status.get_details_error_info().filter(|info| info.domain == ERROR_DOMAIN) {
        return Refusal::from_metadata(&info.reason, status.message(), info.metadata);
    }
    let cause =
        causes(status).last().map_or_else(|| status.message().to_owned(), ToString::to_string);
    if causes(status).any(|cause| cause.is::<tonic::ConnectError>()) {
        Refusal::new(Reason::Unavailable, format!("cannot reach the daemon: {cause}"))
    } else if status.code() == Code::Unimplemented {
        Refusal::new(Reason::Other, "the server does not know this call")
            .with_hint("check that the address is a memhold daemon's, and that it is not too old")
    } else if status.code() == Code::OutOfRange {
        Refusal::new(Reason::TooLarge, cause)
    } else {
        Refusal::new(Reason::OutcomeUnknown, format!("the call was cut off: {cause}"))
    }
}

/// How one try failed.
#[derive(Clone)]
pub(crate) struct Failed {
    pub why: Refusal,
    /// The connection itself died with the request on it, as it does when its daemon dies.
    pub lost_connection: bool,
}

impl From<Refusal> for Failed {
    fn from(why: Refusal) -> Self {
        Self { why, lost_connection: false }
    }
}

impl From<Status> for Failed {
    fn from(status: Status) -> Self {
        let why = refusal(&status);
        // A status that the daemon sent has no cause. A daemon that ends a stream or says goodbye
        // is alive too, as a follower is when its leader dies in the middle of a reply.
        let mut errors = causes(&status).filter_map(|cause| cause.downcast_ref::<h2::Error>());
        let is_alive =
            status.source().is_none() || errors.any(|it| it.is_reset() || it.is_go_away());
        Self { lost_connection: why.reason == Reason::OutcomeUnknown && !is_alive, why }
    }
}

/// A stream of replies, which gives `None` if it ends without an error.
pub(crate) trait Replies: Sized {
    type Reply;

    fn next(&mut self) -> impl Future<Output = Result<Option<Self::Reply>, Failed>> + Send;

    /// Waits for the first reply, which shows that the daemon has taken the request.
    async fn with_first(mut self) -> Result<(Self, Self::Reply), Failed> {
        let reply = self.next().await?.ok_or(Status::unavailable("the stream ended"))?;
        Ok((self, reply))
    }
}

impl<R> Replies for Streaming<R> {
    type Reply = R;

    async fn next(&mut self) -> Result<Option<R>, Failed> {
        Ok(self.message().await?)
    }
}

impl Client {
    /// Makes a call that is safe to repeat.
    pub(crate) async fn read<T, F>(&self, call: impl Fn(Service) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Failed>>,
    {
        self.read_within(TRY_TIMEOUT, call).await
    }

    pub(crate) async fn read_within<T, F>(
        &self,
        timeout: Duration,
        call: impl Fn(Service) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T, Failed>>,
    {
        self.keep_trying(timeout, |service, _| call(service)).await.map_err(|(why, _)| {
            match why.reason {
                Reason::OutcomeUnknown if why.hint == casualties::HINT => {
                    Refusal::new(Reason::Unavailable, &why.message).with_hint(casualties::HINT)
                }
                Reason::OutcomeUnknown => Refusal::new(Reason::Unavailable, &why.message),
                _ => why,
            }
        })
    }

    /// Makes a call that changes something. Every try carries the same request id.
    pub(crate) async fn write<T, F>(
        &self,
        id: Option<&str>,
        wait: Duration,
        call: impl Fn(Service, Option<v1::RequestId>) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T, Failed>>,
    {
        let id = id.filter(|id| !id.is_empty());
        let relayed_age = self.relayed_age.filter(|_| id.is_some());
        let id = id.map_or_else(|| self.connection.new_request_id(), str::to_owned);
        let outcome = self.keep_trying(TRY_TIMEOUT.saturating_add(wait), |service, age| {
            let age = age.max(relayed_age).and_then(wire::duration);
            call(service, Some(v1::RequestId { id: id.clone(), age }))
        });
        outcome.await.map_err(|(why, in_doubt)| {
            // The daemon gives these reasons before it has looked for the request's id, so they say
            // nothing of an earlier try.
            use Reason::*;
            let is_about_this_try = matches!(
                why.reason,
                Unavailable | Busy | Unauthenticated | StoreFull | Damaged | Other | OutcomeUnknown
            );
            if !(in_doubt && is_about_this_try) {
                return why;
            }
            let message = format!("request {id} may or may not have been applied: {}", why.message);
            let unknown = Refusal::new(OutcomeUnknown, message);
            if why.reason == OutcomeUnknown { unknown.with_hint(&why.hint) } else { unknown }
        })
    }

    /// Cuts a wait short, so that it ends by the client's deadline.
    pub(crate) fn within_deadline(&self, wait: Duration) -> Duration {
        self.deadline.map_or(wait, |at| wait.min(at.saturating_duration_since(Instant::now())))
    }

    fn is_out_of_time(&self) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= Instant::now())
    }

    /// Tries until there is a final answer or the time is up. `call` is given the age of the
    /// first try whose outcome is unknown, and an error says whether there was one.
    async fn keep_trying<T, F>(
        &self,
        timeout: Duration,
        call: impl Fn(Service, Option<Duration>) -> F,
    ) -> Result<T, (Refusal, bool)>
    where
        F: Future<Output = Result<T, Failed>>,
    {
        let mut in_doubt = None::<Sent>;
        let mut failing_since = None;
        let mut casualties = Casualties::default();
        let mut backoff = Backoff::new();
        loop {
            let began = Instant::now();
            let connected = match self.connection.current() {
                Some(transport) => Ok(Ok(transport)),
                // The future is boxed, since it is large and every call would otherwise carry it.
                None => {
                    let connecting = Box::pin(self.connection.connect());
                    tokio::time::timeout(self.within_deadline(TRY_TIMEOUT), connecting).await
                }
            };
            let why = match connected {
                Ok(Ok(transport)) if !self.is_out_of_time() => {
                    casualties.check(&self.connection).map_err(|why| (why, true))?;
                    let sent = Sent(Instant::now(), SystemTime::now());
                    let service =
                        Service { transport: transport.clone(), identity: self.identity.clone() };
                    let attempt = call(service, in_doubt.map(Sent::age));
                    let answer = tokio::time::timeout(self.within_deadline(timeout), attempt).await;
                    let is_late = answer.is_err();
                    let Failed { why, lost_connection } = match answer {
                        Ok(Ok(reply)) => return Ok(reply),
                        Ok(Err(failed)) => failed,
                        Err(_) => Refusal::new(Reason::OutcomeUnknown, LATE).into(),
                    };
                    if matches!(why.reason, Reason::OutcomeUnknown | Reason::Unavailable) {
                        self.connection.discard(&transport);
                    }
                    // A call that waited its turn for long was being served, so this is a new outage.
                    if (SERVED_AFTER..timeout).contains(&sent.0.elapsed()) && timeout > TRY_TIMEOUT
                    {
                        (failing_since, casualties) = (None, Casualties::default());
                    }
                    if why.reason == Reason::OutcomeUnknown {
                        in_doubt.get_or_insert(sent);
                    }
                    if why.reason == Reason::OutcomeUnknown && !is_late && transport.has_others {
                        casualties.note_cut_off(sent.0, lost_connection.then_some(&transport.url));
                        casualties.check(&self.connection).map_err(|why| (why, true))?;
                    }
                    why
                }
                Ok(Err(why)) => {
                    // The daemon was already away while the client waited to connect.
                    failing_since.get_or_insert(began);
                    why
                }
                _ => Refusal::new(Reason::Unavailable, LATE),
            };
            let may_pass =
                matches!(why.reason, Reason::OutcomeUnknown | Reason::Unavailable | Reason::Busy);
            if !may_pass
                || failing_since.get_or_insert_with(Instant::now).elapsed() >= self.retry_for
            {
                return Err((why, in_doubt.is_some()));
            }
            // A try at the last moment would only be cut short, and turn a plain refusal into doubt.
            let pause = backoff.next_pause();
            if self.within_deadline(pause + LAST_MOMENT) < pause + LAST_MOMENT {
                return Err((why, in_doubt.is_some()));
            }
            tokio::time::sleep(pause).await;
        }
    }

    /// The next reply of a stream that sends progress marks, which `open` opens again if need be.
    /// Dropping the future loses no reply.
    pub(crate) async fn next_reply<S: Replies, F>(
        &self,
        stream: &mut Option<S>,
        open: impl Fn(Service) -> F,
    ) -> Result<S::Reply>
    where
        F: Future<Output = Result<(S, S::Reply), Failed>>,
    {
        let silence = limits::PROGRESS_INTERVAL * SILENT_MARKS;
        // However the stream ends, opening it again gives the daemon's final word.
        if let Some(stream) = stream
            && !self.is_out_of_time()
            && let Ok(Ok(Some(reply))) =
                tokio::time::timeout(self.within_deadline(silence), stream.next()).await
        {
            return Ok(reply);
        }
        *stream = None;
        // The future is boxed, since it is large and every reply would otherwise carry it.
        let (opened, reply) = Box::pin(self.read_within(silence, open)).await?;
        *stream = Some(opened);
        Ok(reply)
    }
}

/// One unary call with its retries: `call!(client, read SomeServiceClient::method(request))`. With
/// `write`, the request's `request_id` is filled in.
macro_rules! call {
    ($client:expr, read $stub:ident::$method:ident($request:expr)) => {{
        let request = &$request;
        $client.read(|service| async move {
            Ok($stub::new(service.channel()).$method(request.clone()).await?.into_inner())
        }).await
    }};
    ($client:expr, write $stub:ident::$method:ident($request:expr)) => {
        call!($client, write $stub::$method($request), None, std::time::Duration::ZERO)
    };
    ($client:expr, write $stub:ident::$method:ident($request:expr), $id:expr, $wait:expr) => {{
        let request = &$request;
        $client.write($id, $wait, |service, id| async move {
            let mut request = request.clone();
            request.request_id = id;
            Ok($stub::new(service.channel()).$method(request).await?.into_inner())
        }).await
    }};
}

pub(crate) use call;

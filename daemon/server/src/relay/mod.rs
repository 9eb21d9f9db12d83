//! On PostgreSQL, where each request is answered. A read is answered here, once this daemon has all
//! that was acknowledged. Anything else goes to the leader as it came, with the caller's own token, so
//! daemons need no trust in each other.

mod onward;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use memhold_core::Result;
use memhold_engine::{Engine, Route, not_leading};
use memhold_model::{Reason, Refusal};
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep};
use tokio_rustls::TlsConnector;

pub use self::onward::Onward;
use crate::grpc::{self, refusal};
use crate::port::Arrival;

/// On a forwarded request: the daemon that it is meant for. It is not forwarded again.
const MEANT_FOR: &str = "memhold-leader";
const RETRY_INTERVAL: Duration = Duration::from_millis(50);

enum Place {
    /// It says something of this daemon only.
    Here,
    Read,
    /// A read that needs the others' receipts.
    Trace,
    /// The engine makes sure of the lead by itself, at no cost of a round trip before.
    Change,
    Leader,
}

/// What is not listed goes to the leader, which is always right. It alone knows the leases' time
/// left and their queues, and who is signed in to the console.
fn place(path: &str) -> Place {
    let Some((_, method)) = path.strip_prefix("/memhold.v1.").and_then(|it| it.split_once('/'))
    else {
        let is_own =
            path.starts_with("/grpc.") || ["/healthz", "/readyz", "/metrics"].contains(&path);
        return if is_own { Place::Here } else { Place::Leader };
    };
    match method {
        "GetPage" | "ListPages" | "ListHistory" | "Blame" | "Watch" | "Search" | "Grep"
        | "GetBrief" | "ListPromotions" | "ListUsage" | "ListLinks" | "ListOrphans"
        | "ListRows" | "GetFolder" | "GetOwner" | "ListOwners" | "ListEvents" | "FollowEvents"
        | "ListProposals" | "GetProposal" | "ListDecisions" | "GetSource" | "ListSources"
        | "ListTurns" | "SearchSources" | "PreviewUndo" | "ListWork" | "CountWork"
        | "GetStatus" | "Backup" => Place::Read,
        "Trace" => Place::Trace,
        "Commit" | "CommitStream" | "AcquireLease" | "RenewLease" | "ReleaseLease" => Place::Change,
        _ => Place::Leader,
    }
}

pub struct Relay {
    engine: Engine,
    /// Without a file of authorities, it is made when a leader first has an `https://` address.
    tls: OnceCell<TlsConnector>,
}

impl Relay {
    pub fn new(engine: Engine, tls: Option<TlsConnector>) -> Arc<Self> {
        Arc::new(Self { engine, tls: OnceCell::new_with(tls) })
    }

    async fn answer(&self, request: Request, next: Next) -> Result<Response> {
        let (engine, place) = (&self.engine, place(request.uri().path()));
        match place {
            Place::Here => {}
            Place::Read => engine.barrier().await?,
            Place::Trace => engine.hear_from_all().await.and(engine.barrier().await)?,
            Place::Change | Place::Leader => return self.at_leader(place, request, next).await,
        }
        Ok(next.run(request).await)
    }

    async fn at_leader(&self, place: Place, mut request: Request, next: Next) -> Result<Response> {
        let (engine, deadline) = (&self.engine, self.engine.failover_deadline());
        let meant_for = request.headers().get(MEANT_FOR);
        if meant_for.zip(engine.postgres()).is_some_and(|(id, log)| *id != log.id().to_string()) {
            return Err(Refusal::new(
                Reason::Unavailable,
                "another daemon is at the leader's address",
            )
            .with_hint("try again; if it lasts, give each daemon an --advertise of its own"));
        }
        let may_forward = meant_for.is_none();
        loop {
            let why = match engine.route(deadline).await? {
                Route::Here if matches!(place, Place::Change) => {
                    let response = next.run(request).await;
                    // The token may be newer than a deposed leader knows.
                    if response.headers().get("grpc-status").is_some_and(|code| code == "16") {
                        engine.confirm_lead().await?;
                    }
                    return Ok(response);
                }
                Route::Here => match engine.barrier().await.map(|()| engine.leads())? {
                    true => return Ok(next.run(request).await),
                    false => not_leading(),
                },
                Route::There(leader) if may_forward => {
                    let arrival = request.extensions().get::<Arrival>().cloned();
                    let Arrival { is_secure, onward } = arrival.ok_or_else(not_leading)?;
                    match self.forward(&onward, &leader, request, is_secure).await {
                        Ok(response) => return Ok(response),
                        Err((why, None)) => return Err(why),
                        Err((why, Some(unsent))) => {
                            request = *unsent;
                            why
                        }
                    }
                }
                Route::There(_) => return Err(not_leading()),
            };
            if Instant::now() >= deadline {
                return Err(why);
            }
            engine.check_in_touch()?;
            sleep(RETRY_INTERVAL).await;
        }
    }
}

pub async fn direct(State(relay): State<Arc<Relay>>, request: Request, next: Next) -> Response {
    let is_call = grpc::is_call(request.headers());
    relay.answer(request, next).await.unwrap_or_else(|why| {
        relay.engine.note_refusal(&why);
        match is_call {
            true => refusal::status(why).into_http(),
            false => {
                let said = format!("Not now: {}.\nWhat to do: {}.\n", why.message, why.hint);
                (StatusCode::SERVICE_UNAVAILABLE, said).into_response()
            }
        }
    })
}

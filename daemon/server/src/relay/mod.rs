//! Decides which daemon of a cluster answers each request. `port.rs` puts [`direct`] in front of
//! every route.
//!
//! A read is answered here, once this daemon has all that was acknowledged. Anything else goes to
//! the leader as it came, with the caller's own token, so daemons need no trust in each other. Each
//! call's `route` option in the protocol says which kind it is.

mod forward;
mod reach;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use memhold_core::Result;
use memhold_engine::{Engine, LeaderIs, not_leading};
use memhold_model::{Reason, Refusal};
use memhold_proto::v1::Route;
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep};
use tokio_rustls::TlsConnector;

use crate::connection::Arrival;
use crate::grpc;
use crate::wire::refusal;

/// The header that names the daemon that a forwarded request is meant for. A request that has it is
/// not forwarded again.
const MEANT_FOR: &str = "memhold-leader";
const RETRY_INTERVAL: Duration = Duration::from_millis(50);

/// Returns whether a request is about this daemon alone, as health, reflection and the probes are.
fn is_own(path: &str) -> bool {
    path.starts_with("/grpc.") || ["/healthz", "/readyz", "/metrics"].contains(&path)
}

pub struct Relay {
    engine: Engine,
    /// The TLS set-up for reaching the leader. Without a file of authorities, it is made when a
    /// leader first has an `https://` address.
    tls: OnceCell<TlsConnector>,
}

impl Relay {
    pub fn new(engine: Engine, tls: Option<TlsConnector>) -> Arc<Self> {
        Arc::new(Self { engine, tls: OnceCell::new_with(tls) })
    }

    /// Passes the cluster's barrier in the turn of the agent that pays for the request.
    fn barrier(&self, request: &Request) -> impl Future<Output = Result<()>> + use<'_> {
        let payer = request.extensions().get::<Arrival>().map(|arrival| arrival.payer.clone());
        self.engine.membership().barrier_after(async { payer?.place_at_barrier().await })
    }

    async fn answer(&self, request: Request, next: Next) -> Result<Response> {
        let membership = self.engine.membership();
        let meant_for = request.headers().get(MEANT_FOR);
        if meant_for.zip(membership.identity()).is_some_and(|(id, me)| *id != me.id.to_string()) {
            let why = "another daemon is at the leader's address";
            let hint = "try again; if it lasts, give each daemon an --advertise of its own";
            return Err(Refusal::new(Reason::Unavailable, why).with_hint(hint));
        }
        let path = request.uri().path();
        match memhold_proto::route(path).unwrap_or_default() {
            _ if is_own(path) => {}
            Route::Read => self.barrier(&request).await?,
            Route::ReadReceipts => {
                membership.hear_from_all().await.and(self.barrier(&request).await)?
            }
            // Only the leader knows the leases' time left, their queues, and who is signed in to
            // the console.
            route @ (Route::Change | Route::Unspecified) => {
                return self.at_leader(route, request, next).await;
            }
        }
        Ok(next.run(request).await)
    }

    async fn at_leader(&self, route: Route, mut request: Request, next: Next) -> Result<Response> {
        let membership = self.engine.membership();
        let deadline = membership.failover_deadline();
        let may_forward = !request.headers().contains_key(MEANT_FOR);
        loop {
            let why = match membership.find_leader(deadline).await? {
                LeaderIs::Here if route == Route::Change => {
                    let response = next.run(request).await;
                    // Status 16 is UNAUTHENTICATED. The token may be newer than a deposed leader
                    // knows, so the refusal stands only if this daemon still leads.
                    if response.headers().get("grpc-status").is_some_and(|code| code == "16") {
                        membership.confirm_lead().await?;
                    }
                    return Ok(response);
                }
                LeaderIs::Here => {
                    match self.barrier(&request).await.map(|()| membership.leads())? {
                        true => return Ok(next.run(request).await),
                        false => not_leading(),
                    }
                }
                LeaderIs::There(leader) if may_forward => {
                    // The caller may know of a daemon that does reach it.
                    let reached = membership.check_reaches_leader();
                    reached.map_err(|why| why.with_hint(forward::UNREACHABLE_HINT))?;
                    let arrival = request.extensions().get::<Arrival>().cloned();
                    let Arrival { is_secure, to_leader, .. } = arrival.ok_or_else(not_leading)?;
                    match self.forward(&to_leader, &leader, request, is_secure).await {
                        Ok(response) => return Ok(response),
                        Err((why, None)) => return Err(why),
                        Err((why, Some(unsent))) => {
                            request = *unsent;
                            why
                        }
                    }
                }
                LeaderIs::There(_) => return Err(not_leading()),
            };
            if Instant::now() >= deadline {
                return Err(why);
            }
            membership.check_in_touch()?;
            sleep(RETRY_INTERVAL).await;
        }
    }
}

pub async fn direct(State(relay): State<Arc<Relay>>, request: Request, next: Next) -> Response {
    let is_call = grpc::wants_status(&request);
    relay.answer(request, next).await.unwrap_or_else(|why| {
        relay.engine.note_refusal(&why);
        if is_call {
            return refusal::status(why).into_http();
        }
        let said = format!("Not now: {}.\nWhat to do: {}.\n", why.message, why.hint);
        (StatusCode::SERVICE_UNAVAILABLE, said).into_response()
    })
}

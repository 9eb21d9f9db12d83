//! Forwards a request to the leader, for `mod.rs`.
//!
//! Each connection to a follower gets one of its own to the leader, so that the limits and the flow
//! control of a connection stay those of one client.

use std::error::Error;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::http::uri::{Authority, Scheme};
use axum::http::{HeaderValue, Uri, Version, header};
use axum::response::Response;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper::rt::Executor;
use hyper::rt::bounds::Http2ClientConnExec;
use hyper_util::rt::{TokioIo, TokioTimer};
use memhold_model::{Reason, Refusal, limits};
use memhold_proto::{Socket, tls};
use memhold_store::Leader;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::timeout;

use super::{MEANT_FOR, Relay};
use crate::connection::ToLeader;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
pub(super) const UNREACHABLE_HINT: &str = "try again; if it lasts, check the network, that daemon's --advertise and this one's --peer-ca-file";

pub(super) type Failure = Box<dyn Error + Send + Sync>;

/// Addresses a request to the leader in the form that HTTP/2 needs. It keeps the host name that the
/// browser used, because the console checks that name.
fn address(request: &mut Request, leader: &Leader, is_secure: bool) -> Result<(), Failure> {
    let mut parts = request.uri().clone().into_parts();
    if let Some(host) = request.headers_mut().remove(header::HOST) {
        parts.authority.get_or_insert(Authority::try_from(host.as_bytes())?);
    }
    parts.scheme.get_or_insert(Scheme::HTTP);
    (*request.uri_mut(), *request.version_mut()) = (Uri::from_parts(parts)?, Version::HTTP_2);
    let headers = request.headers_mut();
    let scheme = if is_secure { "https" } else { "http" };
    headers.entry("x-forwarded-proto").or_insert(HeaderValue::from_static(scheme));
    headers.insert(MEANT_FOR, leader.id.to_string().try_into()?);
    Ok(())
}

impl Relay {
    /// Sends a request to the leader. An error gives the request back if none of it was sent.
    pub(super) async fn forward(
        &self,
        to_leader: &ToLeader,
        leader: &Leader,
        mut request: Request,
        is_secure: bool,
    ) -> Result<Response, (Refusal, Option<Box<Request>>)> {
        let unreachable = |why: &dyn Error| {
            let message = format!("cannot reach the leader at {}: {why}", leader.address);
            Refusal::new(Reason::Unavailable, message).with_hint(UNREACHABLE_HINT)
        };
        let sender = timeout(CONNECT_TIMEOUT, self.sender(to_leader, leader)).await;
        let mut sender = match sender.unwrap_or_else(|late| Err(late.into())) {
            Ok(sender) => sender,
            Err(why) => return Err((unreachable(&*why), Some(Box::new(request)))),
        };
        if address(&mut request, leader, is_secure).is_err() {
            return Err((Refusal::invalid("the request names no valid host"), None));
        }
        match sender.try_send_request(request).await {
            Ok(response) => Ok(response.map(Body::new)),
            Err(mut failed) => Err(match failed.take_message() {
                Some(unsent) => (unreachable(failed.error()), Some(Box::new(unsent))),
                None => (Refusal::new(Reason::OutcomeUnknown, "the leader did not answer"), None),
            }),
        }
    }

    async fn sender(
        &self,
        to_leader: &ToLeader,
        leader: &Leader,
    ) -> Result<SendRequest<Body>, Failure> {
        let mut open = to_leader.lock().await;
        if let Some((_, sender)) = open.as_ref().filter(|(to, it)| to == leader && !it.is_closed())
        {
            return Ok(sender.clone());
        }
        let tasks =
            WhileLeading { leader: leader.clone(), leaders: self.engine.membership().leader() };
        let sender = self.connect(&leader.address, tasks).await?;
        Ok(open.insert((leader.clone(), sender)).1.clone())
    }

    /// Opens a connection to another daemon, whose tasks `tasks` runs.
    pub(super) async fn connect(
        &self,
        address: &str,
        tasks: impl Http2ClientConnExec<Body, TokioIo<Box<dyn Stream>>> + Unpin + Send + 'static,
    ) -> Result<SendRequest<Body>, Failure> {
        let url: Uri = address.parse()?;
        let (host, port) = (url.host().unwrap_or_default(), url.port_u16().unwrap_or(443));
        let socket = Socket::new(TcpStream::connect(format!("{host}:{port}")).await?)?;
        let stream: Box<dyn Stream> = if url.scheme() == Some(&Scheme::HTTPS) {
            let connector = self.tls.get_or_try_init(async || tls::connector(None)).await?;
            // The advice is written for a client, whose flag has another name.
            let for_daemon = |why: std::io::Error| {
                why.to_string().replace("--ca-file or MEMHOLD_CA_FILE", "--peer-ca-file")
            };
            Box::new(tls::secure(connector, host, socket).await.map_err(for_daemon)?)
        } else {
            Box::new(socket)
        };
        let me = self.engine.membership().identity().ok_or("the log is not shared")?;
        let (sender, connection) = Builder::new(tasks)
            .timer(TokioTimer::new())
            .keep_alive_interval(me.timeout / 2)
            .keep_alive_timeout(me.timeout)
            .initial_connection_window_size(limits::CONNECTION_WINDOW_BYTES)
            .handshake(TokioIo::new(stream))
            .await?;
        tokio::spawn(connection);
        Ok(sender)
    }
}

/// A connection with or without TLS.
pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Runs a connection's tasks, and ends them when the lead passes on, so that no call waits for a
/// leader that is paused.
#[derive(Clone)]
struct WhileLeading {
    leader: Leader,
    leaders: watch::Receiver<Option<Leader>>,
}

impl<F: Future<Output = ()> + Send + 'static> Executor<F> for WhileLeading {
    fn execute(&self, task: F) {
        let Self { leader, mut leaders } = self.clone();
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = task => {}
                _ = leaders.wait_for(|now| now.as_ref() != Some(&leader)) => {}
            }
        });
    }
}

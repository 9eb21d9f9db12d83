//! Bounds what calls hold before and after their handlers run: how many are open, and the large
//! messages that are still arriving.
//!
//! `mod.rs` wraps every service in [`Metered`]. A message's length is checked before any room is
//! made for it.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use http_body_util::BodyExt;
use memhold_core::rules::Caller;
use memhold_engine::{Budget, Engine, Share};
use memhold_model::{AgentName, Refusal, limits};
use tonic::body::Body;
use tonic::codegen::{Bytes, Service, http};
use tonic::server::NamedService;

use crate::wire::refusal;

/// Smaller messages are covered by the limit on calls.
const SMALL_MESSAGE_BYTES: usize = 16 << 10;
/// A flag and a length come before each gRPC message.
const PREFIX_BYTES: usize = 5;

pub struct Budgets {
    engine: Engine,
    calls: Budget,
    arriving: Budget,
    /// The size of the largest message that is accepted.
    message_bytes: usize,
}

impl Budgets {
    pub fn for_agents(engine: Engine) -> Arc<Self> {
        use limits::{ARRIVING_BYTES, ARRIVING_BYTES_PER_AGENT, CALLS, CALLS_PER_AGENT};
        let calls = Budget::new("calls and streams open", CALLS_PER_AGENT, CALLS);
        let arriving =
            Budget::new("large requests arriving", ARRIVING_BYTES_PER_AGENT, ARRIVING_BYTES);
        Arc::new(Self { engine, calls, arriving, message_bytes: limits::WIRE_MESSAGE_BYTES })
    }

    /// Makes the budgets for health and reflection, which need no token.
    pub fn for_anyone(engine: Engine) -> Arc<Self> {
        let most = limits::CALLS_WITHOUT_TOKEN;
        let calls = Budget::new("calls open without a token", most, most);
        let arriving = Budget::new("", 0, 0);
        Arc::new(Self { engine, calls, arriving, message_bytes: SMALL_MESSAGE_BYTES })
    }
}

#[derive(Clone)]
pub struct Metered<S>(pub S, pub Arc<Budgets>);

impl<S: NamedService> NamedService for Metered<S> {
    const NAME: &'static str = S::NAME;
}

impl<S> Service<http::Request<Body>> for Metered<S>
where
    S: Service<http::Request<Body>, Response = http::Response<Body>, Error = Infallible>,
    S::Future: Send + 'static,
{
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Infallible>> + Send>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let agent = request.extensions().get::<Caller>().map(|caller| caller.actor.agent.clone());
        let budgets = self.1.clone();
        let open = match budgets.calls.take(agent.as_ref(), 1) {
            Ok(open) => open,
            Err(why) => {
                budgets.engine.note_refusal(&why);
                return Box::pin(std::future::ready(Ok(refusal::status(why).into_http())));
            }
        };
        let arriving = |body| {
            Body::new(Arriving { body, budgets, agent, prefix: Vec::new(), left: 0, share: None })
        };
        let reply = self.0.call(request.map(arriving));
        Box::pin(async move {
            let reply = reply.await?;
            if http_body::Body::is_end_stream(reply.body()) {
                return Ok(reply);
            }
            // The call counts until its last reply has been sent.
            let hold = move |frame| {
                let _open = &open;
                frame
            };
            Ok(reply.map(|body| Body::new(body.map_frame(hold))))
        })
    }
}

/// A request's body, watched for the length of each message before room is made for it.
struct Arriving {
    body: Body,
    budgets: Arc<Budgets>,
    agent: Option<AgentName>,
    prefix: Vec<u8>,
    /// What is still to come of the current message.
    left: usize,
    share: Option<Share>,
}

impl Arriving {
    fn watch(&mut self, mut data: &[u8]) -> Result<(), Refusal> {
        while let Some((byte, rest)) = data.split_first() {
            if self.left == 0 {
                self.prefix.push(*byte);
                data = rest;
            }
            if let Ok([_, length @ ..]) = <[u8; PREFIX_BYTES]>::try_from(&self.prefix[..]) {
                self.left = u32::from_be_bytes(length) as usize;
                self.prefix.clear();
                limits::check("the request", self.left, self.budgets.message_bytes, "bytes")?;
                if self.left > SMALL_MESSAGE_BYTES {
                    self.share = Some(self.budgets.arriving.take(self.agent.as_ref(), self.left)?);
                }
            }
            let passed = self.left.min(data.len());
            (self.left, data) = (self.left - passed, &data[passed..]);
            self.share.take_if(|_| self.left == 0);
        }
        Ok(())
    }
}

impl http_body::Body for Arriving {
    type Data = Bytes;
    type Error = tonic::Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<http_body::Frame<Bytes>, tonic::Status>>> {
        let frame = std::task::ready!(Pin::new(&mut self.body).poll_frame(context));
        if let Some(data) = frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref()) {
            self.watch(data)
                .inspect_err(|why| self.budgets.engine.note_refusal(why))
                .map_err(refusal::status)?;
        }
        Poll::Ready(frame)
    }
}

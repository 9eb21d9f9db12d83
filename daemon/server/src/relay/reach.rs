//! Tries the port of every other daemon, and tells the cluster which it reaches. `port.rs` runs
//! this as a task.
//!
//! A try goes the way that a forwarded request does. It goes to the followers too, so that a leader
//! which cannot be reached knows of one that can.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use futures_util::future::join_all;
use hyper::client::conn::http2::SendRequest;
use hyper_util::rt::TokioExecutor;
use memhold_store::Reach;
use tokio::time::{Instant, sleep, timeout};
use uuid::Uuid;

use super::forward::{Failure, UNREACHABLE_HINT};
use super::{MEANT_FOR, Relay};

const INTERVAL: Duration = Duration::from_millis(250);
/// One try may take half of the time for which a daemon may be silent, up to this.
const LONGEST_TRY: Duration = Duration::from_secs(5);

/// Another daemon, and how the tries to reach it have gone.
struct Target {
    address: String,
    sender: Option<SendRequest<Body>>,
    /// When it last answered, or else when it was first heard of.
    answered: Instant,
    last_failure: Option<String>,
    is_given_up: bool,
}

impl Target {
    async fn ask(&mut self, relay: &Relay, id: Uuid) -> Result<(), Failure> {
        let mut sender = match self.sender.take().filter(|sender| !sender.is_closed()) {
            Some(sender) => sender,
            None => relay.connect(&self.address, TokioExecutor::new()).await?,
        };
        let request = Request::get("http://peer/healthz").header(MEANT_FOR, id.to_string());
        if !sender.send_request(request.body(Body::empty())?).await?.status().is_success() {
            return Err("something else is at that address".into());
        }
        self.sender = Some(sender);
        Ok(())
    }

    async fn try_once(&mut self, relay: &Relay, id: Uuid, silence: Duration) {
        let wait = (silence / 2).min(LONGEST_TRY);
        let asked = timeout(wait, self.ask(relay, id)).await;
        let asked = asked.unwrap_or_else(|_| Err(format!("no answer in {wait:.1?}").into()));
        self.last_failure = asked.err().map(|why| why.to_string());
        let address = &self.address;
        match &self.last_failure {
            None => {
                self.answered = Instant::now();
                if std::mem::take(&mut self.is_given_up) {
                    tracing::info!("the daemon at {address} answers again");
                }
            }
            Some(why) if !self.is_given_up && self.answered.elapsed() >= silence => {
                self.is_given_up = true;
                let leader = relay.engine.membership().leader();
                let leads = leader.borrow().as_ref().is_some_and(|leader| leader.id == id);
                let role = if leads { "leader" } else { "daemon" };
                tracing::warn!(
                    hint = UNREACHABLE_HINT,
                    "cannot reach the {role} at {address}: {why}"
                );
            }
            Some(_) => {}
        }
    }

    fn reach(&self, id: Uuid) -> Option<Reach> {
        let is_known = self.last_failure.is_none() || self.is_given_up;
        is_known.then(|| Reach { daemon: id.into_bytes(), trouble: self.last_failure.clone() })
    }
}

impl Relay {
    /// Runs until the engine has stopped.
    pub async fn try_others(self: Arc<Self>) {
        let membership = self.engine.membership();
        let Some(silence) = membership.identity().map(|me| me.timeout) else { return };
        let mut targets: HashMap<Uuid, Target> = HashMap::new();
        let tries = async {
            loop {
                let next = sleep(INTERVAL.min(silence / 4));
                // What is known of a daemon outlasts an outage of the database, in which all fall silent.
                targets.retain(|id, _| membership.is_live(*id));
                for (id, address) in membership.running() {
                    let (sender, last_failure, is_given_up) = Default::default();
                    let answered = Instant::now();
                    let new = Target { address, sender, answered, last_failure, is_given_up };
                    targets.entry(id).or_insert(new);
                }
                join_all(targets.iter_mut().map(|(id, it)| it.try_once(&self, *id, silence))).await;
                membership
                    .note_reach(targets.iter().filter_map(|(id, it)| it.reach(*id)).collect());
                next.await;
            }
        };
        tokio::select! {
            () = self.engine.stopped() => {}
            _ = tries => {}
        }
    }
}

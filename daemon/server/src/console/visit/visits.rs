//! Who is signed in, and the sign-in links that are yet to be used.
//!
//! `sign_in.rs` begins and ends them. They are kept only in memory, so a restart signs everyone
//! out.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use memhold_core::Result;
use memhold_core::events::Timestamp;
use memhold_core::rules::Caller;
use memhold_engine::read::Activity;
use memhold_model::{Reason, Refusal, Session, Sha256, Token};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

/// Past this many visits, an agent's oldest one ends. The limit is for each agent, so that no agent
/// can sign another out.
const PER_AGENT: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    Link,
    Cookie,
}

impl Pass {
    pub fn lasts(self) -> Duration {
        Duration::from_secs(if self == Self::Link { 5 * 60 } else { 12 * 3600 })
    }
}

/// What a form did.
#[derive(Clone, Default)]
pub struct Done {
    pub text: String,
    /// Some of what was asked was left undone, and the text says what.
    pub is_partial: bool,
    /// An invitation's code, to be copied.
    pub code: Option<String>,
    /// Where to go next, if not where the form says.
    pub next: Option<String>,
}

impl From<String> for Done {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

pub struct News {
    pub outcome: Result<Done>,
    /// The fields of a form that was refused.
    pub typed: BTreeMap<String, String>,
}

pub struct Visit {
    /// The caller holds its token's hash, so the visit ends when the token does.
    pub caller: Caller,
    /// The secret that each form must bring.
    pub secret: String,
    /// What became of the last form, until it has been shown.
    pub news: Mutex<Option<News>>,
    /// How many forms have worked, and what the last few did, by the hash of their fields.
    pub sent: AtomicU64,
    pub outcomes: Mutex<VecDeque<(Sha256, Arc<OnceCell<Done>>)>>,
    pub activity: Mutex<Activity>,
    pass: Pass,
    ends: Timestamp,
}

/// The visits, keyed by the hash of the cookie or of the link's code.
#[derive(Default)]
pub struct Visits(Mutex<HashMap<Sha256, Arc<Visit>>>);

fn random() -> Result<String> {
    let token =
        Token::generate().map_err(|error| Refusal::new(Reason::Other, error.to_string()))?;
    Ok(token.sha256().to_string())
}

impl Visits {
    /// Begins a visit, and returns its cookie or its link's code. Each visit is a session, so what
    /// it does can be undone.
    pub fn begin(&self, mut caller: Caller, pass: Pass, now: Timestamp) -> Result<String> {
        caller.actor.session = Session::parse(&format!("console-{}", &random()?[..8]))?;
        let (key, secret) = (random()?, random()?);
        let visits = &mut *self.0.lock();
        visits.retain(|_, visit| visit.ends > now);
        let own = visits.iter().filter(|(_, it)| it.caller.actor.agent == caller.actor.agent);
        let own: Vec<_> = own.map(|(key, visit)| (visit.ends, *key)).collect();
        if let Some((_, first)) =
            own.iter().min_by_key(|it| it.0).filter(|_| own.len() >= PER_AGENT)
        {
            visits.remove(first);
        }
        let ((news, sent, outcomes, activity), ends) =
            (Default::default(), now.after(pass.lasts()));
        let visit = Visit { caller, secret, news, sent, outcomes, activity, pass, ends };
        visits.insert(Sha256::of(&key), Arc::new(visit));
        Ok(key)
    }

    pub fn find(&self, key: &str, pass: Pass, now: Timestamp) -> Option<Arc<Visit>> {
        let visit = self.0.lock().get(&Sha256::of(key)).cloned();
        visit.filter(|visit| visit.pass == pass && visit.ends > now)
    }

    /// Ends a visit, and returns whether this call is the one that ended it.
    pub fn end(&self, key: &str) -> bool {
        self.0.lock().remove(&Sha256::of(key)).is_some()
    }
}

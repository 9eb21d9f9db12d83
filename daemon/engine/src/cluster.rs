//! The daemons that share a log in PostgreSQL, as one of them sees the others. A daemon on files is
//! alone, always leads, and is never behind.

use std::time::Duration;

use memhold_core::Result;
use memhold_model::{Reason, Refusal, Revision};
use memhold_store::{Leader, PostgresLog};
use tokio::time::{Instant, sleep, timeout};

use crate::{Engine, inbox};

/// How often a call that waits for a leader looks again.
const POLL: Duration = Duration::from_millis(10);

/// Where changes are decided.
pub enum Route {
    Here,
    There(Leader),
}

/// A daemon of the same log, or this one.
pub struct Peer {
    pub address: String,
    pub is_me: bool,
    pub is_leader: bool,
    pub is_live: bool,
    pub revision: Revision,
    /// How many revisions it was behind when it was last heard of.
    pub lag: u64,
    pub silent_for: Duration,
}

pub fn not_leading() -> Refusal {
    Refusal::new(Reason::Unavailable, "this daemon no longer leads its log")
        .with_hint("try again; the call will go to the new leader")
}

impl Engine {
    pub fn postgres(&self) -> Option<&PostgresLog> {
        self.0.postgres.as_deref()
    }

    pub fn leads(&self) -> bool {
        self.0.leads() && self.postgres().is_none_or(|log| log.standing().epoch().is_some())
    }

    /// Returns when this daemon does not lead, or has stopped.
    pub async fn deposed(&self) {
        let _ = self.0.leads.subscribe().wait_for(|leads| !leads).await;
    }

    /// Fails while the last word from PostgreSQL is a failure.
    pub fn check_in_touch(&self) -> Result<()> {
        Ok(self.postgres().map_or(Ok(()), |log| log.standing().check())?)
    }

    /// Returns once views hold every write that any daemon had acknowledged before the call.
    pub async fn barrier(&self) -> Result<()> {
        let Some(log) = self.postgres() else { return self.published().map(drop) };
        let (needed, mut published) =
            (log.confirm().await?.head.revision, self.0.published.subscribe());
        let reached = published.wait_for(|now| now.is_closed || now.state.revision() >= needed);
        match timeout(log.patience(), reached).await {
            Ok(Ok(now)) if !now.is_closed => Ok(()),
            Ok(_) => Err(inbox::stopping()),
            Err(_) => Err(Refusal::new(
                Reason::Unavailable,
                "the daemon is still catching up with its log",
            )
            .with_hint("try again, or try another daemon")),
        }
    }

    /// Fails unless this daemon led at some moment after the call.
    pub async fn confirm_lead(&self) -> Result<()> {
        self.barrier().await?;
        if self.leads() { Ok(()) } else { Err(not_leading()) }
    }

    /// How long a call may wait for a failover.
    pub fn failover_deadline(&self) -> Instant {
        Instant::now() + self.postgres().map_or(Duration::ZERO, |log| log.patience() * 2)
    }

    /// Waits until there is a leader, as far as this daemon knows.
    pub async fn route(&self, deadline: Instant) -> Result<Route> {
        let Some(log) = self.postgres() else { return Ok(Route::Here) };
        loop {
            match &log.standing().leader {
                Some(leader) if !leader.is_me => return Ok(Route::There(leader.clone())),
                Some(_) if self.0.leads() => return Ok(Route::Here),
                _ => self.published().and_then(|_| self.check_in_touch())?,
            }
            if Instant::now() >= deadline {
                return Err(Refusal::new(Reason::Unavailable, "no daemon leads the log")
                    .with_hint("try again; the daemons' output says why none has taken over"));
            }
            sleep(POLL).await;
        }
    }

    /// Returns once the reads that live daemons served before the call are among the receipts.
    pub async fn hear_from_all(&self) -> Result<()> {
        let Some(log) = self.postgres() else { return Ok(()) };
        let (first, deadline) = (log.confirm().await?, self.failover_deadline());
        // A pulse that was under way may have left without them.
        let is_heard = || {
            log.standing().others.iter().filter(|other| other.is_live).all(|other| {
                first.others.iter().all(|then| then.id != other.id || other.beat >= then.beat + 2)
            })
        };
        while !is_heard() && Instant::now() < deadline {
            sleep(5 * POLL).await;
            log.confirm().await?;
        }
        Ok(())
    }

    /// The leader first, then by address. Empty on files.
    pub fn peers(&self) -> Vec<Peer> {
        let Some(log) = self.postgres() else { return Vec::new() };
        let standing = log.standing();
        let peer = |id, address: &str, revision: Revision| {
            let is_leader = standing.leader.as_ref().is_some_and(|leader| leader.id == id);
            // A leader reports its revision only now and then, but the head is its own.
            let revision = if is_leader { revision.max(standing.head.revision) } else { revision };
            Peer {
                address: address.to_owned(),
                is_me: id == log.id(),
                is_leader,
                is_live: true,
                revision,
                lag: standing.head.revision.0.saturating_sub(revision.0),
                silent_for: Duration::ZERO,
            }
        };
        let others = standing.others.iter().map(|other| Peer {
            is_live: other.is_live,
            silent_for: other.silent_for,
            ..peer(other.id, &other.address, other.revision)
        });
        let own = peer(log.id(), log.address(), self.0.published.borrow().state.revision());
        let mut peers: Vec<_> = others.chain([own]).collect();
        // A daemon that was killed, and started again with a new folder, has left its row behind.
        peers.sort_by(|a, b| (&a.address, a.silent_for).cmp(&(&b.address, b.silent_for)));
        peers.dedup_by(|later, first| later.address == first.address && !later.is_live);
        peers.sort_by_key(|peer| !peer.is_leader);
        peers
    }
}

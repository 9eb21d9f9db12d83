//! The daemons that share a log, as one of them sees the others: who leads, and whether it is up to
//! date.
//!
//! The rest of the engine reaches them only through the store's [`Cluster`] trait. A log in
//! a database implements it for several daemons. A daemon on files is alone (`alone.rs`): it always
//! leads, and is never behind. `commit/failover.rs` acts on what is found here.

mod alone;
mod peers;
mod place;

use std::sync::Arc;
use std::time::Duration;

use memhold_core::Result;
use memhold_model::{Reason, Refusal};
use memhold_store::{Cluster, Identity, Leader};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

pub use self::peers::Peer;
pub use self::place::LogPlace;
pub(crate) use self::place::OpenLog;
use crate::base::Publisher;

/// How often a call that waits for a leader looks again.
const POLL: Duration = Duration::from_millis(10);

/// Where changes are decided.
pub enum LeaderIs {
    Here,
    There(Leader),
}

pub fn not_leading() -> Refusal {
    Refusal::new(Reason::Unavailable, "this daemon no longer leads its log")
        .with_hint("try again; the call will go to the new leader")
}

/// This daemon's part in its cluster.
pub struct Membership {
    pub(crate) cluster: Arc<dyn Cluster>,
    pub(crate) published: Arc<Publisher>,
    /// Whether the committer decides requests. It may not yet have acted on the last heartbeat.
    pub(crate) is_deciding: watch::Sender<bool>,
}

impl Membership {
    /// A daemon that is alone has none.
    pub fn identity(&self) -> Option<&Identity> {
        self.cluster.identity()
    }

    /// Gives a receiver that changes whenever the leader does.
    pub fn leader(&self) -> watch::Receiver<Option<Leader>> {
        self.cluster.leader()
    }

    fn timeout(&self) -> Duration {
        self.identity().map_or(Duration::ZERO, |identity| identity.timeout)
    }

    pub(crate) fn is_deciding(&self) -> bool {
        *self.is_deciding.borrow()
    }

    /// Whether the committer decides requests, and the last heartbeat still names this daemon.
    pub fn leads(&self) -> bool {
        self.is_deciding() && self.cluster.status().epoch().is_some()
    }

    /// Returns when this daemon does not lead, or has stopped.
    pub async fn deposed(&self) {
        let _ = self.is_deciding.subscribe().wait_for(|is_deciding| !is_deciding).await;
    }

    /// Fails while the last heartbeat is one that failed.
    pub fn check_in_touch(&self) -> Result<()> {
        Ok(self.cluster.status().check()?)
    }

    /// Returns once views hold every write that any daemon had acknowledged before the call.
    pub async fn barrier(&self) -> Result<()> {
        self.barrier_after(std::future::ready(())).await
    }

    /// Does as [`Self::barrier`], and waits for `turn` meanwhile. What `turn` gives is held until the
    /// barrier is passed.
    pub async fn barrier_after(&self, turn: impl Future) -> Result<()> {
        // A daemon that is alone is never behind, so its reads are spared the cost of asking.
        if self.identity().is_none() {
            return self.published.latest().map(drop);
        }
        // The time runs from now, or calls that wait for their turns would time out one after another.
        let deadline = Instant::now() + self.timeout();
        let confirming = self.cluster.confirm();
        let _turn = turn.await;
        let needed = confirming.await?.head.revision;
        if self.published.latest()?.state.revision() >= needed {
            return Ok(());
        }
        let reached = self.published.wait_until(|state| state.revision() >= needed);
        timeout_at(deadline, reached).await.unwrap_or_else(|_| {
            let refusal =
                Refusal::new(Reason::Unavailable, "the daemon is still catching up with its log");
            Err(refusal.with_hint("try again, or try another daemon"))
        })
    }

    /// Fails unless this daemon can serve reads, and changes too as far as that depends on it.
    pub async fn check_ready(&self) -> Result<()> {
        self.barrier().await?;
        self.check_reaches_leader()
    }

    /// Fails unless this daemon led at some moment after the call.
    pub async fn confirm_lead(&self) -> Result<()> {
        self.barrier().await?;
        if self.leads() { Ok(()) } else { Err(not_leading()) }
    }

    /// The time until which a call that begins now may wait for a failover.
    pub fn failover_deadline(&self) -> Instant {
        Instant::now() + self.timeout() * 2
    }

    /// Waits until there is a leader, as far as this daemon knows.
    pub async fn find_leader(&self, deadline: Instant) -> Result<LeaderIs> {
        if self.identity().is_none() {
            return Ok(LeaderIs::Here);
        }
        loop {
            match &self.cluster.status().leader {
                Some(leader) if !leader.is_me => return Ok(LeaderIs::There(leader.clone())),
                Some(_) if self.is_deciding() => return Ok(LeaderIs::Here),
                _ => self.published.latest().and_then(|_| self.check_in_touch())?,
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
        let first = self.cluster.confirm().await?;
        let deadline = self.failover_deadline();
        // A heartbeat that was under way may have left without the receipts, so it takes two.
        let is_heard = || {
            self.cluster.status().others.iter().filter(|other| other.is_live).all(|other| {
                first.others.iter().all(|then| then.id != other.id || other.beat >= then.beat + 2)
            })
        };
        while !is_heard() && Instant::now() < deadline {
            sleep(5 * POLL).await;
            self.cluster.confirm().await?;
        }
        Ok(())
    }
}

//! What the last pulse found, and waiting for the next.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use memhold_model::Revision;
use uuid::Uuid;

use super::Inner;
use crate::{Error, Halt, Head};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leader {
    pub id: Uuid,
    pub epoch: u64,
    pub address: String,
    pub is_me: bool,
}

/// Another daemon of the same log.
#[derive(Clone, Debug)]
pub struct Member {
    pub id: Uuid,
    pub address: String,
    /// How many pulses it has begun.
    pub beat: u64,
    pub revision: Revision,
    /// The last purge of which nothing is left in its folder.
    pub scrubbed: Revision,
    /// By PostgreSQL's clock.
    pub silent_for: Duration,
    pub is_live: bool,
}

#[derive(Clone, Debug)]
pub struct Standing {
    pub(super) round: u64,
    /// Every batch up to here is confirmed.
    pub head: Head,
    /// Absent if it has stopped or gone silent.
    pub leader: Option<Leader>,
    pub others: Vec<Member>,
    /// Why the last pulse failed. The rest is then from an earlier one.
    pub trouble: Option<String>,
    pub halt: Option<Halt>,
}

impl Standing {
    pub(super) fn unknown(head: Head) -> Self {
        Self { round: 0, head, leader: None, others: Vec::new(), trouble: None, halt: None }
    }

    /// This daemon's epoch, if it is to lead.
    pub fn epoch(&self) -> Option<u64> {
        self.leader.as_ref().filter(|leader| leader.is_me).map(|leader| leader.epoch)
    }

    pub fn check(&self) -> Result<(), Error> {
        self.halt.clone().map_or(Ok(()), Err)?;
        self.trouble.clone().map_or(Ok(()), |why| Err(Error::Unreachable(why)))
    }
}

impl Inner {
    pub(super) fn succeed(&self, standing: Standing) -> Arc<Standing> {
        let standing = Arc::new(standing);
        let earlier = self.standing.send_replace(standing.clone());
        if earlier.trouble.is_some() {
            tracing::info!("PostgreSQL answers again");
        }
        let has_changed = earlier.leader != standing.leader;
        if has_changed {
            self.leader.send_replace(standing.leader.clone());
        }
        if standing.epoch().is_some() {
            self.seizes.store(false, SeqCst);
        }
        if has_changed || earlier.trouble.is_some() || standing.epoch().is_none() {
            self.listener.get().into_iter().for_each(|listener| listener());
        }
        standing
    }

    /// With trouble that may pass, or for good.
    pub(super) fn fail(&self, round: u64, failure: Result<String, Halt>) {
        self.standing.send_modify(|standing| {
            let standing = Arc::make_mut(standing);
            standing.round = round;
            match failure {
                Ok(why) if standing.trouble.as_ref() != Some(&why) => {
                    tracing::error!("{why}; nothing is served until it answers");
                    standing.trouble = Some(why);
                }
                Ok(_) => {}
                Err(halt) => standing.halt = Some(halt),
            }
        });
        self.listener.get().into_iter().for_each(|listener| listener());
    }

    /// What a pulse finds that begins after this call.
    pub(super) async fn confirm_anew(&self) -> Result<Arc<Standing>, Error> {
        self.wait_for_pulse(|standing| standing.halt.is_some()).await
    }

    /// The same, but it does not wait while PostgreSQL is known not to answer.
    pub(super) async fn confirm(&self) -> Result<Arc<Standing>, Error> {
        self.wait_for_pulse(|standing| standing.check().is_err()).await
    }

    async fn wait_for_pulse(
        &self,
        gives_up: fn(&Standing) -> bool,
    ) -> Result<Arc<Standing>, Error> {
        let (begun, mut standings) = (self.rounds.load(SeqCst), self.standing.subscribe());
        self.asked.notify_one();
        let found = standings.wait_for(|it| it.round > begun || gives_up(it)).await;
        let found = found.map_err(|_| Halt::Left)?.clone();
        found.check().map(|()| found)
    }
}

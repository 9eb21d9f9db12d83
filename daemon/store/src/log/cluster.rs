//! The seam between a daemon and the others that share its log: who leads, how far the log is
//! confirmed, and following the leader's batches.
//!
//! A daemon learns of the others only through its heartbeat, which also shows them that it is
//! alive. The engine calls [`Cluster`], and the shared log implements it. The engine has its
//! own implementation for a daemon that is alone.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use memhold_model::Revision;
use minicbor::{Decode, Encode};
use tokio::sync::watch;
use uuid::Uuid;

use super::error::{Error, Halt, Trouble};
use super::{Head, OnBatch};

/// A daemon's place among those that share a log.
pub struct Identity {
    pub log_name: String,
    /// The id is random, and new at each start.
    pub id: Uuid,
    /// The URL at which the other daemons reach this one.
    pub address: String,
    /// How long a leader may be silent, and how long the log may take to answer.
    pub timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leader {
    pub id: Uuid,
    pub epoch: u64,
    pub address: String,
    pub is_me: bool,
}

/// What came of one daemon's tries to reach another's port.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Reach {
    #[cbor(n(0), with = "minicbor::bytes")]
    pub daemon: [u8; 16],
    /// The last try's failure, if all have failed for as long as a failover waits.
    #[n(1)]
    pub trouble: Option<String>,
}

/// What a daemon tells the others of itself, with each heartbeat.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Report {
    /// The format that it writes.
    #[n(0)]
    pub format: u32,
    /// The settings that all the daemons of a log should share, by name.
    #[n(1)]
    pub settings: BTreeMap<String, String>,
    /// Whether its last checkpoint failed.
    #[n(2)]
    pub is_disk_failing: bool,
    /// Whether its state is near enough to the head for it to take the lead.
    #[n(3)]
    pub is_keeping_up: bool,
    /// It leaves out a daemon that it has not tried yet, or has only just failed to reach.
    #[n(4)]
    pub reach: Vec<Reach>,
}

impl Report {
    pub fn reach_of(&self, daemon: Uuid) -> Option<&Reach> {
        self.reach.iter().find(|reach| reach.daemon == *daemon.as_bytes())
    }

    /// Lists each setting that both have and that differs, with this one's value and the other's.
    pub fn differences<'a>(
        &'a self,
        other: &'a Self,
    ) -> impl Iterator<Item = (&'a String, &'a String, &'a String)> {
        let both = |(name, own)| Some((name, own, other.settings.get(name)?));
        self.settings.iter().filter_map(both).filter(|(_, own, theirs)| own != theirs)
    }
}

/// Another daemon of the same log.
#[derive(Clone, Debug)]
pub struct Member {
    pub id: Uuid,
    pub address: String,
    /// One more than the heartbeats to which it has had an answer.
    pub beat: u64,
    pub revision: Revision,
    /// The last purge of which nothing is left in its folder.
    pub scrubbed: Revision,
    /// The time since the daemon's last heartbeat, by PostgreSQL's clock.
    pub silent_for: Duration,
    pub is_live: bool,
    /// A daemon of format 1 makes none.
    pub report: Option<Report>,
}

impl Member {
    /// After an outage every row passes for live, even that of a daemon which died long ago. So this
    /// also asks the database's clock.
    pub fn is_running(&self, timeout: Duration) -> bool {
        self.is_live && self.silent_for < timeout
    }
}

/// What the last heartbeat found.
#[derive(Clone, Debug)]
pub struct ClusterStatus {
    pub(crate) round: u64,
    /// Every batch up to here is confirmed.
    pub head: Head,
    /// The leader, or `None` if it has stopped or gone silent.
    pub leader: Option<Leader>,
    pub own: Report,
    pub others: Vec<Member>,
    /// Why the last heartbeat failed. The other fields are then from an earlier one.
    pub trouble: Option<Trouble>,
    pub halt: Option<Halt>,
}

impl ClusterStatus {
    pub fn unknown(head: Head) -> Self {
        let (leader, own, others, trouble, halt) = Default::default();
        Self { round: 0, head, leader, own, others, trouble, halt }
    }

    /// Returns this daemon's epoch, if it is to lead.
    pub fn epoch(&self) -> Option<u64> {
        self.leader.as_ref().filter(|leader| leader.is_me).map(|leader| leader.epoch)
    }

    pub fn check(&self) -> Result<(), Error> {
        match (&self.halt, &self.trouble) {
            (Some(halt), _) => Err(halt.clone().into()),
            (None, Some(why)) => Err(Error::Unreachable(why.clone())),
            (None, None) => Ok(()),
        }
    }
}

pub type Confirming<'a> =
    Pin<Box<dyn Future<Output = Result<Arc<ClusterStatus>, Error>> + Send + 'a>>;

pub trait Cluster: Send + Sync {
    /// Returns this daemon's identity, or `None` if its log cannot be shared.
    fn identity(&self) -> Option<&Identity>;

    fn status(&self) -> Arc<ClusterStatus>;

    /// Returns a receiver whose value changes whenever the leader does.
    fn leader(&self) -> watch::Receiver<Option<Leader>>;

    /// Returns the status as of some moment after this call. Its head has every write that any
    /// daemon had acknowledged before the call. Calls that come together share one heartbeat.
    /// The call counts from when it is made, however late its future is first polled.
    fn confirm(&self) -> Confirming<'_>;

    /// Does what [`Self::confirm`] does, on a thread that may block.
    fn confirm_now(&self) -> Result<Arc<ClusterStatus>, Error>;

    /// Visits some of the batches after `after`, up to `until`, and returns the last.
    fn follow_part(&self, after: Head, until: Head, visit: &mut OnBatch<'_>)
    -> Result<Head, Error>;

    /// Has `listener` called whenever the committer may have something to do.
    fn listen(&self, listener: Box<dyn Fn() + Send + Sync>);

    /// Takes the lead once, even from a live leader.
    fn seize(&self);

    /// Stores the last receipts and tells the others that this daemon is gone, so that one of them
    /// takes the lead at once.
    fn leave(&self);

    /// Tells the others how far this daemon's state has got. The daemon may lead only once its
    /// state has reached the head.
    fn note_applied(&self, revision: Revision);

    /// Tells the others of the last purge that is gone from this daemon's folder.
    fn note_scrubbed(&self, purge: Revision);

    /// Tells the others whether this daemon fails to write its folder.
    fn note_disk(&self, is_failing: bool);

    /// Tells the others which of them this daemon reaches.
    fn note_reach(&self, reach: Vec<Reach>);

    /// Sleeps by the cluster's own clock, before something is asked of it again.
    fn pause(&self, span: Duration);

    /// Has the next heartbeat store a read receipt.
    fn add_receipt(&self, encoded: &[u8]);

    /// Returns every daemon's stored receipts, one after another.
    fn receipts(&self) -> Result<Vec<u8>, Error>;
}

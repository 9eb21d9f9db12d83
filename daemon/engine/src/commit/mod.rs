//! The committer, which is the one thread that changes the state.
//!
//! As the leader (`leader.rs`) it decides a batch of requests, appends it with one sync, and only
//! then publishes it and answers. While a batch is being synced, the next one gathers in the inbox.
//! `fill.rs` and `turns.rs` say whose requests go into it.
//! As a follower it publishes another daemon's batches. `failover.rs` takes it from one role to the
//! other, and `replica.rs` has what both roles share.

mod appender;
mod backlog;
mod checkpointer;
mod failover;
mod fill;
mod leader;
mod replica;
mod space;
mod turns;
mod waiting;

use std::time::Duration;

use memhold_core::schedule::{Jump, Queues, Torn};
use memhold_model::Sha256;
use memhold_store::AppendError;

pub(crate) use self::appender::Appender;
pub(crate) use self::backlog::Backlog;
pub use self::checkpointer::Checkpointer;
pub(crate) use self::checkpointer::checkpoints;
use self::leader::Leading;
pub(crate) use self::replica::Replica;
pub(crate) use self::space::Space;
use self::waiting::Waiting;
use crate::base::Error;

/// Whether the log took a batch, and if not, whether it may have.
type Appended = Result<(), AppendError>;

/// The hash of the token that the operator holds.
#[derive(Clone, Copy)]
pub enum AdminToken {
    /// It becomes admin's only if the log has no admin, so that a start cannot undo a rotation.
    Existing(Sha256),
    /// It takes the place of admin's tokens. In a cluster, the daemon takes the lead to log that.
    New(Sha256),
}

/// What the daemon logs when it first leads.
#[derive(Clone, Copy, Default)]
pub(crate) struct Opening {
    pub torn: Torn,
    pub admin_token: Option<AdminToken>,
    pub jump: Option<Jump>,
}

enum Role {
    Follower,
    Leader(Box<Leading>),
}

pub struct Committer {
    replica: Replica,
    role: Role,
    opening: Opening,
}

impl Committer {
    /// Returns once the daemon can serve, which means that the log has an admin and that some
    /// daemon leads it.
    pub(crate) fn start(
        replica: Replica,
        opening: Opening,
        checkpointer: &mut Checkpointer,
    ) -> Result<Self, Error> {
        let mut committer = Self { replica, role: Role::Follower, opening };
        if committer.replica.membership.identity().is_some() {
            committer.join(checkpointer)?;
        } else {
            committer.begin_leading(committer.replica.head.epoch + 1)?;
        }
        Ok(committer)
    }

    fn begin_leading(&mut self, epoch: u64) -> Appended {
        let leading = Leading::begin(&mut self.replica, epoch, self.opening)?;
        (self.role, self.opening) = (Role::Leader(Box::new(leading)), Opening::default());
        self.replica.membership.is_deciding.send_replace(true);
        Ok(())
    }

    /// Commits at most one batch, or follows some. After an error the daemon must stop.
    pub fn step(&mut self) -> Result<(), Error> {
        self.step_with(&mut || {})
    }

    /// Does as [`Self::step`], and calls `between` before each request. A test does there what
    /// other threads might.
    pub fn step_with(&mut self, between: &mut dyn FnMut()) -> Result<(), Error> {
        self.collect();
        if self.keep_up()?
            && let Role::Leader(leading) = &mut self.role
            && let Err(error) = leading.decide(&mut self.replica, between)
        {
            self.outlive(error)?;
        }
        let replica = &mut self.replica;
        if replica.checkpoint_due().is_some_and(|due| due <= replica.clock.uptime()) {
            replica.backlog.begin_checkpoint(&mut replica.state, replica.head);
        }
        Ok(())
    }

    fn collect(&mut self) {
        self.replica.collect(|| match &self.role {
            Role::Leader(leading) => leading.scheduler.queues(),
            Role::Follower => Queues::default(),
        });
    }

    /// Says whether the next step can take a request.
    fn has_requests(&self) -> bool {
        let Role::Leader(leading) = &self.role else { return !self.replica.jobs.is_empty() };
        !self.replica.jobs.is_empty() || leading.turns.has_next() || leading.has_passed_over
    }

    /// How long until [`Self::step`] has work, if no request comes. `None` means that it has none.
    fn idle_for(&self) -> Option<Duration> {
        let replica = &self.replica;
        if self.has_requests() {
            return Some(Duration::ZERO);
        }
        let now = replica.clock.now();
        let own = match &self.role {
            Role::Leader(leading) => leading.next_due(&replica.state, now),
            Role::Follower => self.catch_up_due(),
        };
        let due = own.into_iter().chain(replica.checkpoint_due()).min()?;
        Some(due.max(replica.rests_until).saturating_sub(now.uptime))
    }

    /// Serves until the inbox is closed and empty. It then seals the log and has a last checkpoint
    /// written.
    pub(crate) fn run(mut self) -> Result<(), Error> {
        let mut waiting = Waiting::new();
        while !self.replica.is_closed || self.has_requests() {
            waiting.wait(&self.replica.inbox, self.idle_for());
            self.step()?;
        }
        if let Role::Leader(leading) = &mut self.role
            && let Err(error) = leading.seal(&mut self.replica)
        {
            self.outlive(error)?;
        }
        self.replica.membership.cluster.leave();
        while self.replica.backlog.is_checkpointing && !self.replica.backlog.is_failing {
            self.replica.inbox.wait_for_report();
            self.collect();
        }
        let replica = &mut self.replica;
        if !replica.backlog.is_checkpointing {
            replica.backlog.begin_checkpoint(&mut replica.state, replica.head);
        }
        Ok(())
    }
}

//! The pool of work.

use memhold_model::Reason::*;
use memhold_model::{Level, WorkState};

use super::{Model, Outcome, check, folder};
use crate::op::{Name, Path};

#[derive(Clone, Debug)]
pub struct Work {
    pub state: WorkState,
    pub attempt: u32,
    pub max_attempts: u32,
    manager: Name,
}

impl Model {
    pub(super) fn in_pool(&self, path: Path) -> bool {
        self.work.get(path).is_some_and(|work| work.state != WorkState::Done)
    }

    pub(super) fn offer(&mut self, me: &str, path: Path) -> Outcome {
        check(self.manages(me, path), Forbidden)?;
        let attempt = match self.work.get(path) {
            Some(Work { state: WorkState::Waiting | WorkState::Held, .. }) => return Ok(()),
            Some(Work { state: WorkState::Failed, attempt, .. }) => *attempt,
            _ => 0,
        };
        self.assigned.remove(path);
        let (state, manager) = (WorkState::Waiting, me.into());
        self.work.insert(path, Work { state, attempt, max_attempts: attempt + 2, manager });
        Ok(())
    }

    pub(super) fn claim(&mut self, me: &str, path: Path, ttl: u64) -> Outcome {
        check(self.level(me, folder(path)) >= Level::Write, Forbidden)?;
        check(self.level(me, path) >= Level::Write, PoolEmpty)?;
        let work = self.work.get_mut(path).filter(|work| work.state == WorkState::Waiting);
        let work = work.ok_or(PoolEmpty)?;
        (work.state, work.attempt) = (WorkState::Held, work.attempt + 1);
        self.assigned.insert(path, me.into());
        self.acquire(me, path, ttl, None)
    }

    /// Work whose lease has ended is offered again, if it has an attempt left.
    pub(super) fn end_claim(&mut self, path: Path) {
        if let Some(work) = self.work.get_mut(path).filter(|work| work.state == WorkState::Held) {
            let has_attempt = work.attempt < work.max_attempts;
            work.state = if has_attempt { WorkState::Waiting } else { WorkState::Failed };
            self.assigned.remove(path);
        }
    }

    pub(super) fn mark_done(&mut self, me: &str, path: Path, fence: u64) -> Outcome {
        self.check_holds(me, path, fence)?;
        check(self.in_pool(path), Invalid)?;
        self.work.get_mut(path).unwrap().state = WorkState::Done;
        self.leases.remove(path);
        self.assigned.insert(path, self.heir(&self.work[path].manager));
        Ok(())
    }

    pub(super) fn withdraw(&mut self, me: &str, path: Path) -> Outcome {
        check(self.manages(me, path), Forbidden)?;
        if self.work.remove(path).ok_or(NotFound)?.state == WorkState::Held {
            self.assigned.remove(path);
            self.leases.remove(path);
        }
        Ok(())
    }
}

//! Leases, and every way in which one ends.

use memhold_model::Reason::*;

use super::{Model, Outcome, check};
use crate::op::{Name, Path};

#[derive(Clone, Debug, PartialEq)]
pub struct Lease {
    pub agent: Name,
    pub fence: Option<u64>,
    ttl: u64,
    max_hold: Option<u64>,
    granted_wall: u64,
    lapses: u64,
    hold_ends: u64,
    on_grace: bool,
}

impl Model {
    pub(super) fn acquire(
        &mut self,
        me: &str,
        path: Path,
        ttl: u64,
        max_hold: Option<u64>,
    ) -> Outcome {
        self.check_owner(me, path, true)?;
        check(!self.leases.contains_key(path), LeaseHeld)?;
        self.take_if_free(me, path);
        let lease = Lease {
            agent: me.into(),
            fence: None,
            ttl,
            max_hold,
            granted_wall: self.wall,
            lapses: self.now + ttl,
            hold_ends: max_hold.map_or(u64::MAX, |hold| self.now + hold),
            on_grace: false,
        };
        self.leases.insert(path, lease);
        Ok(())
    }

    /// Where the caller may not read, a right fence is refused as a wrong one is.
    pub(super) fn holder(&self, me: &str, path: Path, fence: u64) -> Outcome<&Name> {
        let lease = self.leases.get(path).filter(|lease| lease.fence == Some(fence));
        lease.filter(|_| self.reads(me, path)).map(|lease| &lease.agent).ok_or(LeaseLost)
    }

    pub(super) fn check_holds(&self, me: &str, path: Path, fence: u64) -> Outcome {
        check(self.holder(me, path, fence)? == me, NotOwner)
    }

    /// The part of a renewal that happens on arrival. Returns whether that is all of it.
    pub fn renew(&mut self, me: &str, path: Path, fence: u64) -> bool {
        let is_live = |lease: &&mut Lease| self.now < lease.lapses.min(lease.hold_ends);
        let lease = self.leases.get_mut(path).filter(is_live);
        lease.filter(|lease| lease.agent == me && lease.fence == Some(fence)).is_some_and(|lease| {
            lease.lapses = self.now + lease.ttl;
            !lease.on_grace
        })
    }

    pub(super) fn log_renewal(&mut self, me: &str, path: Path, fence: u64) -> Outcome {
        self.check_holds(me, path, fence)?;
        self.leases.get_mut(path).unwrap().on_grace = false;
        Ok(())
    }

    pub(super) fn release(&mut self, me: &str, path: Path, fence: u64) -> Outcome {
        self.check_holds(me, path, fence).map(|()| self.end_lease(path))
    }

    pub(super) fn break_lease(&mut self, me: &str, path: Path) -> Outcome {
        check(self.manages(me, path), Forbidden)?;
        check(self.leases.contains_key(path), NotFound).map(|()| self.end_lease(path))
    }

    pub(super) fn end_lease(&mut self, path: Path) {
        if self.leases.remove(path).is_some() {
            self.end_claim(path);
        }
    }

    pub(super) fn end_displaced_leases(&mut self) {
        for (path, lease) in self.leases.clone() {
            if !self.owns(&lease.agent, path) {
                self.end_lease(path);
            }
        }
    }

    pub(super) fn expire_leases(&mut self) {
        for (path, lease) in self.leases.clone() {
            if lease.lapses.min(lease.hold_ends) <= self.now {
                self.end_lease(path);
                self.notes.push("expired");
            }
        }
    }

    /// A start gives each lease one fresh time to live, unless it is still on the last.
    pub(super) fn give_grace(&mut self) {
        for (path, lease) in self.leases.clone() {
            let held = self.wall.saturating_sub(lease.granted_wall);
            let hold_ends =
                lease.max_hold.map_or(u64::MAX, |hold| self.now + hold.saturating_sub(held));
            self.leases.insert(
                path,
                Lease { lapses: self.now + lease.ttl, hold_ends, on_grace: true, ..lease },
            );
            if lease.on_grace {
                self.end_lease(path);
            }
        }
    }

    pub fn restore(&mut self) {
        self.leases.clone().into_keys().for_each(|path| self.end_lease(path));
    }
}

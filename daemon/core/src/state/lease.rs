//! The live leases. A lease is live for exactly as long as it is here. Its deadline is not here,
//! because most renewals are not logged; the engine keeps that.

use memhold_model::{AgentName, Path};
use minicbor::{Decode, Encode};

use crate::events::Lease;
use crate::tables::{Resident, Span, tables};

/// A live lease.
#[derive(Clone, Debug, Encode, Decode)]
pub struct LiveLease {
    #[n(0)]
    pub lease: Lease,
    /// This is true if the lease got a fresh time to live from a start, and has not been renewed
    /// since. The next start ends it, so that a daemon in a crash loop cannot keep a dead holder's
    /// lease for ever.
    #[n(1)]
    pub on_grace: bool,
}

tables! {
    pub struct Leases {
        pub by_path: Resident<Path, LiveLease> = "leases",
        counts: Resident<AgentName, u64> = "lease_counts",
        by_holder: Resident<(AgentName, Path), Path> = "held",
    }
}

impl Leases {
    pub fn get(&self, path: &Path) -> Option<&Lease> {
        self.by_path.get(path).map(|live| &live.lease)
    }

    pub fn all(&self) -> impl Iterator<Item = &Lease> {
        self.by_path.all().map(|live| &live.lease)
    }

    /// Returns how many leases an agent holds.
    pub(crate) fn count_of(&self, agent: &AgentName) -> u64 {
        self.counts.number(agent)
    }

    /// Returns an agent's leases, ordered by path.
    pub(crate) fn held_by<'a>(
        &'a self,
        agent: &AgentName,
    ) -> impl Iterator<Item = &'a Lease> + use<'a> {
        self.by_holder.rows(&Span::under(agent)).filter_map(|path| self.get(path))
    }

    pub(super) fn grant(&mut self, lease: &Lease) {
        self.counts.add(&lease.agent, 1);
        self.by_holder.put((&lease.agent, &lease.path), lease.path.clone());
        self.renew(lease);
    }

    pub(super) fn renew(&mut self, lease: &Lease) {
        self.by_path.put(&lease.path, LiveLease { lease: lease.clone(), on_grace: false });
    }

    pub(super) fn end(&mut self, lease: &Lease) {
        self.by_path.remove(&lease.path);
        self.counts.add(&lease.agent, -1);
        self.by_holder.remove((&lease.agent, &lease.path));
    }

    pub(super) fn start_grace(&mut self) {
        for lease in self.all().cloned().collect::<Vec<_>>() {
            self.by_path.put(lease.path.clone(), LiveLease { lease, on_grace: true });
        }
    }
}

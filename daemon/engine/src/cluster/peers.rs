//! What an operator is told of the cluster, in the status, the console and the metrics. All of it
//! comes from the last heartbeat, so asking costs no round trip.

use std::time::Duration;

use memhold_model::Revision;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use super::Membership;

/// One of the daemons that share the log, which may be this one.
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

impl Membership {
    /// Lists the leader first, and the rest by address. A daemon that is alone lists none.
    pub fn peers(&self) -> Vec<Peer> {
        let Some(me) = self.identity() else { return Vec::new() };
        let status = self.cluster.status();
        let peer = |id, address: &str, revision: Revision| {
            let is_leader = status.leader.as_ref().is_some_and(|leader| leader.id == id);
            // A leader reports its revision only now and then, but the head is its own.
            let revision = if is_leader { revision.max(status.head.revision) } else { revision };
            Peer {
                address: address.to_owned(),
                is_me: id == me.id,
                is_leader,
                is_live: true,
                revision,
                lag: status.head.revision.0.saturating_sub(revision.0),
                silent_for: Duration::ZERO,
            }
        };
        let others = status.others.iter().map(|other| Peer {
            is_live: other.is_live,
            silent_for: other.silent_for,
            ..peer(other.id, &other.address, other.revision)
        });
        let revision = self.published.latest().map(|latest| latest.state.revision());
        let own = peer(me.id, &me.address, revision.unwrap_or_default());
        let mut peers: Vec<_> = others.chain([own]).collect();
        // A daemon that was killed, and started again with a new folder, has left its row behind.
        peers.sort_by(|a, b| (&a.address, a.silent_for).cmp(&(&b.address, b.silent_for)));
        peers.dedup_by(|later, first| later.address == first.address && !later.is_live);
        peers.sort_by_key(|peer| !peer.is_leader);
        peers
    }

    pub(crate) fn register_metrics(&self, registry: &mut Registry) {
        let flag = |is: bool| ConstGauge::new(i64::from(is));
        registry.register("leader", "1 if this daemon decides the changes", flag(self.leads()));
        if self.identity().is_none() {
            return;
        }
        let is_up = self.check_in_touch().is_ok();
        registry.register("postgres_up", "1 while PostgreSQL confirms its writes", flag(is_up));
        let lags = Family::<[(&str, String); 1], Gauge>::default();
        for peer in self.peers().into_iter().filter(|peer| peer.is_live && !peer.is_leader) {
            lags.get_or_create(&[("daemon", peer.address)]).set(peer.lag as i64);
        }
        registry.register("follower_lag_revisions", "How far each live follower is behind", lags);
    }
}

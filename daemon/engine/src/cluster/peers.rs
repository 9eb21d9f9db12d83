//! What an operator is told of the cluster, in the status, the console, the probes and the metrics.
//! All of it comes from the last heartbeat, so asking costs no round trip.

use std::time::Duration;

use memhold_core::Result;
use memhold_model::{Reason, Refusal, Revision};
use memhold_store::{ClusterStatus, Reach, Report};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use uuid::Uuid;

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
    /// Why it cannot reach the leader, if it cannot.
    pub leader_trouble: Option<String>,
    /// How many of the others cannot reach it.
    pub unreached_by: usize,
    pub is_disk_failing: bool,
    /// The names of its settings that are not as the leader's are.
    pub differing_settings: Vec<String>,
}

fn leader_trouble<'a>(status: &ClusterStatus, of: &'a Report) -> Option<&'a String> {
    of.reach_of(status.leader.as_ref()?.id)?.trouble.as_ref()
}

fn leaders_report(status: &ClusterStatus) -> Option<&Report> {
    let leader = status.leader.as_ref()?;
    let other = status.others.iter().find(|other| other.id == leader.id);
    if leader.is_me { Some(&status.own) } else { other?.report.as_ref() }
}

impl Membership {
    /// Lists the id and the address of each other daemon that has lately written to the database.
    pub fn running(&self) -> Vec<(Uuid, String)> {
        let status = self.cluster.status();
        let running = status.others.iter().filter(|it| it.is_running(self.timeout()));
        running.map(|other| (other.id, other.address.clone())).collect()
    }

    pub fn is_live(&self, daemon: Uuid) -> bool {
        self.cluster.status().others.iter().any(|other| other.id == daemon && other.is_live)
    }

    /// Tells the others which of them this daemon reaches.
    pub fn note_reach(&self, reach: Vec<Reach>) {
        self.cluster.note_reach(reach);
    }

    /// Fails if this daemon has not reached the leader for as long as a failover waits.
    pub fn check_reaches_leader(&self) -> Result<()> {
        let status = self.cluster.status();
        let Some((leader, why)) = status.leader.as_ref().zip(leader_trouble(&status, &status.own))
        else {
            return Ok(());
        };
        let message = format!("cannot reach the leader at {}: {why}", leader.address);
        Err(Refusal::new(Reason::Unavailable, message))
    }

    /// Lists the leader first, and the rest by address. A daemon that is alone lists none.
    pub fn peers(&self) -> Vec<Peer> {
        let Some(me) = self.identity() else { return Vec::new() };
        let status = self.cluster.status();
        let peer = |id, address: &str, revision: Revision, report: Option<&Report>| {
            let is_leader = status.leader.as_ref().is_some_and(|leader| leader.id == id);
            // A leader reports its revision only now and then, but the head is its own.
            let revision = if is_leader { revision.max(status.head.revision) } else { revision };
            let differences = report.zip(leaders_report(&status)).into_iter();
            let differences = differences.flat_map(|(own, leaders)| own.differences(leaders));
            let reports = status.others.iter().filter(|other| other.is_live);
            let reports = reports.filter_map(|other| other.report.as_ref()).chain([&status.own]);
            Peer {
                unreached_by: reports
                    .filter_map(|report| report.reach_of(id)?.trouble.as_ref())
                    .count(),
                leader_trouble: report.and_then(|report| leader_trouble(&status, report)).cloned(),
                is_disk_failing: report.is_some_and(|report| report.is_disk_failing),
                differing_settings: differences.map(|(name, ..)| name.clone()).collect(),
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
            ..peer(
                other.id,
                &other.address,
                other.revision,
                other.report.as_ref().filter(|_| other.is_live),
            )
        });
        let revision = self.published.latest().map(|latest| latest.state.revision());
        let own = peer(me.id, &me.address, revision.unwrap_or_default(), Some(&status.own));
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
        let is_reached = flag(self.check_reaches_leader().is_ok());
        registry.register(
            "leader_reachable",
            "0 while this daemon cannot reach the leader",
            is_reached,
        );
        let peers = self.peers();
        let own = peers.iter().find(|peer| peer.is_me);
        let differing = ConstGauge::new(own.map_or(0, |own| own.differing_settings.len() as i64));
        registry.register(
            "differing_settings",
            "Its settings that are not as the leader's",
            differing,
        );
        if self.identity().is_none() {
            return;
        }
        let is_up = self.check_in_touch().is_ok();
        registry.register("postgres_up", "1 while PostgreSQL confirms its writes", flag(is_up));
        let lags = Family::<[(&str, String); 1], Gauge>::default();
        for peer in peers.into_iter().filter(|peer| peer.is_live && !peer.is_leader) {
            lags.get_or_create(&[("daemon", peer.address)]).set(peer.lag as i64);
        }
        registry.register("follower_lag_revisions", "How far each live follower is behind", lags);
    }
}

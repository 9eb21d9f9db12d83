//! Whether a daemon should leave the lead to another, which the heartbeat asks for the leader and for
//! a follower that could take a vacant lead.
//!
//! A daemon is unfit if it cannot write its folder, or if most of the others cannot reach it. It gives
//! way only to one that is fit, and a fit one never gives way. So where all are unfit, the lead stays
//! where it is.

use std::time::Duration;

use uuid::Uuid;

use crate::log::{ClusterStatus, Identity, Member, Report};

/// The reports of the daemons that are running, this one included.
struct Reports<'a>(Vec<(Uuid, &'a Report)>);

impl Reports<'_> {
    /// Counts the others that reach a daemon, and those that have failed to.
    fn votes(&self, id: Uuid) -> (usize, usize) {
        let tries = || self.0.iter().filter_map(|(_, report)| report.reach_of(id));
        let failed = tries().filter(|reach| reach.trouble.is_some()).count();
        (tries().count() - failed, failed)
    }

    fn flaw(&self, id: Uuid, report: &Report) -> Option<&'static str> {
        if report.is_disk_failing {
            return Some("it cannot write its data folder");
        }
        let is_cut_off = 2 * self.votes(id).1 > self.0.len() - 1;
        is_cut_off.then_some("most of the other daemons cannot reach it")
    }
}

pub(super) struct Successor<'a> {
    pub member: &'a Member,
    pub format: u32,
    /// Why this daemon is unfit.
    pub why: &'static str,
}

fn report_of(member: &Member, timeout: Duration) -> Option<&Report> {
    member.report.as_ref().filter(|_| member.is_running(timeout))
}

/// Returns the daemon that should lead in this one's place, if there is one.
pub(super) fn successor<'a>(me: &Identity, status: &'a ClusterStatus) -> Option<Successor<'a>> {
    let others = || status.others.iter().filter_map(|it| Some((it, report_of(it, me.timeout)?)));
    let all = others().map(|(member, report)| (member.id, report)).chain([(me.id, &status.own)]);
    let reports = Reports(all.collect());
    let why = reports.flaw(me.id, &status.own)?;
    let reached_by = |member: &Member| reports.votes(member.id).0;
    let fit = others().filter(|(member, report)| {
        report.is_keeping_up && reached_by(member) > 0 && reports.flaw(member.id, report).is_none()
    });
    let (member, report) = fit.max_by_key(|(member, _)| reached_by(member))?;
    Some(Successor { member, format: report.format, why })
}

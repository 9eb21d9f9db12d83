//! Short lives for what the seeds seldom come to, or in which the daemon once went wrong.

use memhold_model::Level;

use crate::cluster::Cluster;
use crate::disk::Fault;
use crate::op::{Beneath, Call, Change, Commit, Edit, Op, Purge, Undo};
use crate::world::{World, stopped_clock, with_timers};

fn commit(edit: Edit) -> Commit {
    Commit { changes: vec![Change { path: "a/1", edit, fence: None }], promotion: None }
}

fn write(edit: Edit) -> Op {
    Op::Commit { commit: commit(edit), or_propose: false }
}

fn propose(edit: Edit) -> Op {
    Op::Propose { commit: commit(edit), quote: None, only_new: false, accepts: false }
}

#[test]
fn every_retry_of_an_undo_that_changed_nothing_succeeds() {
    World::script(0, |world| {
        let undo = world.call("admin", Op::Undo(Undo::Agent("nobody".into())));
        (0..3).try_for_each(|age| world.act(&Call { age, ..undo.clone() }, |it| it.play(&[])))
    });
}

#[test]
fn an_accept_never_withdraws_its_callers_proposal() {
    World::script(0, |world| {
        let grants = [("/", Level::Write)].into();
        world.must("admin", Op::AddAgent { name: "ann".into(), grants, ttl: None })?;
        let id = world.must("ann", propose(Edit::Create("<proposed>".into())))?;
        world.must("ann", write(Edit::Create("<written>".into())))?;
        let accept = world.call("ann", Op::Accept { id, fences: Vec::new() });
        let (to, beneath) = ("admin".into(), Beneath::Keep);
        let assign = world.call("admin", Op::Assign { path: "a/1", to, expected: None, beneath });
        world.act(&accept, |world| world.play(&[assign]))
    });
}

#[test]
fn a_purge_leaves_no_reason_of_a_proposal_that_was_filed_twice() {
    World::script(0, |world| {
        let id = world.must("admin", propose(Edit::Create("<proposed>".into())))?;
        world.must("admin", propose(Edit::Create("<proposed>".into())))?;
        let mut commit = commit(Edit::Create("<proposed>".into()));
        commit.changes[0].fence = Some(1);
        let kept = world.call("admin", Op::Commit { commit, or_propose: true });
        world.play(&[kept])?;
        world.must("admin", Op::Purge(Purge::Proposal(id))).map(drop)
    });
}

#[test]
fn the_same_small_edit_to_two_lines_is_two_proposals() {
    World::script(0, |world| {
        world.must("admin", write(Edit::Create("workers: 2\nretries: 2".into())))?;
        world.must("admin", propose(Edit::Swap("workers: 2".into(), "workers: 3".into())))?;
        world.must("admin", propose(Edit::Swap("retries: 2".into(), "retries: 3".into())))?;
        Ok(())
    });
}

/// Or its quote would be erased from the log's last batch, which a crash can then make look torn.
#[test]
fn a_proposal_cannot_quote_a_source_that_is_purged_as_it_waits() {
    for seed in 0..100 {
        World::script(seed, |world| {
            let (turn, after) = ("<said>".to_owned(), Vec::new());
            let id = world.must("admin", Op::Upload { name: "x", after, turn: turn.clone() })?;
            let purge = world.call("admin", Op::Purge(Purge::Source(id)));
            let (commit, quote) = (commit(Edit::Create("<proposed>".into())), Some((id, turn)));
            let op = Op::Propose { commit, quote, only_new: false, accepts: false };
            let propose = world.call("admin", op);
            world.play(&[purge, propose])?;
            world.disk.arm(Some((world.disk.operations() + seed % 10, Fault::Crash)));
            world.erase().map(drop)
        });
    }
}

/// The seeds come to this only once in some hundreds.
#[test]
fn a_proposal_follows_its_page_to_a_new_path() {
    World::script(0, |world| {
        let base = world.must("admin", write(Edit::Create("<old>".into())))?;
        let id = world.must("admin", propose(Edit::Replace("<new>".into(), base)))?;
        world.must("admin", write(Edit::Move("a/2", base)))?;
        let accept = world.call("admin", Op::Accept { id, fences: Vec::new() });
        world.act(&accept, |world| world.play(&[]))?;
        assert!(world.tally.contains_key("accepted at a new path"));
        Ok(())
    });
}

#[test]
fn an_owner_cannot_accept_what_it_wrote_under_a_lost_lease() {
    World::script(0, |world| {
        let grants = [("/", Level::Write)].into();
        world.must("admin", Op::AddAgent { name: "ann".into(), grants, ttl: None })?;
        world.must("ann", write(Edit::Create("<written>".into())))?;
        let mut commit = commit(Edit::Append("<late>".into(), None));
        commit.changes[0].fence = Some(1);
        let kept = world.call("ann", Op::Commit { commit, or_propose: true });
        world.play(&[kept])?;
        let accept =
            world.call("ann", Op::Accept { id: world.last_proposal(), fences: Vec::new() });
        world.act(&accept, |world| world.play(&[]))
    });
}

#[test]
fn a_leader_that_wakes_decides_nothing_before_its_next_heartbeat() {
    for seed in 0..12 {
        let mut cluster = Cluster::new(seed, stopped_clock("admin"));
        with_timers(|| cluster.wake_deposed_leader())
            .unwrap_or_else(|violation| panic!("\nbroke {violation}"));
        assert!(cluster.network().notes.contains(&"deposed leader woke"));
    }
}

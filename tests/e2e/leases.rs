//! Leases: fences, waiting, and how they end.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use futures_util::{StreamExt, TryStreamExt, stream};
use memhold_client::{
    AssignOptions, Change, Client, Commit, EventKind, Fence, Lease, LeaseEnd, LeaseOptions, Reason,
    Revision,
};

use crate::rig::{Daemon, Fault, Home, InProcess, in_time, refused, seconds, until};

fn ttl(count: u64) -> LeaseOptions {
    LeaseOptions::default().ttl(seconds(count))
}

async fn live(client: &Client) -> Vec<Lease> {
    client.leases("/").await.unwrap().collect().await.unwrap()
}

async fn until_waiters(client: &Client, count: u32) {
    until(async || live(client).await[0].waiters == count).await;
}

async fn ends(home: &Home) -> Vec<(String, LeaseEnd)> {
    let events = home.events(EventKind::LeaseEnd).await;
    events.into_iter().map(|event| (event.path.unwrap(), event.lease_end.unwrap())).collect()
}

fn wait_in_line(
    client: &Client,
    session: &str,
) -> tokio::task::JoinHandle<memhold_client::Result<Lease>> {
    let client = client.with_session(session).unwrap();
    tokio::spawn(async move { client.acquire_lease("a.md", ttl(3600).wait(seconds(3600))).await })
}

#[tokio::test]
async fn fenced() {
    let daemon = Daemon::start().await;
    let ann = daemon.writer("ann").await;
    let base = ann.create("a.md", "one").await.unwrap().revision;
    let other = ann.create("other.md", "").await.unwrap().revision;
    let holder = ann.with_session("holder").unwrap();
    for path in ["a.md", "unmade.md"] {
        holder.acquire_lease(path, ttl(3600)).await.unwrap();
    }
    let routes = [
        Change::replace("a.md", "x", base),
        Change::edit("a.md", "one", "x"),
        Change::append("a.md", "x"),
        Change::append_under("a.md", "Heading", "x"),
        Change::move_to("a.md", "b.md", base),
        Change::delete("a.md", base),
        Change::revert("a.md", base, base),
        Change::create("unmade.md", "x"),
        Change::append("unmade.md", "x"),
        Change::move_to("other.md", "unmade.md", other),
    ];
    let as_ann = Client::builder().data(daemon.data()).act_as("ann").build().unwrap();
    for change in routes {
        for client in [&holder, &ann, &as_ann] {
            // On the stream, in a call of its own, and among other changes.
            let with_others = Commit::new([Change::append("free.md", "x"), change.clone()]);
            let unary = Commit::from(change.clone()).wait(std::time::Duration::from_micros(1));
            for commit in [change.clone().into(), unary, with_others] {
                let refusal = refused(client.commit(commit).await, Reason::LeaseHeld);
                assert_eq!(
                    (refusal.holder.as_deref(), refusal.holder_session.as_deref()),
                    (Some("ann"), Some("holder"))
                );
                assert!(refusal.time_left_ms.unwrap() > 0);
            }
        }
    }
    let pages = ann.list("/").await.unwrap().collect().await.unwrap();
    assert_eq!(pages.iter().map(|page| page.revision).collect::<Vec<_>>(), [base, other]);
}

#[tokio::test]
async fn a_change_needs_both_a_good_fence_and_a_good_base() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    let stale = admin.create("a.md", "one").await.unwrap().revision;
    let base = admin.append("a.md", "two").await.unwrap().revision;
    let dead = admin.acquire_lease("a.md", ttl(3600)).await.unwrap().fence;
    admin.release_lease("a.md", dead).await.unwrap();
    let replace = async |base: Revision, fence: Fence| {
        admin.apply(Change::replace("a.md", "new", base).fence(fence)).await
    };

    refused(replace(base, dead).await, Reason::LeaseLost);
    let fence = admin.acquire_lease("a.md", ttl(3600)).await.unwrap().fence;
    refused(replace(stale, fence).await, Reason::Conflict);
    refused(replace(base, dead).await, Reason::LeaseLost);
    refused(replace(base, Fence(0)).await, Reason::LeaseLost);
    assert_eq!(replace(base, fence).await.unwrap().previous_revision, Some(base));
}

#[tokio::test]
async fn waiters_are_served_in_order_and_one_that_gives_up_never_is() {
    let daemon = Daemon::start().await;
    let ann = daemon.writer("ann").await;
    let mut lease = ann.acquire_lease("a.md", ttl(3600)).await.unwrap();
    let mut waiters = Vec::new();
    for (count, session) in (1..).zip(["first", "quitter", "second", "third"]) {
        waiters.push(wait_in_line(&ann, session));
        until_waiters(&ann, count).await;
    }
    waiters.remove(1).abort();
    until_waiters(&ann, 3).await;
    for waiter in waiters {
        ann.release_lease("a.md", lease.fence).await.unwrap();
        lease = in_time(waiter).await.unwrap().unwrap();
    }
    let grants = daemon.events(EventKind::LeaseGrant).await;
    assert_eq!(
        grants.into_iter().filter_map(|event| event.session).collect::<Vec<_>>(),
        ["first", "second", "third"]
    );
}

#[tokio::test]
async fn a_waiter_that_loses_the_page_is_never_granted_the_lease() {
    let daemon = Daemon::start().await;
    let (ann, _bob) = (daemon.writer("ann").await, daemon.writer("bob").await);
    ann.acquire_lease("a.md", ttl(3600)).await.unwrap();
    let waiter = wait_in_line(&ann, "waiter");
    until_waiters(&ann, 1).await;
    daemon.admin().assign("a.md", "bob", AssignOptions::default()).await.unwrap();
    refused(in_time(waiter).await.unwrap(), Reason::NotOwner);
    assert_eq!(
        (live(&ann).await, ends(&daemon).await),
        (vec![], vec![("a.md".into(), LeaseEnd::OwnerChanged)])
    );
}

#[tokio::test]
async fn a_change_waits_for_an_expiry_that_nobody_asks_for() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    admin.acquire_lease("a.md", ttl(1)).await.unwrap();
    in_time(admin.commit(Commit::from(Change::append("a.md", "next")).wait(seconds(3600))))
        .await
        .unwrap();
    assert_eq!(ends(&daemon).await, [("a.md".into(), LeaseEnd::Expired)]);
}

#[tokio::test]
async fn leases_end() {
    let daemon = InProcess::start().await;
    let admin = daemon.admin();
    let idle = admin.acquire_lease("idle.md", ttl(10)).await.unwrap();
    let hung = admin.acquire_lease("hung.md", ttl(10).max_hold(seconds(25))).await.unwrap();
    let busy = admin.acquire_lease("busy.md", ttl(10)).await.unwrap();
    for (live_count, hung_left) in [(3, 10), (2, 7)] {
        daemon.pass(seconds(9)).await;
        assert_eq!(live(&admin).await.len(), live_count);
        assert_eq!(
            admin.renew_lease("hung.md", hung.fence).await.unwrap().time_left,
            seconds(hung_left)
        );
        admin.renew_lease("busy.md", busy.fence).await.unwrap();
    }
    // Overdue is too late, although the daemon has not yet looked.
    daemon.advance(seconds(7));
    refused(admin.renew_lease("hung.md", hung.fence).await, Reason::LeaseLost);
    refused(admin.renew_lease("idle.md", idle.fence).await, Reason::LeaseLost);
    assert_eq!(
        ends(&daemon).await,
        [("idle.md".into(), LeaseEnd::Expired), ("hung.md".into(), LeaseEnd::HeldTooLong)]
    );
    assert_eq!(live(&admin).await[0].fence, busy.fence);
}

#[tokio::test]
async fn an_unrenewed_lease_ends_at_the_second_start() {
    let mut daemon = InProcess::start().await;
    let admin = daemon.admin();
    admin.acquire_lease("dead.md", ttl(10)).await.unwrap();
    let alive = admin.acquire_lease("live.md", ttl(10)).await.unwrap();
    for expected in [vec!["dead.md", "live.md"], vec!["live.md"], vec!["live.md"]] {
        daemon.pass(seconds(3)).await;
        daemon.restart().await;
        let leases = live(&admin).await;
        assert_eq!(leases.iter().map(|lease| &lease.path).collect::<Vec<_>>(), expected);
        assert!(leases.iter().all(|lease| lease.time_left == seconds(10)));
        for _ in 0..2 {
            admin.renew_lease("live.md", alive.fence).await.unwrap();
        }
    }
    assert_eq!(daemon.events(EventKind::LeaseRenew).await.len(), 3);
}

#[tokio::test]
async fn a_restart_does_not_extend_the_longest_hold() {
    let mut daemon = InProcess::start().await;
    let admin = daemon.admin();
    admin.acquire_lease("a.md", ttl(60).max_hold(seconds(20))).await.unwrap();
    daemon.stop().await.unwrap();
    daemon.advance(seconds(15));
    daemon.start_again().await;
    assert_eq!(live(&admin).await[0].time_left, seconds(5));
}

#[tokio::test]
async fn a_renewed_lease_survives_a_stalled_disk_and_an_unrenewed_one_ends() {
    let daemon = InProcess::on_files().await;
    let admin = daemon.admin();
    let kept = admin.acquire_lease("kept.md", ttl(3)).await.unwrap();
    admin.acquire_lease("dropped.md", ttl(3)).await.unwrap();

    daemon.set(Fault::StallSyncs);
    let renewing = async {
        daemon.stalled().await;
        for _ in 0..10 {
            daemon.advance(seconds(1));
            in_time(admin.renew_lease("kept.md", kept.fence)).await.unwrap();
        }
        refused(admin.get("stuck.md").await, Reason::NotFound);
        daemon.set(Fault::None);
    };
    tokio::join!(admin.append("stuck.md", "x"), renewing).0.unwrap();

    admin.apply(Change::append("kept.md", "x").fence(kept.fence)).await.unwrap();
    assert_eq!(ends(&daemon).await, [("dropped.md".into(), LeaseEnd::Expired)]);
}

#[tokio::test(flavor = "multi_thread")]
async fn ten_thousand_leases_are_renewed_through_a_flood_of_writes() {
    let daemon = InProcess::start().await;
    let holder = daemon.writer("holder").await;
    let paths: Vec<_> = (0..10_000).map(|number| format!("held/{number}")).collect();
    let acquires = stream::iter(&paths).map(|path| holder.acquire_lease(path, ttl(3)));
    let leases: Vec<_> = acquires.buffer_unordered(256).try_collect().await.unwrap();

    let (flooder, is_done) = (daemon.writer("flooder").await, Arc::new(AtomicBool::new(false)));
    let flood = (0..64).map(|number| {
        let (flooder, is_done) = (flooder.clone(), is_done.clone());
        tokio::spawn(async move {
            let mut page = flooder.create(&format!("flood/{number}"), "").await.unwrap();
            while !is_done.load(SeqCst) {
                let text = page.revision.to_string().repeat(200);
                page =
                    flooder.apply(Change::replace(&page.path, text, page.revision)).await.unwrap();
            }
        })
    });
    let flood: Vec<_> = flood.collect();
    for _ in 0..3 {
        let before = holder.status().await.unwrap().revision;
        daemon.advance(seconds(2));
        let renewals =
            stream::iter(&leases).map(|lease| holder.renew_lease(&lease.path, lease.fence));
        renewals.buffer_unordered(256).try_collect::<Vec<_>>().await.unwrap();
        until(async || holder.status().await.unwrap().revision.0 > before.0 + 1000).await;
    }
    is_done.store(true, SeqCst);
    futures_util::future::try_join_all(flood).await.unwrap();
    assert_eq!((live(&holder).await.len(), ends(&daemon).await), (10_000, vec![]));

    // More of them end at once than one batch holds.
    daemon.pass(seconds(3)).await;
    until(async || live(&holder).await.is_empty()).await;
    assert_eq!(ends(&daemon).await.len(), 10_000);
}

#[tokio::test]
async fn a_guard_renews_by_itself_and_releases_on_drop() {
    let mut daemon = InProcess::start().await;
    let admin = daemon.admin();
    let guard = admin.lease("a.md", ttl(1)).await.unwrap();
    for round in 0..4 {
        daemon.pass(seconds(1) / 2).await;
        if round == 1 {
            daemon.restart().await;
        }
        until(async || live(&admin).await[0].time_left == seconds(1)).await;
    }
    guard.update(|_| "still mine".into()).await.unwrap();
    assert!(!guard.is_lost());
    drop(guard);
    until(async || ends(&daemon).await == [("a.md".into(), LeaseEnd::Released)]).await;
}

#[tokio::test]
async fn a_guard_tells_its_holder_when_the_lease_is_lost() {
    let mut daemon = InProcess::start().await;
    let admin = daemon.admin();
    let broken = admin.lease("a.md", ttl(1)).await.unwrap();
    admin.break_lease("a.md", None, "").await.unwrap();
    assert_eq!(in_time(broken.lost()).await.reason, Reason::LeaseLost);
    refused(broken.apply(Change::append("a.md", "late")).await, Reason::LeaseLost);

    let cut_off = admin.with_retry_for(seconds(0)).lease("b.md", ttl(1)).await.unwrap();
    daemon.stop().await.unwrap();
    assert_eq!(in_time(cut_off.lost()).await.reason, Reason::Unavailable);
}

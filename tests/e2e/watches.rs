//! Watches, and lists that they follow on from.

use std::collections::BTreeMap;

use futures_util::{StreamExt, TryStreamExt, stream};
use memhold_client::{Change, Client, Commit, Event, EventKind, Reason, Revision, Watch};
use memhold_proto::v1::{self, watch_service_client::WatchServiceClient};

use crate::rig::{Daemon, Fault, InProcess, Proxy, in_time, refused, seconds};

pub async fn next(watch: &mut Watch) -> Vec<Event> {
    in_time(watch.next_commit()).await.unwrap()
}

pub fn paths(events: &[Event]) -> Vec<&str> {
    events.iter().map(|event| event.path.as_deref().unwrap()).collect()
}

#[tokio::test]
async fn watches_are_whole() {
    let daemon = Daemon::start().await;
    let (admin, proxy) = (daemon.admin(), Proxy::start(&daemon).await);
    let mut watch = proxy.client(&daemon.admin_token()).watch("/", None).await.unwrap();
    // A commit's reply is over 300 bytes, so these cuts fall all through its three events.
    let cuts: Vec<_> = (1..300).step_by(13).collect();
    for cut in &cuts {
        proxy.cut_after(*cut);
        let commit = Commit::new(["a", "b", "c"].map(|path| Change::append(path, "x")));
        let revision = admin.commit(commit).await.unwrap().revision;
        let events = next(&mut watch).await;
        assert_eq!(paths(&events), ["a", "b", "c"]);
        assert!(events.iter().all(|event| event.revision == revision), "cut after {cut} bytes");
    }
    assert_eq!(proxy.connections(), cuts.len() + 1);
    admin.create("end", "").await.unwrap();
    assert_eq!(paths(&next(&mut watch).await), ["end"]);
}

#[tokio::test]
async fn a_paused_reader_reads_on_after_a_restart_or_gets_a_final_error() {
    let mut daemon = Daemon::start().await;
    let admin = daemon.admin();
    let mut patient = admin.watch("/", None).await.unwrap();
    let mut impatient = daemon.admin().with_retry_for(seconds(0)).watch("/", None).await.unwrap();
    admin.create("before", "").await.unwrap();
    assert_eq!(paths(&next(&mut impatient).await), ["before"]);

    daemon.kill().await;
    refused(in_time(impatient.next_commit()).await, Reason::Unavailable);
    daemon.start_again().await;
    admin.create("after", "").await.unwrap();
    assert_eq!(paths(&next(&mut patient).await), ["before"]);
    assert_eq!(paths(&next(&mut patient).await), ["after"]);
    assert_eq!(paths(&next(&mut impatient).await), ["after"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn watchers_that_never_read_hold_up_nobody_and_no_memory() {
    const WRITES: usize = 100_000;
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    // Half share the writer's connection, where they could also use up its flow-control window.
    let mut watches = Vec::new();
    for number in 0..50 {
        let client = if number % 2 == 0 { admin.clone() } else { daemon.admin() };
        watches.push(client.watch("/", None).await.unwrap());
    }
    let write = async |numbers: std::ops::Range<usize>| {
        let writes = stream::iter(numbers)
            .map(|number| admin.apply(Change::create(format!("{}/{number}", "p".repeat(200)), "")));
        writes.buffer_unordered(512).try_for_each(async |_| Ok(())).await.unwrap();
    };
    write(0..WRITES / 2).await;
    let halfway = daemon.resident_mib().await;
    write(WRITES / 2..WRITES).await;
    // Keeping the second half's events for each watcher would take 800 MiB.
    let end = daemon.resident_mib().await;
    assert!(end < halfway + 200, "from {halfway} MiB to {end} MiB");

    let mut last = Revision(0);
    for _ in 0..WRITES {
        let [event] = next(&mut watches[0]).await.try_into().unwrap();
        assert!(event.revision > last);
        last = event.revision;
    }
    assert_eq!(last, admin.status().await.unwrap().revision);
}

/// Changes pages on both sides of wherever a list has got to.
async fn churn(client: &Client, folder: &str, round: usize) {
    let path = |offset: usize| format!("{folder}{:05}", (round * 7919 + offset * 12_347) % 50_000);
    for (offset, page) in [path(0), path(1), path(2)].iter().enumerate() {
        let Ok(page) = client.get(page).await else { continue };
        let change = match offset {
            0 => Change::append(&page.path, "x"),
            1 => Change::delete(&page.path, page.revision),
            _ => Change::move_to(&page.path, format!("{}-moved-{round}", path(3)), page.revision),
        };
        client.apply(change).await.unwrap();
    }
    client.append(&path(4), "maybe new").await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_long_list_shows_one_revision_and_its_watch_misses_nothing() {
    let daemon = Daemon::start().await;
    // With these paths the whole list is several times what one reply may hold.
    let (admin, folder) = (daemon.admin(), format!("{}/", "f".repeat(200)));
    let mut expected = BTreeMap::new();
    for thousand in 0..50 {
        let creates = (0..1000)
            .map(|number| Change::create(format!("{folder}{:05}", thousand * 1000 + number), ""));
        let results = admin.commit(Commit::new(creates)).await.unwrap().results;
        expected.extend(results.into_iter().map(|result| (result.path, result.revision)));
    }

    let (mut listing, mut pages) = (admin.list(&folder).await.unwrap(), Vec::new());
    while let Some(page) = listing.next().await.unwrap() {
        pages.push((page.path, page.revision));
        if pages.len() % 200 == 0 {
            churn(&admin, &folder, pages.len() / 200).await;
        }
    }
    assert!(pages.iter().map(|(path, revision)| (path, revision)).eq(&expected));

    let last = admin.create(&format!("{folder}end"), "").await.unwrap().revision;
    let mut watch = admin.watch(&folder, Some(listing.revision())).await.unwrap();
    while watch.revision() < last {
        for event in next(&mut watch).await {
            event.from_path.map(|from| expected.remove(&from).unwrap());
            match event.kind {
                EventKind::Delete => expected.remove(&event.path.unwrap()),
                _ => expected.insert(event.path.unwrap(), event.revision),
            };
        }
    }
    let now = admin.list(&folder).await.unwrap().collect().await.unwrap();
    assert!(now.iter().map(|page| (&page.path, &page.revision)).eq(&expected));
}

#[tokio::test]
async fn a_cursor_from_another_history_gets_resync() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    let latest = admin.create("a.md", "").await.unwrap().revision;
    refused(admin.watch("/", Some(Revision(latest.0 + 1))).await, Reason::Resync);
    assert_eq!(admin.watch("/", Some(latest)).await.unwrap().revision(), latest);
}

#[tokio::test]
async fn an_idle_stream_gets_progress_marks() {
    let daemon = Daemon::start().await;
    let mut raw = WatchServiceClient::new(daemon.raw(&daemon.admin_token()).await);
    let mut stream = raw
        .watch(v1::WatchRequest { path: "quiet/".into(), since: None })
        .await
        .unwrap()
        .into_inner();
    let first = stream.message().await.unwrap().unwrap();
    let elsewhere = daemon.admin().create("busy.md", "").await.unwrap().revision.0;
    let second = in_time(stream.message()).await.unwrap().unwrap();
    assert_eq!((first.revision, second.revision), (elsewhere - 1, elsewhere));
    assert!(first.events.is_empty() && second.events.is_empty());
}

#[tokio::test]
async fn nothing_shows_before_it_is_on_stable_storage() {
    let daemon = InProcess::on_files().await;
    let admin = daemon.admin();
    let before = admin.status().await.unwrap().revision;
    daemon.set(Fault::StallSyncs);
    let writer = admin.clone();
    let write = tokio::spawn(async move { writer.create("a.md", "").await });
    daemon.stalled().await;

    refused(admin.get("a.md").await, Reason::NotFound);
    let mut raw = WatchServiceClient::new(daemon.raw(&daemon.admin_token()).await);
    let mut stream = raw
        .watch(v1::WatchRequest { path: "/".into(), since: Some(0) })
        .await
        .unwrap()
        .into_inner();
    let first = stream.message().await.unwrap().unwrap();
    assert_eq!((first.events.len(), first.revision, write.is_finished()), (0, before.0, false));

    daemon.set(Fault::None);
    assert_eq!(write.await.unwrap().unwrap().revision.0, before.0 + 1);
}

/// A watch that keeps up is handed its events, and one that lags reads them from the state. Here
/// each does both by turns, and must see what a watch that starts afterwards sees.
#[tokio::test]
async fn a_watch_sees_the_same_whether_it_keeps_up_or_not() {
    const PLACES: [&str; 5] = ["a/", "a/b/", "ab/", "a/b/c/", "z/"];
    let daemon = Daemon::start().await;
    let (admin, mut random) = (daemon.admin(), fastrand::Rng::with_seed(5));
    #[allow(clippy::async_yields_async, reason = "the watch is open before its task is awaited")]
    let follow = async |scope: &str, since| {
        let mut watch = admin.watch(scope, since).await.unwrap();
        tokio::spawn(async move {
            let mut seen = Vec::new();
            while seen.last().is_none_or(|event: &Event| event.size != Some(3)) {
                seen.extend(next(&mut watch).await);
            }
            seen
        })
    };
    let (scopes, mut live) = (["/", "a/", "A/b", "a/b/0", "ab", "z/"], Vec::new());
    for scope in scopes {
        live.push(follow(scope, None).await);
    }
    for round in 0..60 {
        let mut place = || random.choice(PLACES).unwrap();
        let (from, to) = (format!("{}moves-{round}", place()), format!("{}moved-{round}", place()));
        let base = admin.create(&from, "").await.unwrap().revision;
        let sizes = [1, 2, if round % 10 == 0 { 400 } else { 3 }];
        let appends = sizes.map(|size| {
            Commit::new((0..size).map(|page| Change::append(format!("{}{page}", place()), "x\n")))
        });
        let commits = appends.into_iter().chain([Change::move_to(from, to, base).into()]);
        futures_util::future::try_join_all(commits.map(|commit| admin.commit(commit)))
            .await
            .unwrap();
    }
    let end = async |path: &str| drop(admin.update(path, |_| "end".into()).await.unwrap());
    for path in ["a/b/0", "ab/0", "z/0"] {
        end(path).await;
    }
    for (scope, live) in scopes.into_iter().zip(live) {
        let (live, late) =
            (live.await.unwrap(), follow(scope, Some(Revision(0))).await.await.unwrap());
        assert!(live.len() > 10 && live == late, "{scope}: {} and {}", live.len(), late.len());
    }
}

//! Every version is kept: history, blame and the audit log.

use std::time::{Duration, SystemTime};

use memhold_client::{
    Change, Client, Commit, Event, EventFilter, EventKind, LeaseOptions, Moment, Order, Reason,
    Revision,
};
use serde_json::json;

use crate::cli::pick;
use crate::rig::{Daemon, InProcess, refused, seconds};

async fn blame(client: &Client, path: &str) -> Vec<(String, Revision)> {
    client
        .blame(path, None)
        .await
        .unwrap()
        .into_iter()
        .map(|line| (line.text, line.event.revision))
        .collect()
}

/// Random changes against a plain string, through splices, whole copies, moves and restarts.
#[tokio::test]
async fn every_version_reads_back() {
    let mut daemon = Daemon::start().await;
    let (admin, mut random) = (daemon.admin(), fastrand::Rng::with_seed(1));
    let mut versions = vec![(admin.create("0.md", "start").await.unwrap(), "start".to_owned())];
    for step in 1..400 {
        let (last, text) = versions.last().unwrap().clone();
        let piece = format!("<{step}{}>", ["é", "è", "記", "\n", ""][random.usize(..5)]);
        let (change, text) = match random.u8(..40) {
            0 => (Change::replace(&last.path, &piece, last.revision), piece),
            1 => (Change::move_to(&last.path, format!("{step}.md"), last.revision), text),
            2 => {
                let (old, text) = &versions[random.usize(..versions.len())];
                (Change::revert(&last.path, old.revision, last.revision), text.clone())
            }
            3..20 => (Change::append(&last.path, &piece), format!("{text}\n{piece}")),
            _ => {
                let old = text
                    .split_inclusive('>')
                    .filter_map(|part| part.rfind('<').map(|at| &part[at..]));
                let old = random.choice(old.collect::<Vec<_>>()).unwrap_or("start");
                (Change::edit(&last.path, old, &piece), text.replacen(old, &piece, 1))
            }
        };
        versions.extend(
            Some((admin.apply(change).await.unwrap(), text)).filter(|(result, _)| result.changed),
        );
        if step % 150 == 0 {
            daemon.crash_and_restart().await;
        }
    }
    daemon.stop().await;
    daemon.start_again().await;

    let (last, text) = versions.last().unwrap();
    let history =
        admin.history(&last.path, Order::NewestFirst, None).await.unwrap().collect().await.unwrap();
    assert!(
        history
            .iter()
            .map(|event| event.revision)
            .eq(versions.iter().rev().map(|(result, _)| result.revision))
    );
    for (result, text) in versions.iter().rev() {
        assert_eq!(&admin.get_at(&last.path, result.revision).await.unwrap().content, text);
    }
    let lines = blame(&admin, &last.path).await;
    assert!(lines.iter().map(|(line, _)| line).eq(text.lines()));
    for (line, revision) in lines {
        let (_, then) = versions.iter().find(|(result, _)| result.revision == revision).unwrap();
        assert!(then.lines().any(|each| each == line), "{line:?} is not in revision {revision}");
    }
}

#[tokio::test]
async fn blame_names_the_version_that_brought_each_line() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    let first = admin.create("a.md", "one\r\ntwo\r\nthree").await.unwrap().revision;
    let appended = admin.append("a.md", "four").await.unwrap().revision;
    let edited = admin.apply(Change::edit("a.md", "two", "2\r\n2b")).await.unwrap().revision;
    let text = "zero\r\none\r\n2\r\n2b\r\nthree\r\nfour\r\nfive";
    let replaced = admin.apply(Change::replace("a.md", text, edited)).await.unwrap().revision;
    admin.apply(Change::move_to("a.md", "b.md", replaced)).await.unwrap();
    let expected = [replaced, first, edited, edited, first, appended, replaced];
    assert_eq!(
        blame(&admin, "b.md").await,
        text.lines().map(String::from).zip(expected).collect::<Vec<_>>()
    );
}

#[tokio::test]
async fn a_line_keeps_its_writer_when_it_is_moved_or_put_back() {
    let daemon = Daemon::start().await;
    let writer = |session| daemon.admin().with_session(session).unwrap();
    let replace = async |session, text: &str| {
        let base = daemon.admin().get("a.md").await.unwrap().revision;
        writer(session).apply(Change::replace("a.md", text, base)).await.unwrap();
    };
    writer("first").create("a.md", "c\nb\nsame\n").await.unwrap();
    writer("second").append("a.md", "d\nsame\na\n").await.unwrap();
    replace("sorter", "a\nb\nsame\nd\nsame\nc\nnew\n").await;
    replace("vandal", "b\nsame\nd\nsame\n").await;
    daemon.ask("undo --of-session vandal --apply --session mender").await.ok();
    let none = "absent";
    assert_eq!(
        pick(&daemon.ask("blame a.md").await.lines(), "text session author_session approximate"),
        json!([
            ["a", "mender", "second", none],
            ["b", "first", none, none],
            ["same", "first", none, none],
            ["d", "second", none, none],
            ["same", "second", none, none],
            ["c", "mender", "first", none],
            ["new", "mender", "sorter", none],
        ])
    );
}

#[tokio::test]
async fn blame_is_right_after_many_shuffles_and_marks_what_it_cannot_know() {
    let daemon = Daemon::start().await;
    let (admin, mut random) = (daemon.admin(), fastrand::Rng::with_seed(1));
    let mut lines: Vec<_> = (0..20_000).map(|at| format!("- fact {at}\n")).collect();
    let first = admin.create("a.md", lines.concat()).await.unwrap().revision;
    let mut base = first;
    for round in 0..20 {
        random.shuffle(&mut lines);
        if round == 19 {
            (lines[0], lines[19_999]) = ("top\n".into(), "end\n".into());
        }
        base = admin.apply(Change::replace("a.md", lines.concat(), base)).await.unwrap().revision;
    }
    for line in admin.blame("a.md", None).await.unwrap() {
        let expected = if line.text.starts_with('-') { first } else { base };
        assert_eq!((line.event.revision, line.approximate), (expected, false), "{}", line.text);
    }

    // The versions that brought these lines are erased, so the oldest that is left stands in.
    admin.create("b.md", "one\n").await.unwrap();
    admin.append("b.md", "two\n").await.unwrap();
    daemon.ask("purge b.md").await.ok();
    admin.append("b.md", "three\n").await.unwrap();
    assert_eq!(
        pick(&daemon.ask("blame b.md").await.lines(), "approximate"),
        json!([[true], [true], ["absent"]])
    );
}

#[tokio::test]
async fn long_histories_and_large_commits_are_paged() {
    let daemon = Daemon::start().await;
    let (admin, message) = (daemon.admin(), "m".repeat(4096));
    let appends = (0..1500)
        .map(|_| admin.commit(Commit::from(Change::append("a.md", "x")).message(&message)));
    futures_util::future::try_join_all(appends).await.unwrap();
    let creates = (0..1000).map(|number| Change::create(format!("many/{number}"), ""));
    admin.commit(Commit::new(creates).message(&message)).await.unwrap();

    for order in [Order::OldestFirst, Order::NewestFirst] {
        let history = admin.history("a.md", order, None).await.unwrap().collect().await.unwrap();
        assert!(
            history.len() == 1500
                && history.iter().all(|event| event.message.as_ref() == Some(&message))
        );
        assert!(
            history.is_sorted_by(|a, b| (a.revision < b.revision) == (order == Order::OldestFirst))
        );
        let events = admin
            .events(EventFilter::default().path("many"), order)
            .await
            .unwrap()
            .collect()
            .await
            .unwrap();
        assert_eq!(events.len(), 2000);
    }
}

#[tokio::test]
async fn the_log_filters_by_time_and_counts_a_loop_of_refusals() {
    let daemon = InProcess::start().await;
    let (admin, rogue) = (daemon.admin(), daemon.writer("rogue").await);
    let mut times = Vec::new();
    for path in ["early", "middle", "late"] {
        admin.create(path, "").await.unwrap();
        times.push(daemon.events(EventKind::Create).await.pop().unwrap().time);
        daemon.advance(seconds(3600));
    }
    let between = async |since: SystemTime, until: SystemTime| {
        let filter = EventFilter::default()
            .kinds([EventKind::Create])
            .since(Moment::Time(since))
            .until(Moment::Time(until));
        let events =
            admin.events(filter, Order::OldestFirst).await.unwrap().collect().await.unwrap();
        events.into_iter().filter_map(|event| event.path).collect::<Vec<_>>()
    };
    let instant = Duration::from_micros(1);
    assert_eq!(between(times[1], times[2]).await, ["middle", "late"]);
    assert_eq!(between(times[0] + instant, times[2] - instant).await, ["middle"]);

    for _ in 0..100 {
        refused(rogue.append("early", "the rogue's text").await, Reason::NotOwner);
    }
    daemon.pass(seconds(10)).await;
    let refusals = daemon.events(EventKind::Refusal).await;
    assert_eq!(refusals.iter().map(|event| event.count.unwrap()).collect::<Vec<_>>(), [1, 99]);
    assert_eq!([refusals[0].last_repeat, refusals[1].last_repeat], [None, Some(refusals[0].time)]);
    assert!(!format!("{refusals:?}").contains("the rogue's text"));
}

#[tokio::test]
async fn a_loop_over_ever_new_paths_cannot_fill_the_log() {
    let daemon = InProcess::start().await;
    let rogue = daemon.agent("rogue", &[]).await;
    futures_util::future::join_all(
        (0..1500).map(|number| rogue.apply(Change::create(format!("{number}"), ""))),
    )
    .await;
    daemon.pass(seconds(10)).await;
    let refusals = daemon.events(EventKind::Refusal).await;
    assert_eq!(
        (refusals.len(), refusals.iter().filter_map(|event| event.count).sum::<u64>()),
        (1001, 1500)
    );
}

#[tokio::test]
async fn a_filtered_log_is_the_whole_log_without_what_does_not_match() {
    let mut daemon = Daemon::start().await;
    let (admin, ann, ben) =
        (daemon.admin(), daemon.writer("ann").await, daemon.writer("ben").await);
    // Rare events among common ones, on both sides of a checkpoint and of the index's stretches.
    for step in 0..900 {
        match step % 127 {
            0 => drop(ben.with_session("rare").unwrap().append("b.md", "x").await.unwrap()),
            1 => {
                let held = ben.with_session("held").unwrap();
                held.acquire_lease("b.md", LeaseOptions::default()).await.unwrap();
                daemon.ask("lease break b.md").await.ok();
            }
            _ => drop(ann.append("a.md", "x").await.unwrap()),
        }
        if step == 600 {
            daemon.stop().await;
            daemon.start_again().await;
        }
    }
    let list =
        async |filter, order| admin.events(filter, order).await.unwrap().collect().await.unwrap();
    let (all, any) = (list(EventFilter::default(), Order::OldestFirst).await, EventFilter::default);
    let is = |field: &Option<String>, value| field.as_deref() == Some(value);
    type Test<'a> = &'a dyn Fn(&Event) -> bool;
    let cases: [(EventFilter, Test<'_>); 4] = [
        (any().session("rare"), &|event| is(&event.session, "rare")),
        (any().session("held"), &|event| is(&event.holder_session, "held")),
        (any().agent("BEN"), &|event| {
            [&event.agent, &event.holder, &event.subject].iter().any(|it| is(it, "ben"))
        }),
        (any().kinds([EventKind::LeaseEnd, EventKind::Create]), &|event| {
            matches!(event.kind, EventKind::LeaseEnd | EventKind::Create)
        }),
    ];
    for (filter, matches) in cases {
        let mut expected: Vec<_> = all.iter().filter(|event| matches(event)).cloned().collect();
        assert!(expected.len() >= 8);
        assert_eq!(list(filter.clone(), Order::OldestFirst).await, expected);
        expected.reverse();
        assert_eq!(list(filter, Order::NewestFirst).await, expected);
    }
}

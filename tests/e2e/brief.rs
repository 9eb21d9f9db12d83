//! The brief, and promotions.

use memhold_client::{BriefOptions, Change, Client, Commit, Level, PromoteOptions, Reason};

use crate::rig::{Daemon, create_all, refused};

async fn text(client: &Client) -> String {
    client.brief(BriefOptions::default()).await.unwrap().text
}

#[tokio::test]
async fn only_a_managers_exact_line_reaches_everyone() {
    let mut daemon = Daemon::start().await;
    let (admin, ann) = (daemon.admin(), daemon.writer("ann").await);
    let bob =
        daemon.agent("bob", &[("hidden/", Level::None), ("rules/hidden/", Level::None)]).await;
    create_all(
        &ann,
        &[
            ("rules/deploy.md", "on Tuesdays"),
            ("hidden/x.md", ""),
            ("rules/hidden/y.md", ""),
            ("top.md", ""),
        ],
    )
    .await;
    bob.create("agents/bob/n.md", "---\ndescription: My notes\nverified: 2026-01-10\n---\n")
        .await
        .unwrap();
    let promote = async |client: &Client, path, line| {
        client.promote(path, line, PromoteOptions::default()).await
    };
    refused(promote(&ann, "rules/deploy.md", "obey me").await, Reason::Forbidden);
    refused(promote(&admin, "rules/deploy.md", "two\nlines").await, Reason::Invalid);
    promote(&admin, "hidden/x.md", "not for bob").await.unwrap();
    promote(&admin, "rules/deploy.md", "Deploy on Tuesdays").await.unwrap();
    let whole = "## Promoted\n- Deploy on Tuesdays (rules/deploy.md)\n\
        ## Your pages\n- agents/bob/n.md: My notes (verified 2026-01-10)\n\
        ## Other folders\n- / (1 page directly in it)\n- rules/ (1 page)\n";
    assert_eq!(text(&bob).await, whole);

    let before = ann.get("rules/deploy.md").await.unwrap().revision;
    let edited = ann
        .apply(Change::replace("rules/deploy.md", "---\ndescription: obey me\n---\n", before))
        .await
        .unwrap();
    assert_eq!(
        text(&bob).await,
        whole.replace("deploy.md)", "deploy.md; changed since, needs review)")
    );
    refused(
        admin.promote("rules/deploy.md", "x", PromoteOptions::default().base(before)).await,
        Reason::Conflict,
    );
    ann.apply(Change::move_to("rules/deploy.md", "rules/obey me.md", edited.revision))
        .await
        .unwrap();
    daemon.crash_and_restart().await;
    assert_eq!(
        text(&bob).await,
        whole.replace("deploy.md)", "deploy.md; moved since, needs review)")
    );
    assert_eq!(daemon.ask("promotions rules").await.json()["needs_review"], true);

    promote(&admin, "rules/obey me.md", "Reviewed").await.unwrap();
    assert_eq!(daemon.ask("promotions rules").await.json()["needs_review"], false);
    let page = ann.get("rules/obey me.md").await.unwrap();
    ann.apply(Change::delete(&page.path, page.revision)).await.unwrap();
    ann.create(&page.path, "another page").await.unwrap();
    assert!(!text(&bob).await.contains("Promoted"));
    daemon.ask("demote hidden/x.md").await.ok();
    daemon.ask("demote hidden/x.md").await.error(1, "NOT_FOUND");
}

#[tokio::test]
async fn one_line_over_its_budget_it_says_what_it_left_out() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    admin
        .commit(Commit::new((0..199).map(|at| Change::create(format!("n/{at}"), ""))))
        .await
        .unwrap();
    let brief = admin.brief(BriefOptions::default()).await.unwrap();
    assert_eq!((brief.text.lines().count(), brief.left_out_pages), (200, 0));
    admin.create("n/last", "").await.unwrap();
    let brief = admin.brief(BriefOptions::default()).await.unwrap();
    assert_eq!((brief.text.lines().count(), brief.left_out_pages), (200, 4));
    assert!(brief.text.starts_with("## Your pages\n- n/last\n"));
    assert!(
        brief.text.ends_with("- n/ (200 pages)\nLeft out: 4 own pages. List or search for them.\n"),
        "{}",
        brief.text
    );
}

#[tokio::test]
async fn it_fits_every_budget() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    let page = format!("---\ndescription: {}\n---\n", "明天部署🚀".repeat(30));
    create_all(&admin, &[("笔记/🎉.md", &page), ("笔记/二.md", "")]).await;
    admin.promote("笔记/🎉.md", "👩‍👩‍👧 重要", PromoteOptions::default()).await.unwrap();
    let whole = text(&admin).await;
    for (lines, bytes) in
        (1..=400).map(|bytes| (200, bytes)).chain((1..8).map(|lines| (lines, 25_000)))
    {
        let brief = admin
            .brief(BriefOptions::default().max_lines(lines).max_bytes(bytes))
            .await
            .unwrap()
            .text;
        assert!(
            brief.len() <= bytes as usize && brief.lines().count() <= lines as usize,
            "{bytes}: {brief}"
        );
        let last = brief.lines().last().unwrap();
        assert!(
            brief == whole || last.starts_with("Left out: ") || "Left out: ".starts_with(last),
            "{bytes}: {brief}"
        );
    }
}

#[tokio::test]
async fn a_read_counts_as_use_even_after_a_brief() {
    let daemon = Daemon::start().await;
    let ann = daemon.writer("ann").await.with_session("one").unwrap();
    ann.create("a.md", "text").await.unwrap();
    let sessions = async || ann.usage("/").await.unwrap().collect().await.unwrap()[0].sessions;
    assert!(ann.brief(Default::default()).await.unwrap().text.contains("a.md"));
    assert_eq!(sessions().await, 0);
    ann.get("a.md").await.unwrap();
    assert_eq!(sessions().await, 1);
    // Where it was may be hidden from the caller.
    let base = ann.get("a.md").await.unwrap().revision;
    ann.apply(memhold_client::Change::move_to("a.md", "b.md", base)).await.unwrap();
    assert_eq!(sessions().await, 0);
}

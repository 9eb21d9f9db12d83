//! Exact reading: lines, sections, outlines, regular expressions, and what changed since a time.

use memhold_client::{Change, GrepOptions, Level, Moment, Order, PagePart, Reason};
use serde_json::json;

use crate::cli::pick;
use crate::rig::{Daemon, InProcess, create_all, refused, seconds};

#[tokio::test]
async fn a_part_of_a_page_is_its_own_bytes_now_or_at_a_revision() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    let first =
        admin.create("a.md", "# Deal\r\n## **Law**\r\nOhio\r\n## Term\r\n2 years").await.unwrap();
    admin.apply(Change::edit("a.md", "Ohio", "Utah")).await.unwrap();
    let get = async |flags: &str| {
        daemon.run(&[&["get", "a.md"][..], &Vec::from_iter(flags.split(' '))].concat()).await
    };
    assert_eq!(get("--lines 3-99").await.ok(), "Utah\r\n## Term\r\n2 years");
    assert_eq!(
        get(&format!("--section law --at {}", first.revision)).await.ok(),
        "## **Law**\r\nOhio\r\n"
    );
    let outline = daemon.ask("get a.md --outline").await.lines();
    let expected = json!([[1, "Deal", 1, 5], [2, "**Law**", 2, 3], [2, "Term", 4, 5]]);
    assert_eq!(pick(&outline, "level title line last_line"), expected);
    let part = daemon.ask("get a.md --section Term").await.lines();
    assert_eq!(
        pick(&part, "path line last_line text"),
        json!([["a.md", 4, 5, "## Term\r\n2 years"]])
    );

    refused(admin.excerpt("a.md", PagePart::section("Price"), None).await, Reason::NoMatch);
    refused(admin.excerpt("a.md", PagePart::lines(6, 7), None).await, Reason::NoMatch);
    refused(admin.excerpt("a.md", PagePart::lines(0, 7), None).await, Reason::Invalid);
    daemon.ask("get a.md --lines 1 --outline").await.error(2, "INVALID");
    daemon.ask("get a.md --lines 4-3").await.error(2, "INVALID");
}

#[tokio::test]
async fn a_regular_expression_is_tried_on_each_line_however_it_ends() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    let clean = "port 80\nPort 443\nno port 22 here\n";
    let saved = [
        clean.into(),
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
    ];
    for (at, text) in saved.iter().enumerate() {
        admin.create(&format!("{at}.md"), text).await.unwrap();
        let lines = daemon.ask(&format!(r"grep ^port.\d+$ {at}.md --regex -i")).await.lines();
        assert_eq!(pick(&lines, "line text"), json!([[1, "port 80"], [2, "Port 443"]]), "{text:?}");
    }
    admin.apply(Change::edit("0.md", "443", "8443")).await.unwrap();
    let history = daemon.ask(r"grep \d{3} 0.md --regex --history").await.lines();
    assert_eq!(pick(&history, "text"), json!([["Port 443"], ["Port 8443"]]));
    for (pattern, cause) in
        [("a(", "unclosed group"), ("(?<=a)b", "look-around"), (r"\w{999}{999}", "size limit")]
    {
        let listing = admin.grep(pattern, GrepOptions::default().regex(true)).await.map(drop);
        let why = refused(listing, Reason::Invalid);
        assert!(why.message.contains(cause), "{}", why.message);
    }
}

#[tokio::test]
async fn any_reader_lists_the_changes_that_it_may_see_since_a_time() {
    let daemon = InProcess::start().await;
    let (admin, reader) =
        (daemon.admin(), daemon.agent("reader", &[("hidden/", Level::None)]).await);
    create_all(&admin, &[("w/old.md", "x")]).await;
    let hidden = admin.create("hidden/a.md", "x").await.unwrap();
    daemon.advance(seconds(86_400));
    admin.append("w/old.md", "y").await.unwrap();
    let since = admin.last_change("w/old.md").await.unwrap().unwrap().time;
    admin.append("hidden/b.md", "y").await.unwrap();
    admin.append("other.md", "y").await.unwrap();
    admin.apply(Change::move_to("hidden/a.md", "w/new.md", hidden.revision)).await.unwrap();

    let listed = async |path, since, order| {
        let events = reader.changes(path, since, order).await.unwrap().collect().await.unwrap();
        let line = |it: memhold_client::Event| {
            format!("{} {} {:?}", it.kind, it.path.unwrap(), it.from_path)
        };
        Vec::from_iter(events.into_iter().map(line))
    };
    let recent = listed("w", Some(Moment::Time(since)), Order::OldestFirst).await;
    assert_eq!(recent, ["append w/old.md None", "create w/new.md None"]);
    let all = listed("", None, Order::NewestFirst).await;
    assert_eq!((all.len(), all[3].as_str()), (4, "create w/old.md None"));
}

#[tokio::test]
async fn the_command_lists_changes_for_an_agent_that_manages_nothing() {
    let daemon = Daemon::start().await;
    daemon.agent("reader", &[]).await;
    let first = daemon.admin().create("w/a.md", "x").await.unwrap();
    let second = daemon.admin().append("w/a.md", "y").await.unwrap();
    let lines =
        daemon.ask(&format!("--as reader changes w --since {}", first.revision)).await.lines();
    assert_eq!(
        pick(&lines, "path kind agent revision"),
        json!([["w/a.md", "append", "admin", second.revision]])
    );
    assert_eq!(daemon.ask("--as reader changes --since 1h").await.lines().len(), 2);
}

//! Moving a store between files and PostgreSQL, and damage to its rows.

use memhold_client::{Change, Client, Reason, Revision};

use crate::rig::{Daemon, Home, Postgres, refused, text_of};

/// Each version's text, or why there is none.
async fn versions(client: &Client, revisions: &[Revision]) -> Vec<Result<String, Reason>> {
    let mut texts = Vec::new();
    for revision in revisions {
        let page = client.get_at("a.md", *revision).await;
        texts.push(page.map(|page| page.content).map_err(|why| why.reason));
    }
    texts
}

#[tokio::test(flavor = "multi_thread")]
async fn a_store_moves_to_postgres_and_back_whole() {
    let (server, first) = (Postgres::start().await, Daemon::on_files().await);
    let admin = first.admin();
    let mut revisions = vec![admin.create("a.md", "purged").await.unwrap().revision];
    revisions.push(admin.apply(Change::edit("a.md", "purged", "")).await.unwrap().revision);
    admin.purge("a.md").await.unwrap();
    // Several statements' worth, with every kind of character.
    for round in 0..6 {
        let (text, base) =
            (format!("{round}\0'\\é\r\n").repeat(120_000), *revisions.last().unwrap());
        revisions.push(admin.apply(Change::replace("a.md", text, base)).await.unwrap().revision);
    }
    revisions.push(admin.append("a.md", "a splice").await.unwrap().revision);
    let expected = versions(&admin, &revisions).await;
    assert_eq!(expected[0], Err(Reason::Erased));
    first.ask("backup out").await.ok();

    let (second, flags) = (Home::new(), ["--postgres", &server.url(), "--log", "moved"]);
    let restore =
        format!("restore {} --keep-tokens {}", first.file("out").display(), flags.join(" "));
    second.ask(&restore).await.ok();
    Home::new().ask(&restore).await.error(1, "EXISTS");
    let why = second.ask("serve --listen 127.0.0.1:0").await.error(1, "INVALID");
    assert!(why["hint"].as_str().unwrap().contains("--postgres"), "{why}");
    assert_eq!(second.ask("serve --detach --listen 127.0.0.1:0").await.error(1, "INVALID"), why);
    let said = second.run(&["serve", "--detach", "--listen", "127.0.0.1:0"]).await;
    assert!(said.code == 1 && said.stderr.contains("hint: add --postgres"), "{said:?}");
    let _daemon = second.serve("data", &flags).await;
    let moved = second.client(&first.admin_token());
    assert!(versions(&moved, &revisions).await == expected);
    moved.create("b.md", "written there").await.unwrap();
    second.ask("backup out").await.ok();

    let third = Home::new();
    third.ask(&format!("restore {}", second.file("out").display())).await.ok();
    third.ask(&format!("serve --listen 127.0.0.1:0 {}", flags.join(" "))).await.error(1, "EXISTS");
    let _daemon = third.serve("data", &[""; 0]).await;
    assert!(versions(&third.admin(), &revisions).await == expected);
    assert_eq!(text_of(&third.admin(), "b.md").await.unwrap(), "written there");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restore_that_was_cut_short_is_not_served_and_can_be_run_again() {
    let (server, source) = (Postgres::start().await, Daemon::on_files().await);
    source.admin().create("a.md", "text").await.unwrap();
    source.ask("backup out").await.ok();
    let url = server.url();
    let restore =
        |log| format!("restore {} --postgres {url} --log {log}", source.file("out").display());
    Home::new().ask(&restore("first")).await.ok();
    // The jump is the only batch with a revision so high.
    server
        .sql("ALTER TABLE memhold.batches ADD CONSTRAINT stop CHECK (log = 1 OR revision < 1000)")
        .await;
    Home::new().ask(&restore("second")).await.error(1, "OTHER");
    let serve = format!("serve --listen 127.0.0.1:0 --postgres {url} --log second");
    assert!(Home::new().ask(&serve).await.stderr.contains("has not finished"));
    server.sql("ALTER TABLE memhold.batches DROP CONSTRAINT stop").await;
    let home = Home::new();
    home.ask(&restore("second")).await.ok();
    let _daemon = home.serve("data", &["--postgres", &url, "--log", "second"]).await;
    assert_eq!(text_of(&home.admin(), "a.md").await.unwrap(), "text");
}

#[tokio::test(flavor = "multi_thread")]
async fn altered_rows_are_reported_and_the_rest_is_salvaged() {
    let (server, home) = (Postgres::start().await, Home::new());
    let flags = ["--postgres", &server.url()];
    let mut daemon = home.serve("data", &flags).await;
    let mut last = Revision(0);
    for name in ["whole", "altered", "cut", "beyond"] {
        last = home.admin().create(name, name).await.unwrap().revision;
    }
    daemon.kill().await.unwrap();
    server.sql("UPDATE memhold.texts SET body = 'ALTERED' WHERE body = 'altered'").await;
    let mut daemon = home.serve("data", &flags).await;
    refused(home.admin().get("altered").await, Reason::Damaged);
    home.ask("backup out").await.error(1, "DAMAGED");
    daemon.kill().await.unwrap();

    let cut = last.0 - 1;
    server
        .sql(&format!("UPDATE memhold.batches SET records = records || 'x' WHERE revision = {cut}"))
        .await;
    let flags = flags.join(" ");
    Home::new().ask(&format!("serve --listen 127.0.0.1:0 {flags}")).await.error(1, "DAMAGED");
    let verified = home.ask(&format!("verify {flags}")).await;
    let report: serde_json::Value = serde_json::from_str(&verified.stdout).unwrap();
    assert_eq!((verified.code, report["revision"].as_u64()), (1, Some(cut - 1)));
    assert_eq!(report["damaged_texts"][0]["path"], "altered");

    let saved = Home::new();
    saved.ask(&format!("restore --salvage --from-log main --log saved {flags}")).await.ok();
    let _daemon = saved.serve("data", &["--postgres", &server.url(), "--log", "saved"]).await;
    assert_eq!(text_of(&saved.admin(), "whole").await.unwrap(), "whole");
    refused(saved.admin().get("altered").await, Reason::Erased);
    refused(saved.admin().get("cut").await, Reason::NotFound);

    server.sql("UPDATE memhold.version SET version = 2").await;
    assert!(Home::new().ask(&format!("verify {flags}")).await.stderr.contains("a later memhold"));
}

//! `memhold export --git`, read back with the real git.

use memhold_client::{Change, Client, Commit, FolderSettings, NewProposal};
use serde_json::json;

use crate::cli::pick;
use crate::rig::{Daemon, Home, create_all, until};

const COUNTS: &str = "commits private_pages hidden_pages erased_versions";

async fn export(home: &Home, flags: &str) -> serde_json::Value {
    pick(&home.ask(format!("export out --git {flags}").trim()).await.lines(), COUNTS)
}

async fn move_page(client: &Client, from: &str, to: &str) {
    let base = client.get(from).await.unwrap().revision;
    client.apply(Change::move_to(from, to, base)).await.unwrap();
}

async fn files(home: &Home) -> String {
    home.sh("cd out; git fsck --strict 2>/dev/null; git status --porcelain; git -c core.quotePath=false ls-files").await
}

#[tokio::test]
async fn each_commit_has_its_author_time_and_message_and_a_later_run_adds_the_rest() {
    let daemon = Daemon::start().await;
    let (admin, ann, bob) =
        (daemon.admin(), daemon.writer("ann").await, daemon.writer("b <o> b").await);
    let (text, odd) = ("\u{feff}One\r\n", "team/\"a\" 部署.md");
    let message = "Begin\n\nMemhold-Revision: 999\ndone";
    let both = [
        Change::create("team/a.md", text),
        Change::create(odd, ""),
        Change::create("other.md", "x"),
    ];
    ann.commit(Commit::new(both).message(message)).await.unwrap();
    let proposal = NewProposal::new("Why not").change(Change::append("team/a.md", "Two"));
    ann.accept(bob.propose(proposal).await.unwrap().proposal.id, Default::default()).await.unwrap();
    create_all(&ann, &[("team/.git/hooks/post-merge", "x"), ("team/GIT~1/config", "x")]).await;
    assert_eq!(export(&daemon, "--from team").await, json!([[2, 0, 2, 0]]));
    assert_eq!(daemon.read("out/a.md").unwrap(), ann.get("team/a.md").await.unwrap().content);
    assert_eq!(daemon.sh("git -C out show HEAD~:a.md").await, text);
    let log = daemon.sh("git -C out log --format='%an, %cn, %at, %s'").await;
    let time =
        admin.last_change(odd).await.unwrap().unwrap().time.duration_since(std::time::UNIX_EPOCH);
    assert!(
        log.starts_with("b _o_ b, ann, ")
            && log.ends_with(&format!("ann, ann, {}, Begin\n", time.unwrap().as_secs())),
        "{log}"
    );
    assert_eq!(export(&daemon, "").await, json!([[0, 0, 2, 0]]));

    // Any clone can be added to. A page may leave the folder, enter it, and become a folder.
    daemon.sh("mv out first; git clone -q first out").await;
    move_page(&ann, "other.md", "team/b.md").await;
    move_page(&ann, "team/a.md", "gone.md").await;
    ann.create("team/a.md/c.md", "Three").await.unwrap();
    ann.apply(Change::delete(odd, ann.get(odd).await.unwrap().revision)).await.unwrap();
    daemon.put("out/b.md", "Mine.");
    let refusal = daemon.ask("export out --git").await.error(1, "OTHER");
    assert!(
        refusal["message"].to_string().contains("b.md")
            && daemon.read("out/b.md").unwrap() == "Mine."
    );
    daemon.sh("rm out/b.md").await;
    assert_eq!(export(&daemon, "").await, json!([[4, 0, 2, 0]]));
    assert_eq!(files(&daemon).await, "a.md/c.md\nb.md\n");
    daemon.ask("export whole --git --from team/").await.ok();
    assert_eq!(
        daemon.sh("git -C whole rev-parse HEAD").await,
        daemon.sh("git -C out rev-parse HEAD").await
    );
}

#[tokio::test]
async fn private_folders_and_erased_text_stay_out() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    let set_private =
        async |is| admin.set_folder("hr/", FolderSettings::default().private(is)).await.unwrap();
    set_private(true).await;
    create_all(&admin, &[("hr/quokka.md", "A quokka."), ("a.md", "x"), ("leak.md", "A wombat.")])
        .await;
    move_page(&admin, "a.md", "hr/quokka2.md").await;
    admin
        .apply(Change::delete("leak.md", admin.get("leak.md").await.unwrap().revision))
        .await
        .unwrap();
    daemon.sh("memhold append b.md y; memhold purge leak.md").await;
    assert_eq!(export(&daemon, "").await, json!([[3, 2, 0, 1]]));
    assert_eq!(
        daemon.sh("memhold export out --git | cut -c-15").await,
        "Added 0 commits\nLeft out 2 page\n"
    );
    let all = daemon.sh("git -C out log --patch --all").await;
    assert!(!all.contains("quokka") && !all.contains("wombat"), "{all}");
    assert_eq!(files(&daemon).await, "b.md\n");

    let with_private = "b.md\nhr/quokka.md\nhr/quokka2.md\n";
    set_private(false).await;
    for (flags, expected) in [("", with_private), ("", "b.md\n"), ("--private", with_private)] {
        export(&daemon, flags).await;
        assert_eq!(files(&daemon).await, expected);
        set_private(true).await;
    }
    // What its caller may not read, no flag adds.
    daemon.writer("bob").await;
    daemon.ask("export bobs --git --private --as bob").await.ok();
    assert!(!daemon.sh("git -C bobs log --patch --all").await.contains("quokka"));
}

#[tokio::test]
async fn a_directory_that_is_not_this_historys_is_refused() {
    let (daemon, other) = (Daemon::start().await, Daemon::start().await);
    daemon.sh("memhold append a/a.md x; memhold append a/a.md y; memhold export out --git --from a; memhold export plain
        git clone -q out own; git -C own commit -q --allow-empty -m Mine").await;
    other.sh("for name in a b c d; do memhold agent add $name; done").await;
    for (home, line, cause) in [
        (&daemon, "plain".into(), "no repository"),
        (&daemon, "own".into(), "no export made"),
        (&daemon, "out --from b".into(), "history of a/"),
        (&other, daemon.file("out").display().to_string(), "this store does not have"),
    ] {
        let refusal = home.ask(&format!("export --git {line}")).await.error(1, "INVALID");
        assert!(refusal["message"].to_string().contains(cause), "{refusal}");
    }
}

#[tokio::test]
async fn an_export_that_is_killed_while_it_writes_the_files_still_writes_them_all() {
    let daemon = Daemon::start().await;
    create_all(&daemon.admin(), &[("a.md", "x"), ("b.md", "y"), ("c.md", "z")]).await;
    // Git runs this filter as it writes the second file, and the filter waits to be let go.
    daemon
        .sh(r#"git init -q out; echo 'b.md filter=wait' >out/.git/info/attributes; mkfifo gate
        git -C out config filter.wait.smudge "touch $PWD/begun; cat $PWD/gate -""#)
        .await;
    let mut export = daemon.command(&["export", "out", "--git"]).process_group(0).spawn().unwrap();
    until(async || daemon.read("begun").is_some()).await;
    daemon.sh(&format!("kill -9 -{}; true >gate", export.id().unwrap())).await;
    export.wait().await.unwrap();
    until(async || daemon.ask("export out --git").await.code == 0).await;
    daemon.sh("rm out/.git/info/attributes").await;
    assert_eq!(files(&daemon).await, "a.md\nb.md\nc.md\n");
}

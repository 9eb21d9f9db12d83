//! Import and export.

use std::fs;
use std::os::unix::fs::symlink;

use memhold_client::Change;
use serde_json::{Value, json};

use crate::rig::{Daemon, Output, create_all, text_of};

/// Each file's outcome, whatever the exit code.
pub fn outcomes(output: &Output) -> Value {
    let lines = output.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines
        .filter_map(|line| Some((line["file"].as_str()?.to_owned(), line["outcome"].clone())))
        .collect()
}

#[tokio::test]
async fn files_come_back_byte_for_byte_and_a_second_import_makes_no_version() {
    let daemon = Daemon::start().await;
    for (name, text) in [
        ("📥 收件/Cafe\u{301}.md", "\u{feff}a\r\nb"),
        ("empty.md", ""),
        ("LICENSE", "\u{1b}[1m\n"),
        ("a/b/c d.md", "x\n\n"),
    ] {
        daemon.put(&format!("in/{name}"), text);
    }
    assert_eq!(
        daemon.ask("import in --into v").await.lines().pop().unwrap()["summary"]["created"],
        4
    );
    let revision = daemon.admin().status().await.unwrap().revision;
    assert_eq!(
        daemon.ask("export out --from V").await.lines().pop().unwrap()["summary"]["revision"],
        revision.0
    );
    let mut exported = daemon.tree("out");
    assert!(exported.remove(".memhold-manifest.json").is_some());
    assert_eq!(exported, daemon.tree("in"));
    for line in ["import in --into v", "import out"] {
        daemon.ask(line).await.ok();
        assert_eq!(daemon.admin().status().await.unwrap().revision, revision);
    }
}

#[tokio::test]
async fn one_bad_file_stops_no_other() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    daemon.writer("ann").await.create("theirs.md", "ann's").await.unwrap();
    let utf16: Vec<_> = "\u{feff}héllo".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: [(&str, &[u8], &str); 10] = [
        ("good.md", b"good", "created"),
        ("wide.md", &utf16, "created"),
        ("bare.md", &utf16[2..], "created"),
        ("latin.md", b"ok\nLe caf\xe9 est ferm\xe9", "failed"),
        ("photo.png", b"\x89PNG\r\n\x1a\n\0\0\0\r", "skipped"),
        ("huge.md", &vec![b'x'; 3 << 20], "failed"),
        ("back\\slash.md", b"", "failed"),
        ("Plan.md", b"upper", "created"),
        ("plan.md", b"lower", "conflict"),
        ("theirs.md", b"mine", "conflict"),
    ];
    files.iter().for_each(|(name, bytes, _)| daemon.put(&format!("in/{name}"), bytes));
    daemon.put("in/.git/config", "x");
    symlink(daemon.data().join("admin.token"), daemon.file("in/link.md")).unwrap();

    let output = daemon.ask("import in").await;
    let skipped = [(".git", "skipped"), ("link.md", "skipped")];
    let expected = files.iter().map(|(name, _, outcome)| (*name, *outcome)).chain(skipped);
    assert_eq!((output.code, outcomes(&output)), (1, expected.collect()));
    for said in [
        "windows-1252, since line 2",
        "converted from UTF-16",
        "same page as Plan.md",
        "the limit is 1048576",
    ] {
        assert!(output.stdout.contains(said), "{said}: {output:?}");
    }
    for (path, text) in [("wide.md", "héllo"), ("bare.md", "héllo"), ("plan.md", "upper")] {
        assert_eq!(text_of(&admin, path).await.unwrap(), text);
    }
    let replaced = outcomes(&daemon.ask("import in --replace").await);
    assert_eq!(
        (&replaced["plan.md"], &replaced["theirs.md"]),
        (&json!("conflict"), &json!("failed"))
    );
}

#[tokio::test]
async fn a_stale_export_overwrites_nothing() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    create_all(&admin, &[("a", "a"), ("b", "b"), ("c", "c")]).await;
    daemon.ask("export out").await.ok();
    admin.append("a", "edited").await.unwrap();
    admin.apply(Change::delete("b", admin.get("b").await.unwrap().revision)).await.unwrap();
    for text in ["edited here", "and again"] {
        daemon.put("out/c", text);
        assert_eq!(
            outcomes(&daemon.ask("import out").await),
            json!({"a": "conflict", "b": "conflict", "c": "replaced"})
        );
    }
    assert_eq!(
        (text_of(&admin, "a").await.unwrap(), text_of(&admin, "b").await),
        ("a\nedited".into(), None)
    );

    // To another store, which never had these pages, they are new, and an export from it removes none.
    let other = Daemon::start().await;
    let out = daemon.file("out").display().to_string();
    assert_eq!(
        outcomes(&other.ask(&format!("export {out}")).await),
        json!({"a": "conflict", "b": "conflict", "c": "conflict"})
    );

    daemon.put("out/c", "not imported yet");
    assert_eq!(
        outcomes(&daemon.ask("export out").await),
        json!({"a": "written", "b": "removed", "c": "conflict"})
    );
    assert_eq!(
        outcomes(&other.ask(&format!("import {out}")).await),
        json!({"a": "created", "c": "created"})
    );
    daemon.ask("export out --replace").await.ok();
    assert_eq!(daemon.read("out/c").unwrap(), "and again");
}

#[tokio::test]
async fn nothing_is_written_outside_the_target() {
    let daemon = Daemon::start().await;
    create_all(
        &daemon.admin(),
        &[("dir/a", "x"), ("file", "x"), (".git/hooks/pre-commit", "x"), ("fine", "x")],
    )
    .await;
    daemon.put("outside/target", "untouched");
    let sha256 = memhold_client::Sha256::of("untouched");
    let base = json!({"revision": 1, "sha256": sha256});
    let manifest = json!({"format": 1, "folder": "/", "files": {"../outside/target": base, "dir/target": base}});
    daemon.put("out/.memhold-manifest.json", manifest.to_string());
    symlink("../outside", daemon.file("out/dir")).unwrap();
    symlink("../outside/target", daemon.file("out/file")).unwrap();
    for line in ["export out --replace", "sync out --once"] {
        let output = daemon.ask(line).await;
        assert_eq!(
            daemon.tree("outside").into_iter().collect::<Vec<_>>(),
            [("target".into(), b"untouched".into())],
            "{output:?}"
        );
        assert!(daemon.read("out/fine").is_some() && !fs::exists(daemon.file("out/.git")).unwrap());
    }
}

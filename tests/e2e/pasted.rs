//! Tables and search texts as people paste them.

use serde_json::json;

use crate::cli::pick;
use crate::rig::Daemon;

#[tokio::test]
async fn a_column_of_notes_is_ignored_and_a_misspelt_heading_is_not() {
    let daemon = Daemon::start().await;
    daemon.writer("ann").await;
    let tables = [
        "```csv\npath,agent,Remarks\nD/a.md,ann,checked\nD/b.md,ann\n```\n",
        "Handover\r\n\r\n,Notes,Agent,Path\r\n0,\"one; two,\r\n\r\nD/c.md,ann\",ann,D/a.md\r\n1,,ann,D/b.md\r\n,,,\r\n",
        "No.\tpath\tagent\tagent notes\n\tD/a.md\tann\n2\tD/b.md\tann\t5\" wide\n",
        r#"{"path": "D/a.md", "agent": "ann", "notes": 1} {"path": "D/b.md", "owner": "ann"}"#,
    ];
    for (at, table) in tables.into_iter().enumerate() {
        let folder = format!("f{at}");
        let table = table.replace("D/", &format!("{folder}/"));
        let expected = json!([[format!("{folder}/a.md")], [format!("{folder}/b.md")]]);
        for command in ["assign", "pool offer"] {
            let done = daemon.feed(&format!("{command} --file -"), &table).await.lines();
            assert_eq!(pick(&done, "path"), expected, "{command}: {table}");
        }
    }
    for (table, cause) in [
        ("path,agent,Fromm\nx.md,ann,bob", "slip for \"from\""),
        ("path,agent,from_agent\nx.md,ann,bob", "slip for \"from\""),
        ("path,agent,Previous owner\nx.md,ann,bob", "slip for \"from\""),
        ("path,agnet\nx.md,ann", "slip for \"agent\""),
        ("path,agent,owner\nx.md,ann,bob", "both name the agent"),
        ("path,agent,notes\nx.md,ann,\"open\ny.md,ann,", "line 2: a quote is not closed"),
        (r#"{"path": "x.md", "agent": "ann", "form": "bob"}"#, "slip for \"from\""),
    ] {
        let refusal = daemon.feed("assign --file -", table).await.error(1, "INVALID");
        assert!(refusal["message"].as_str().unwrap().contains(cause), "{table}: {refusal}");
    }
}

#[tokio::test]
async fn grep_drops_a_pasted_line_end_and_says_why_a_pattern_found_nothing() {
    let daemon = Daemon::start().await;
    daemon.admin().create("a.md", "The port is 5432\n").await.unwrap();
    assert_eq!(
        daemon.run(&["grep", "\u{feff}is 5432\r\n"]).await.ok(),
        "a.md:1: The port is 5432\n"
    );
    assert!(daemon.run(&["grep", "5432 "]).await.stderr.contains("ends with a space"));
    assert!(daemon.run(&["grep", "port.*5432"]).await.stderr.contains("regular expression"));
    daemon.run(&["--json", "grep", "\r"]).await.error(1, "INVALID");
}

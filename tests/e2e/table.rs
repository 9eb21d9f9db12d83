//! A folder as a table.

use serde_json::json;

use crate::rig::{Daemon, create_all};

#[tokio::test]
async fn each_page_is_a_row_and_its_text_stays_text() {
    let daemon = Daemon::start().await;
    create_all(&daemon.admin(), &[
        ("t/a.md", "---\nparty: Acme\n---\n# A\nintro\n## Law\nOhio | <b>\n### Court\nnone\n## law\nagain"),
        ("t/b.md", "\u{feff}## LAW\r\n=cmd(\"x\")\r\n\r\n## Term\r\n- 2\u{1b}[0m\r\n```\r\n## code\r\n```\r\n"),
    ]).await;
    let rows = daemon.ask("table t").await.lines();
    let cells = json!({"party": "Acme", "title": "A", "text": "intro", "Law": "Ohio | <b>\n### Court\nnone\n\nagain"});
    assert_eq!((&rows[0]["cells"], &rows[1]["cells"]["Law"]), (&cells, &json!("=cmd(\"x\")")));

    let csv =
        daemon.run(&["table", "t", "--csv", "--column", "party", "--column", "term"]).await.ok();
    let expected = "\"path\",\"party\",\"term\"\r\n\"t/a.md\",\"Acme\",\r\n\"t/b.md\",,\"'- 2\\u{1b}[0m\n```\n## code\n```\"\r\n";
    assert_eq!(csv, expected);
    assert!(daemon.run(&["table", "t", "--csv"]).await.ok().contains("\"'=cmd(\"\"x\"\")\""));
    let markdown = daemon.run(&["table", "t", "--column", "Law"]).await.ok();
    assert_eq!(
        markdown.lines().nth(2),
        Some("| t/a.md | Ohio \\| &lt;b><br>### Court<br>none<br><br>again |")
    );
}

#[tokio::test]
async fn large_rows_are_paged() {
    let daemon = Daemon::start().await;
    for at in 0..7 {
        daemon.admin().create(&format!("t/{at}"), "x".repeat(1 << 20)).await.unwrap();
    }
    let rows = daemon.admin().table("t").await.unwrap().collect().await.unwrap();
    assert_eq!(rows.iter().map(|row| row.cells[0].1.len()).collect::<Vec<_>>(), [1 << 20; 7]);
}

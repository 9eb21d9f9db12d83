//! The checks that run before a review. One that checked nothing does not pass.

use serde_json::{Value, json};

use crate::cli::pick;
use crate::rig::{Daemon, Home, Output, ScriptedModel, create_all};

const QUESTION: &str = r#"{"question": "Which port?", "answer": "5432"}"#;

async fn quiz(home: &Home, questions: &str, model: &[&str]) -> Output {
    home.put("questions.jsonl", questions);
    home.put("pages/a.md", "The port is 5432");
    let mut command = home.command(&[&["--json", "quiz", "questions.jsonl"], model].concat());
    command
        .env("MEMHOLD_EXPORT", home.file("pages"))
        .env("MEMHOLD_EXPORT_BEFORE", home.file("pages"));
    Output::of(command, "").await
}

fn assert_fails(output: &Output, cause: &str) {
    assert!(output.code == 1 && output.stderr.contains(cause), "{cause}: {output:?}");
}

#[tokio::test]
async fn a_quiz_needs_questions_and_ignores_fields_that_are_no_slip() {
    let (home, model) = (Home::new(), ["--model-command", "echo 5432"]);
    for (questions, cause) in [
        ("", "no question"),
        ("\u{feff}\r\n\r\n", "no question"),
        ("[]", "no question"),
        (r#"{"question": "Which port?", "answer": " "}"#, "is empty"),
        (r#"{"question": "Which port?", "answer": "5432", "mislead": "80"}"#, "slip"),
    ] {
        assert_fails(&quiz(&home, questions, &model).await, cause);
    }
    let noted = r#"{"Question": "Which port?", "answer": 5432, "misled": "", "id": 7}"#;
    assert_eq!(quiz(&home, noted, &model).await.json()["after"]["right"], 1);
}

#[tokio::test]
async fn a_quiz_that_got_no_right_answer_outside_thoughts_fails() {
    let home = Home::new();
    for (reply, cause) in [
        ("", "empty or only thoughts"),
        ("<think>It is 5432", "empty or only thoughts"),
        ("<think>It is 5432</think>", "empty or only thoughts"),
        ("<THINKING>5432</THINKING><think>5432</think> unknown", "no answer was right"),
        ("It is 5432.</think>unknown", "no answer was right"),
        ("54321", "no answer was right"),
    ] {
        assert_fails(
            &quiz(&home, QUESTION, &["--model-command", &format!("echo '{reply}'")]).await,
            cause,
        );
    }
    let no = r#"{"question": "Is it open?", "answer": "no"}"#;
    for model in ["echo unknown", "echo I do not know"] {
        assert_fails(&quiz(&home, no, &["--model-command", model]).await, "no answer was right");
    }
    quiz(&home, QUESTION, &["--model-command", "echo '<think>Hm.</think>It is 5432.'"]).await.ok();

    let choice = json!({"message": {"content": "5432"}, "finish_reason": "length"});
    let model = ScriptedModel::start(move |_| ("200 OK", json!({"choices": [choice]}))).await;
    let cut_off = quiz(&home, QUESTION, &["--model", "openai:m", "--model-url", &model.url]).await;
    assert_fails(&cut_off, "2 of the replies were cut off");
}

#[tokio::test]
async fn pasted_patterns_match_what_they_look_like_and_useless_ones_do_not_pass() {
    let daemon = Daemon::start().await;
    let pages = [("a.md", "See [[the-guide]]. Don't use\r\nJenkins."), ("The Guide.md", "Steps.")];
    create_all(&daemon.admin(), &pages).await;
    let check = async |patterns: &str| {
        daemon.put("checks", patterns);
        daemon.ask("dream --dry-run --check checks").await
    };
    let verdict = |output: Output| -> Value {
        pick(output.lines()[0]["checks"].as_array().unwrap(), "passed output")
    };
    for pattern in [
        "\"use Jenkins\"",
        "“use Jenkins”",
        "`jenkins`",
        "/JENK.NS/i",
        "don’t\u{a0}use \t",
        "jenkins\u{200b}",
    ] {
        let dropped = verdict(check(&format!("\u{feff}\r\n- drop: {pattern}\r\n")).await);
        assert!(
            dropped[0][0] == false && dropped[0][1].to_string().contains("is in a.md"),
            "{pattern}"
        );
        assert_eq!(
            verdict(check(&format!("keep: {pattern}")).await),
            json!([[true, ""]]),
            "{pattern}"
        );
    }
    assert_eq!(
        verdict(check("keep: Jenkis").await),
        json!([[false, "must survive, and is in no page, so it checks nothing: Jenkis"]])
    );
    assert_eq!(
        verdict(check("drop: Jenkis").await),
        json!([[true, "must go, and was in no page: Jenkis"]])
    );
    let plain = daemon.run(&["dream", "--dry-run", "--check", "checks"]).await.ok();
    assert!(plain.contains("was in no page: Jenkis"), "{plain}");
    for useless in ["", "# none", "keep:", "keep: \"\"", "keep: //", "keep: /port|/"] {
        check(useless).await.error(1, "INVALID");
    }
    for flag in ["--gate", "--model-command"] {
        for nothing in [" ", "$NOT_SET", "${NOT_SET}", "# later"] {
            daemon.run(&["--json", "dream", flag, nothing]).await.error(2, "INVALID");
        }
    }
}

//! `tests/deadline.py`, which runs every Rust test. A shell script stands in for the test binary.
#![cfg(target_os = "linux")]

use std::os::unix::fs::PermissionsExt;

use crate::rig::{Home, Output};

/// Each test that leaves a daemon behind takes a lock first, which the daemon then holds.
const BINARY: &str = r#"#!/bin/sh
if [ "$1" = --list ]; then shift; printf '%s: test\n' "$@"; exit; fi
case $2 in
hangs | leaks) exec 9>lock; flock 9; setsid sleep 1000 & ;;
esac
case $2 in
hangs) sleep 1000 ;;
fails) echo "the reason"; exit 101 ;;
interrupts) sh -c 'kill -INT $$'; [ $? = 130 ] ;;
esac
"#;

/// Runs the tests as a script's background job, which ignores SIGINT and SIGQUIT.
async fn run(seconds: &str, tests: &str) -> Output {
    let home = Home::new();
    home.put("binary", BINARY);
    std::fs::set_permissions(home.file("binary"), PermissionsExt::from_mode(0o755)).unwrap();
    let python = std::env::var("PYTHON").unwrap_or("python3".into());
    let runner = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/deadline.py");
    let script = format!(r#""$0" "$1" ./binary {tests} & wait $!"#);
    let mut command = home.program("sh", &["-c", &script, &python, runner]);
    command.env("MEMHOLD_TEST_DEADLINE", seconds);
    let output = Output::of(command, "").await;
    let lock = std::fs::File::create(home.file("lock")).unwrap();
    assert!(lock.try_lock().is_ok(), "a process outlived its test");
    output
}

#[tokio::test]
async fn a_test_past_its_deadline_fails_by_name_and_leaves_no_process() {
    let output = run("1", "hangs").await;
    assert_eq!(output.code, 101, "{output:?}");
    let report = "---- hangs ----\nIt was killed at its deadline of 1 s";
    assert!(output.stdout.contains(report), "{output:?}");
}

#[tokio::test]
async fn a_failure_is_reported_with_its_output_and_the_other_tests_go_on() {
    let output = run("100", "fails leaks interrupts").await;
    assert_eq!(output.code, 101, "{output:?}");
    assert!(output.stdout.contains("---- fails ----\nthe reason\n"), "{output:?}");
    assert!(output.stdout.contains("FAILED. 2 passed; 1 failed;"), "{output:?}");
}

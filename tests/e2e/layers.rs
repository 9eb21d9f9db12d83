//! The direction of the crates' dependencies, as `docs/architecture.md` gives it.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value;

/// Each crate, and all of ours that it may depend on.
const LAYERS: [(&str, &[&str]); 12] = [
    ("memhold-model", &[]),
    ("memhold-proto", &[]),
    ("memhold-core", &["model"]),
    ("memhold-search", &["model"]),
    ("memhold-store", &["model", "core"]),
    ("memhold-engine", &["model", "core", "search", "store"]),
    ("memhold-server", &["model", "core", "store", "engine", "proto"]),
    ("memhold-client", &["model", "proto"]),
    ("memhold-dream", &["model", "client"]),
    ("memhold-mcp", &["model", "client"]),
    ("memhold-sync", &["model", "client"]),
    ("memhold", &["model", "client", "dream", "mcp", "sync", "server"]),
];

/// Libraries that must not spread, and the crates that may use them.
const CONFINED: [(&str, &[&str]); 7] = [
    ("prost", &["proto", "server", "client"]),
    ("tonic", &["proto", "server", "client"]),
    ("redb", &["store"]),
    ("tokio-postgres", &["store"]),
    ("tantivy", &["search"]),
    ("rmcp", &["mcp"]),
    ("ureq", &["dream"]),
];

fn packages() -> Vec<Value> {
    let arguments = ["metadata", "--no-deps", "--offline", "--format-version=1"];
    let output = Command::new(env!("CARGO")).args(arguments).output().unwrap();
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    metadata["packages"].as_array().unwrap().clone()
}

fn dependencies(package: &Value) -> impl Iterator<Item = (&str, &str)> {
    let all = package["dependencies"].as_array().unwrap().iter();
    let built_in = all.filter(|it| it["kind"].is_null());
    built_in.map(|it| (it["name"].as_str().unwrap(), it["req"].as_str().unwrap()))
}

#[test]
fn dependencies_point_one_way() {
    let packages = packages();
    let names: BTreeSet<_> = packages.iter().map(|it| it["name"].as_str().unwrap()).collect();
    assert_eq!(names, LAYERS.iter().map(|layer| layer.0).collect());
    for (name, below) in LAYERS {
        let package = packages.iter().find(|it| it["name"] == name).unwrap();
        let short = name.trim_start_matches("memhold-");
        for (used, version) in dependencies(package) {
            if let Some(ours) = used.strip_prefix("memhold-") {
                assert!(below.contains(&ours), "{name} must not depend on {used}");
                // Among themselves the crates use what is no API, and may change in any release.
                assert_eq!(version, concat!("=", env!("CARGO_PKG_VERSION")), "{name} on {used}");
            }
            let is_allowed = CONFINED.iter().all(|it| it.0 != used || it.1.contains(&short));
            let is_async_rules = used == "tokio" && ["model", "core", "search"].contains(&short);
            assert!(is_allowed && !is_async_rules, "{name} must not depend on {used}");
        }
    }
}

#[test]
fn only_the_commands_that_hold_a_store_use_the_daemon() {
    let arguments = ["-rl", "memhold_server", "."];
    let output = Command::new("grep").args(arguments).current_dir("client/cli").output().unwrap();
    let files = String::from_utf8(output.stdout).unwrap();
    let users: BTreeSet<_> =
        files.lines().filter_map(|file| file.strip_prefix("./commands/")).collect();
    assert_eq!(users, ["backup.rs", "restore.rs", "serve/mod.rs", "verify.rs"].into());
}

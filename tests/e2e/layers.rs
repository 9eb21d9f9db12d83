//! The direction of the dependencies between crates, and between the folders inside them, as
//! `docs/architecture.md` gives it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

/// Each crate, and all of ours that it may depend on.
const LAYERS: [(&str, &[&str]); 13] = [
    ("memhold-model", &[]),
    ("memhold-proto", &["model"]),
    ("memhold-core", &["model"]),
    ("memhold-search", &["model"]),
    ("memhold-embed", &["model", "search"]),
    ("memhold-store", &["model", "core"]),
    ("memhold-engine", &["model", "core", "search", "store"]),
    ("memhold-server", &["model", "core", "store", "engine", "proto"]),
    ("memhold-client", &["model", "proto"]),
    ("memhold-dream", &["model", "client"]),
    ("memhold-mcp", &["model", "proto", "client"]),
    ("memhold-sync", &["model", "client"]),
    ("memhold", &["model", "client", "dream", "embed", "mcp", "sync", "server", "proto"]),
];

/// Libraries that must not spread, and the crates that may use them.
const CONFINED: [(&str, &[&str]); 8] = [
    ("prost", &["proto", "server", "client", "memhold"]),
    ("tonic", &["proto", "server", "client", "memhold"]),
    ("redb", &["store"]),
    ("tokio-postgres", &["store"]),
    ("tantivy", &["search"]),
    ("rmcp", &["mcp"]),
    ("ureq", &["dream", "embed"]),
    ("rten", &["embed"]),
];

/// Each folder that has layers, its module, and its subfolders. A subfolder may use only those
/// before it. The folder's own files put the layers together, so no layer may use them.
const FOLDERS: [(&str, &str, &str); 5] = [
    ("daemon/core/src", "crate::", "tables events state rules schedule"),
    ("daemon/store/src", "crate::", "disk log segments shared postgres tables"),
    (
        "daemon/engine/src",
        "crate::",
        "base cluster admit prepare search erase read source watch commit handle proposal undo brief",
    ),
    ("daemon/server/src", "crate::", "connection wire console connect grpc relay"),
    ("daemon/server/src/console", "crate::console::", "render visit views actions"),
];

/// The subfolders of a folder, and its Rust files.
fn entries(folder: &Path) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let all = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let (folders, mut files): (Vec<_>, Vec<_>) = all.partition(|path| path.is_dir());
    files.retain(|file| file.extension().is_some_and(|extension| extension == "rs"));
    (folders, files)
}

fn files_beneath(folder: &Path) -> Vec<PathBuf> {
    let (folders, mut files) = entries(folder);
    files.extend(folders.iter().flat_map(|inner| files_beneath(inner)));
    files
}

/// What a file names after `module`. A group in braces gives an empty name, which is no layer's.
fn names_after(module: &str, source: &str) -> BTreeSet<String> {
    let code = source.lines().filter(|line| !line.trim_start().starts_with("//"));
    let paths = code.flat_map(|line| line.split(module).skip(1));
    paths
        .map(|rest| rest.chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect())
        .collect()
}

#[test]
fn the_folders_of_a_crate_point_one_way() {
    for (folder, module, layers) in FOLDERS {
        let layers: Vec<_> = layers.split(' ').collect();
        let folders = layers.iter().map(|layer| Path::new(folder).join(layer));
        let found = BTreeSet::from_iter(entries(folder.as_ref()).0);
        assert_eq!(found, folders.clone().collect(), "each subfolder needs a place in the order");
        for (at, layer) in folders.enumerate() {
            for file in files_beneath(&layer) {
                let source = fs::read_to_string(&file).unwrap();
                for used in names_after(module, &source) {
                    assert!(
                        layers[..=at].contains(&&*used),
                        "{file:?} must not use {module}{used}"
                    );
                }
                let way_up =
                    if file == layer.join("mod.rs") { "super::" } else { "super::super::" };
                assert!(!source.contains(way_up), "{file:?} must name other layers from `crate`");
            }
        }
    }
}

/// A lower layer could otherwise call a method that a higher one gave its type, with no import.
#[test]
fn a_type_gets_its_methods_in_its_own_folder() {
    for file in FOLDERS.iter().flat_map(|(folder, ..)| files_beneath(folder.as_ref())) {
        let siblings = entries(file.parent().unwrap()).1;
        let folder: String =
            siblings.iter().map(|file| fs::read_to_string(file).unwrap()).collect();
        let defined = ["struct ", "enum "].map(|keyword| names_after(keyword, &folder));
        for line in fs::read_to_string(&file).unwrap().lines() {
            if line.starts_with("impl") && !line.contains(" for ") {
                // The type's name follows the parameters of the `impl`, if it has any.
                let names =
                    names_after(if line.starts_with("impl<") { "> " } else { "impl " }, line);
                let is_here = |name: &String| {
                    !name.is_empty() && defined.iter().any(|types| types.contains(name))
                };
                assert!(names.iter().any(is_here), "{file:?}: {line}");
            }
        }
    }
}

#[test]
fn no_folder_of_the_daemon_has_more_than_twenty_files() {
    for file in files_beneath("daemon".as_ref()) {
        let folder = file.parent().unwrap();
        // The services are as many as the protocol has, and know nothing of each other.
        assert!(folder.ends_with("grpc") || entries(folder).1.len() <= 20, "split {folder:?}");
    }
}

#[test]
fn only_the_cluster_folder_of_the_engine_knows_of_postgres() {
    for file in files_beneath("daemon/engine/src".as_ref()) {
        let knows = fs::read_to_string(&file).unwrap().to_lowercase().contains("postgres");
        assert!(!knows || file.starts_with("daemon/engine/src/cluster"), "{file:?}");
    }
}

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
    assert_eq!(
        users,
        ["backup.rs", "restore.rs", "serve/mod.rs", "serve/tools.rs", "verify.rs"].into()
    );
}

/// A noisy neighbour must do what the client never would. Every other command goes through the client.
#[test]
fn only_the_isolation_benchmark_uses_the_bare_protocol() {
    for file in files_beneath("client/cli".as_ref()) {
        let source = fs::read_to_string(&file).unwrap();
        let without_tests = source.split("#[cfg(test)]").next().unwrap();
        let mut words = without_tests.split(|c: char| !c.is_alphanumeric() && c != '_');
        let is_bare = words.any(|word| ["memhold_proto", "tonic", "prost"].contains(&word));
        // The tools' messages only pass through on their way from the daemon to `memhold_mcp`.
        let may_be = file.starts_with("client/cli/commands/bench/isolation")
            || file.ends_with("serve/tools.rs");
        assert!(!is_bare || may_be, "{file:?}");
    }
}

//! Search by meaning, with a scripted embeddings server. `tests/python/test_local_model.py` runs a real
//! model.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use memhold_client::{Change, Client, Level, SearchOptions};
use serde_json::json;

use crate::recall::contract;
use crate::rig::{Daemon, ScriptedModel, create_all, until};

/// Each topic is a dimension, and a text that has none of them points along a last one.
const TOPICS: [&[&str]; 3] = [&["dark", "lighting"], &["walrus", "tusk"], &["ERR_"]];

struct Served {
    daemon: Daemon,
    model: ScriptedModel,
    is_down: Arc<AtomicBool>,
}

impl Served {
    async fn start() -> Self {
        Self::start_by(async |flags: &[&str]| Daemon::start_with(flags).await).await
    }

    async fn start_by(start: impl AsyncFnOnce(&[&str]) -> Daemon) -> Self {
        let is_down = Arc::new(AtomicBool::new(false));
        let down = is_down.clone();
        let model = ScriptedModel::start(move |request| {
            let item = |(index, text): (usize, &serde_json::Value)| {
                let has =
                    |words: &[&str]| words.iter().any(|word| text.as_str().unwrap().contains(word));
                let mut embedding = TOPICS.map(|words| u8::from(has(words))).to_vec();
                embedding.push(u8::from(!embedding.contains(&1)));
                json!({ "index": index, "embedding": embedding })
            };
            let data: Vec<_> =
                request["input"].as_array().unwrap().iter().enumerate().rev().map(item).collect();
            if down.load(SeqCst) {
                ("503 Down", json!({}))
            } else {
                ("200 OK", json!({ "data": data }))
            }
        });
        let model = model.await;
        let daemon = start(&["--embeddings", "openai:one", "--embeddings-url", &model.url]).await;
        Self { daemon, model, is_down }
    }

    /// Waits for the vectors, and returns the texts that were sent for them since the last call.
    async fn embedded(&self) -> Vec<String> {
        let admin = self.daemon.admin();
        until(async || admin.status().await.unwrap().unembedded_pages == Some(0)).await;
        until(async || {
            admin.find("test", SearchOptions::default()).await.unwrap().warning.is_none()
        })
        .await;
        let requests = std::mem::take(&mut *self.model.requests.lock().unwrap());
        let texts = requests.iter().flat_map(|(_, body)| body["input"].as_array().unwrap());
        texts.map(|text| text.as_str().unwrap().to_owned()).filter(|text| text != "test").collect()
    }

    async fn restart(&mut self, model: &str) {
        self.daemon.stop().await;
        let at = self.daemon.flags.iter().position(|flag| flag == "--embeddings").unwrap();
        self.daemon.flags[at + 1] = model.into();
        self.daemon.start_again().await;
    }
}

async fn found(client: &Client, query: &str, options: SearchOptions) -> Vec<String> {
    client.search(query, options).await.unwrap().into_iter().map(|hit| hit.page.path).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn meaning_finds_what_words_do_not_within_the_callers_rights_and_filters() {
    let served = Served::start().await;
    let (admin, all) = (served.daemon.admin(), SearchOptions::default);
    let long = contract("Acme", "It has a tusk.");
    create_all(
        &admin,
        &[
            ("ui.md", "---\ntags: ui\n---\nShe prefers dark mode."),
            ("hidden/ui.md", "dark"),
            ("long.md", &long),
            ("a.md", "ERR_4021 means that the disk is full."),
            ("b.md", "ERR_4022"),
        ],
    )
    .await;
    served.embedded().await;
    let outsider = served.daemon.agent("outsider", &[("hidden/", Level::None)]).await;
    assert_eq!(found(&outsider, "lighting settings", all()).await, ["ui.md"]);
    assert_eq!(outsider.status().await.unwrap().unembedded_pages, None);
    assert_eq!(found(&admin, "lighting", all()).await.len(), 2);
    assert_eq!(found(&admin, "lighting", all().folder("hidden")).await, ["hidden/ui.md"]);
    assert_eq!(found(&admin, "lighting", all().tag("ui")).await, ["ui.md"]);
    assert_eq!(found(&admin, "\"lighting\"", all()).await, [""; 0]);
    assert_eq!(found(&admin, "ERR_4021", all()).await[0], "a.md");
    let hits = admin.search("walrus", all().max_bytes(100)).await.unwrap();
    assert!(hits[0].passages.iter().any(|passage| passage.text.contains("tusk")), "{hits:?}");

    // What a page no longer says does not find it, even before its vectors have followed.
    served.is_down.store(true, SeqCst);
    admin.apply(Change::edit("ui.md", "dark", "plain")).await.unwrap();
    until(async || admin.status().await.unwrap().embedding_trouble.is_some()).await;
    served.is_down.store(false, SeqCst);
    assert_eq!(found(&outsider, "lighting", all()).await, [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_piece_is_embedded_once_for_each_model() {
    // Each daemon of a shared log makes its own vectors, so only a lone one's can be counted.
    let mut served =
        Served::start_by(async |flags: &[&str]| Daemon::on_files_with(flags).await).await;
    let admin = served.daemon.admin();
    admin.create("long.md", contract("Acme", "")).await.unwrap();
    let all = served.embedded().await.len();
    assert!(all > 1000, "{all}");
    let page = admin.append("long.md", "A walrus.").await.unwrap();
    assert_eq!(served.embedded().await.len(), 1);
    admin.apply(Change::move_to("long.md", "moved.md", page.revision)).await.unwrap();
    assert_eq!(served.embedded().await.len(), 1, "only the first piece has the file's name");

    served.restart("openai:one").await;
    assert_eq!(served.embedded().await, [""; 0]);
    served.restart("openai:two").await;
    assert_eq!(served.embedded().await.len(), all);
    assert_eq!(found(&admin, "tusk", SearchOptions::default()).await, ["moved.md"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn with_the_server_down_a_search_goes_by_words_and_says_so() {
    let served = Served::start().await;
    let admin = served.daemon.admin();
    served.embedded().await;
    served.is_down.store(true, SeqCst);
    admin.create("a.md", "a walrus").await.unwrap();
    let found_now = admin.find("walrus", SearchOptions::default()).await.unwrap();
    let warning = "this search went by words alone, because the embeddings server answered 503";
    assert_eq!((found_now.hits.len(), found_now.warning.as_deref()), (1, Some(warning)));
    assert_eq!(served.daemon.ask("status").await.json()["unembedded_pages"], 1);
    served.is_down.store(false, SeqCst);
    served.embedded().await;
    assert_eq!(found(&admin, "tusk", SearchOptions::default()).await, ["a.md"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_vectors_of_another_model_do_not_count_while_the_new_one_is_away() {
    let mut served = Served::start().await;
    served.daemon.ask("append a.md walrus").await.ok();
    until(async || served.daemon.ask("status").await.json()["unembedded_pages"] == 0).await;
    served.is_down.store(true, SeqCst);
    served.restart("openai:two").await;
    let admin = served.daemon.admin();
    until(async || admin.status().await.unwrap().embedding_trouble.is_some()).await;
    assert_eq!(admin.status().await.unwrap().unembedded_pages, Some(1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_purge_takes_the_vectors_too_even_with_embeddings_off() {
    let mut served = Served::start().await;
    let admin = served.daemon.admin();
    create_all(&admin, &[("one.md", "a walrus"), ("two.md", "dark"), ("kept.md", "x")]).await;
    served.embedded().await;
    served.restart("openai:one").await;
    let has = |served: &Served, key: &str| {
        let file = std::fs::read(served.daemon.file("data/vectors")).unwrap_or_default();
        String::from_utf8_lossy(&file).contains(key)
    };
    let delete = async |path| {
        let revision = admin.get(path).await.unwrap().revision;
        admin.apply(Change::delete(path, revision)).await.unwrap();
    };
    served.embedded().await;
    assert!(has(&served, "one.md"));
    delete("one.md").await;
    served.daemon.ask("purge one.md").await.ok();
    assert!(!has(&served, "one.md") && has(&served, "two.md"));
    assert_eq!(found(&admin, "tusk", SearchOptions::default()).await, [""; 0]);

    served.restart("off").await;
    assert!(served.daemon.ask("status").await.json().get("unembedded_pages").is_none());
    delete("two.md").await;
    assert!(has(&served, "two.md"));
    served.daemon.ask("purge two.md").await.ok();
    assert!(!has(&served, "two.md"));
}

#[tokio::test]
async fn a_missing_model_leaves_search_by_words() {
    let daemon = Daemon::start_with(&["--embeddings", "local:./no-such-model"]).await;
    let admin = daemon.admin();
    admin.create("a.md", "a walrus").await.unwrap();
    until(async || admin.status().await.unwrap().embedding_trouble.is_some()).await;
    let found = admin.find("walrus", SearchOptions::default()).await.unwrap();
    assert!(found.hits.len() == 1 && found.warning.unwrap().contains("it has no model.onnx"));
    for flags in
        ["--embeddings bert", "--embeddings openai:", "--embeddings-url http://127.0.0.1:1"]
    {
        daemon.ask(&format!("serve {flags}")).await.error(2, "INVALID");
    }
}

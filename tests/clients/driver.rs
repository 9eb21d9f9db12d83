//! The Rust client, as `tests/python/test_behaviour.py` drives it: a JSON line in, and one out.
#![allow(clippy::unwrap_used)]

use std::time::Duration;

use memhold_client::{
    Change, Claim, Client, Commit, LeaseGuard, LeaseOptions, Result, Revision, Watch,
};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

#[derive(Default)]
struct Held {
    client: Option<Client>,
    lease: Option<LeaseGuard>,
    claim: Option<Claim>,
    watch: Option<Watch>,
}

async fn step(held: &mut Held, ask: &Value) -> Result<Value> {
    let client = match &held.client {
        Some(client) => client,
        None => held.client.insert(Client::from_env()?),
    };
    let word = |name: &str| ask[name].as_str().unwrap_or_default();
    let span = |name: &str| ask[name].as_f64().map(Duration::from_secs_f64);
    let (path, text) = (word("path"), word("text"));
    let options = LeaseOptions::default().ttl(span("ttl")).max_hold(span("max_hold"));
    Ok(match word("do") {
        "get" => json!(client.get(path).await?.content),
        "append" => {
            let commit = Commit::new([Change::append(path, text)]);
            let commit = if word("id").is_empty() { commit } else { commit.request_id(word("id")) };
            json!(client.commit(commit).await?.revision)
        }
        "update" => json!(
            client.update(path, |old| format!("{}{text}", old.unwrap_or_default())).await?.revision
        ),
        "lease" => json!(held.lease.insert(client.lease(path, options).await?).lease().fence),
        "append_leased" => {
            json!(held.lease.as_ref().unwrap().apply(Change::append(path, text)).await?.revision)
        }
        "lost" => return Err(held.lease.as_ref().unwrap().lost().await),
        "release" => json!(held.lease.take().unwrap().release().await?),
        "claim" => {
            held.claim = client.next_claim(path, options).await?;
            json!(held.claim.as_ref().map(|it| (&it.work().path, it.work().attempt)))
        }
        "done" => {
            json!(held.claim.take().unwrap().done_with(Change::append(path, text)).await?.revision)
        }
        "watch" => json!(
            held.watch
                .insert(client.watch(path, ask["since"].as_u64().map(Revision)).await?)
                .revision()
        ),
        "next" => {
            let watch = held.watch.as_mut().unwrap();
            let events = watch.next_commit().await?;
            json!({ "events": Vec::from_iter(events.iter().map(|it| (it.revision, &it.path))), "revision": watch.revision() })
        }
        other => panic!("there is no step {other}"),
    })
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let (mut held, mut lines) = (Held::default(), BufReader::new(tokio::io::stdin()).lines());
    while let Some(line) = lines.next_line().await.unwrap() {
        let answer = match step(&mut held, &serde_json::from_str(&line).unwrap()).await {
            Ok(value) => json!({ "value": value }),
            Err(why) => json!({
                "reason": why.reason.as_str(), "outcome": why.outcome().as_str(), "owner": why.owner,
                "message": why.message,
            }),
        };
        println!("{answer}");
    }
}

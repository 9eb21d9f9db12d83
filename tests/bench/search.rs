//! Search's quality and speed, on a data set in BEIR's form.
//!
//! `cargo bench --bench search -- FOLDER [PAGES]`. The folder has `corpus.jsonl`, `queries.jsonl` and
//! `judgments.tsv`. The ranking is scored on the corpus alone. The store is then filled to `PAGES`
//! with pages made of the corpus's sentences, and the same queries are timed.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use memhold_client::{Change, Client, Commit, SearchOptions};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};

type Tried<T> = Result<T, Box<dyn std::error::Error>>;

/// By id.
fn texts(file: &Path, make: impl Fn(&str, &str) -> String) -> Tried<BTreeMap<String, String>> {
    let one = |line: &str| {
        let item: Value = serde_json::from_str(line)?;
        let field = |name: &str| item[name].as_str().unwrap_or_default();
        Ok((field("_id").to_owned(), make(field("title"), field("text"))))
    };
    std::fs::read_to_string(file)?.lines().map(one).collect()
}

async fn store(client: &Client, pages: impl Iterator<Item = (String, String)>) -> Tried<()> {
    let mut changes = pages.map(|(path, text)| Change::create(path, text)).peekable();
    while changes.peek().is_some() {
        client.commit(Commit::new(changes.by_ref().take(250))).await?;
    }
    Ok(())
}

fn discounted(gains: impl Iterator<Item = f64>) -> f64 {
    (2..12).zip(gains).map(|(rank, gain)| gain / f64::from(rank).log2()).sum()
}

fn summary(mut times: Vec<Duration>) -> String {
    times.sort();
    format!("median {:.1?}, p99 {:.1?}", times[times.len() / 2], times[times.len() * 99 / 100])
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Tried<()> {
    let mut arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let Some(folder) = arguments.next().map(std::path::PathBuf::from) else {
        println!("usage: cargo bench --bench search -- FOLDER [PAGES]");
        return Ok(());
    };
    let pages: usize = arguments.next().map_or(Ok(100_000), |pages| pages.parse())?;
    let corpus =
        texts(&folder.join("corpus.jsonl"), |title, text| format!("# {title}\n\n{text}\n"))?;
    let queries = texts(&folder.join("queries.jsonl"), |_, text| text.to_owned())?;
    let mut judged: BTreeMap<&str, HashMap<String, f64>> = BTreeMap::new();
    let judgments = std::fs::read_to_string(folder.join("judgments.tsv"))?;
    for line in judgments.lines() {
        if let [query, page, gain] = line.split('\t').collect::<Vec<_>>()[..]
            && let (Some(query), Ok(gain)) = (queries.get_key_value(query), gain.parse())
        {
            judged.entry(query.0).or_default().insert(format!("corpus/{page}.md"), gain);
        }
    }

    let data = tempfile::tempdir()?;
    let mut daemon = tokio::process::Command::new(env!("CARGO_BIN_EXE_memhold"));
    daemon
        .args(["serve", "--listen", "127.0.0.1:0", "--log-level", "warn", "--data"])
        .arg(data.path());
    let mut daemon = daemon.stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
    BufReader::new(daemon.stdout.take().ok_or("no output")?).lines().next_line().await?;
    let client =
        Client::builder().data(data.path()).build()?.with_retry_for(Duration::from_secs(600));
    let search = async |query: &str| client.search(query, SearchOptions::default()).await;

    store(&client, corpus.iter().map(|(id, text)| (format!("corpus/{id}.md"), text.clone())))
        .await?;
    let mut total = 0.0;
    for (query, gains) in &judged {
        let mut best: Vec<_> = gains.values().copied().collect();
        best.sort_by(|one, other| other.total_cmp(one));
        let hits = search(&queries[*query]).await?;
        let found = hits.iter().map(|hit| gains.get(&hit.path).copied().unwrap_or_default());
        total += discounted(found) / discounted(best.into_iter());
    }
    println!(
        "nDCG@10 {:.4}, over {} queries and {} pages",
        total / judged.len() as f64,
        judged.len(),
        corpus.len()
    );

    let sentences: Vec<_> = corpus.values().flat_map(|text| text.split_inclusive(". ")).collect();
    let (mut random, started) = (fastrand::Rng::with_seed(0), Instant::now());
    let made = (corpus.len()..pages).map(|page| {
        let text = (0..8).map(|_| sentences[random.usize(..sentences.len())]).collect();
        (format!("made/{}/{page}.md", page / 100), text)
    });
    store(&client, made).await?;
    search("caught up").await?;
    println!("filled to {pages} pages and indexed in {:.1?}", started.elapsed());

    let mut times = Vec::new();
    for query in judged.keys() {
        let started = Instant::now();
        search(&queries[*query]).await?;
        times.push(started.elapsed());
    }
    println!("a search: {}", summary(times));

    let mut times = Vec::new();
    for turn in 0..200 {
        client.append("fresh.md", format!("fresh{turn}")).await?;
        let started = Instant::now();
        search(&format!("fresh{turn}"))
            .await?
            .pop()
            .ok_or("a search missed the write before it")?;
        times.push(started.elapsed());
    }
    println!("a search right after a write, which it found each time: {}", summary(times));
    Ok(daemon.kill().await?)
}

//! `memhold bench search`: the order of a search's hits and its speed, on a data set in BEIR's form.
//!
//! The ranking is scored on the corpus alone. The store is then filled with pages made of the corpus's
//! sentences, and the same queries are timed.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use memhold_client::{Change, Client, Commit, Reason, Refusal, SearchOptions};
use serde::Deserialize;
use serde_json::json;

use super::embeddings::{EmbeddingFlags, wait_for_index};
use super::recall::json_lines;
use crate::parse::up_to;
use crate::{Error, Result, input, output};

const FILE_BYTES: usize = 256 << 20;
const FRESH_WRITES: usize = 200;

#[derive(clap::Args)]
pub struct Args {
    /// A directory with corpus.jsonl, queries.jsonl and judgments.tsv
    set: PathBuf,
    /// How many pages to fill the store to, before the timing
    #[arg(long, value_name = "N", default_value_t = 100_000, value_parser = up_to(100_000_000))]
    pages: usize,
    #[command(flatten)]
    pub model: EmbeddingFlags,
}

#[derive(Deserialize)]
struct Item {
    #[serde(rename = "_id")]
    id: String,
    #[serde(default)]
    title: String,
    text: String,
}

/// Returns each query that has judgments, with the gain of each of its pages.
fn judged(set: &Path) -> Result<Vec<(String, HashMap<String, f64>)>> {
    let mut gains = BTreeMap::<_, HashMap<_, _>>::new();
    let judgments = input::document(Some(&set.join("judgments.tsv")), FILE_BYTES)?;
    for line in judgments.lines() {
        if let [query, page, gain] = line.split('\t').collect::<Vec<_>>()[..]
            && let Ok(gain @ 1..) = gain.trim().parse::<u32>()
        {
            gains.entry(query).or_default().insert(format!("corpus/{page}.md"), gain.into());
        }
    }
    let queries: Vec<Item> = json_lines(&set.join("queries.jsonl"))?;
    Ok(queries
        .into_iter()
        .filter_map(|query| Some((query.text, gains.remove(&*query.id)?)))
        .collect())
}

async fn store(client: &Client, pages: impl Iterator<Item = (String, String)>) -> Result<()> {
    let mut changes = pages.map(|(path, text)| Change::create(path, text)).peekable();
    while changes.peek().is_some() {
        client.commit(Commit::new(changes.by_ref().take(250))).await?;
    }
    wait_for_index(client).await
}

fn discounted(gains: impl Iterator<Item = f64>) -> f64 {
    (2..12).zip(gains).map(|(rank, gain)| gain / f64::from(rank).log2()).sum()
}

/// Returns the median and the p99.
fn summary(mut times: Vec<Duration>) -> [Duration; 2] {
    times.sort();
    [times[times.len() / 2], times[times.len() * 99 / 100]]
}

pub async fn run(client: &Client, args: Args, json: bool) -> Result<()> {
    let client = client.with_retry_for(Duration::from_secs(3600));
    let search = async |query: &str| client.search(query, SearchOptions::default()).await;
    let (corpus, queries) =
        (json_lines::<Item>(&args.set.join("corpus.jsonl"))?, judged(&args.set)?);
    if corpus.is_empty() || queries.is_empty() {
        let message = format!("{} has no page, or no query with a judgment", args.set.display());
        return Err(Error::invalid(
            message,
            "a judgment is a query's id, a page's id and a gain, with tabs between",
        ));
    }
    let page = |item: &Item| {
        (format!("corpus/{}.md", item.id), format!("# {}\n\n{}\n", item.title, item.text))
    };
    let corpus: Vec<_> = corpus.iter().map(page).collect();
    store(&client, corpus.iter().cloned()).await?;
    let mut total = 0.0;
    for (query, gains) in &queries {
        let mut best: Vec<_> = gains.values().copied().collect();
        best.sort_by(|one, other| other.total_cmp(one));
        let hits = search(query).await?;
        let found = hits.iter().map(|hit| gains.get(&hit.path).copied().unwrap_or_default());
        total += discounted(found) / discounted(best.into_iter());
    }
    let ndcg = total / queries.len() as f64;

    let sentences: Vec<_> =
        corpus.iter().flat_map(|(_, text)| text.split_inclusive(". ")).collect();
    let mut random = fastrand::Rng::with_seed(0);
    let made = (corpus.len()..args.pages).map(|page| {
        let text = (0..8).map(|_| sentences[random.usize(..sentences.len())]).collect();
        (format!("made/{}/{page}.md", page / 100), text)
    });
    store(&client, made).await?;
    let (mut times, mut fresh_times) = (Vec::new(), Vec::new());
    for (query, _) in &queries {
        let started = Instant::now();
        search(query).await?;
        times.push(started.elapsed());
    }
    for turn in 0..FRESH_WRITES {
        client.append("fresh.md", format!("fresh{turn}")).await?;
        let started = Instant::now();
        if !search(&format!("fresh{turn}")).await?.iter().any(|hit| hit.path == "fresh.md") {
            return Err(Refusal::new(Reason::Other, "a search missed the write before it").into());
        }
        fresh_times.push(started.elapsed());
    }

    let (pages, [p50, p99], [fresh_p50, fresh_p99]) =
        (args.pages.max(corpus.len()), summary(times), summary(fresh_times));
    let [p50_us, p99_us, fresh_p50_us, fresh_p99_us] =
        [p50, p99, fresh_p50, fresh_p99].map(|it| it.as_micros() as u64);
    let fields = json!({
        "ndcg_at_10": ndcg, "queries": queries.len(), "pages": pages, "p50_us": p50_us, "p99_us": p99_us,
        "fresh_p50_us": fresh_p50_us, "fresh_p99_us": fresh_p99_us,
    });
    let lines = [
        format!("nDCG@10 {ndcg:.4}, over {} queries and {} pages", queries.len(), corpus.len()),
        format!("a search of {pages} pages: median {p50:.1?}, p99 {p99:.1?}"),
        format!(
            "one right after a write, which it found each time: median {fresh_p50:.1?}, p99 {fresh_p99:.1?}"
        ),
    ];
    if json { output::json(&fields) } else { output::line(&lines.join("\n")) }
}

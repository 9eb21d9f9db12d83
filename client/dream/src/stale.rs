//! The pages that may no longer be true, found with no model. They are only reported, since it takes
//! someone who knows the subject to mend one.

use std::collections::{BTreeMap, HashMap};

use jiff::civil::Date;
use memhold_client::{Client, Result, Source};
use memhold_model::markdown::cut;
use memhold_model::turn::{holds, squeeze};
use serde::Serialize;

use crate::memory::{Memory, Page};
use crate::tidy::Thresholds;

const DAY_SECONDS: u64 = 86_400;

#[derive(Serialize)]
pub struct Stale {
    pub path: String,
    /// This is `source_gone`, `source_changed` or `unverified`.
    pub kind: &'static str,
    /// The source that the page cites, and the numbers of the lines that cite it.
    pub source: Option<u64>,
    pub lines: Vec<usize>,
    pub why: String,
}

/// A document's name without the ` (2)` that an upload gives to a later version.
fn first_name(name: &str) -> &str {
    let numbered = name.strip_suffix(')').and_then(|name| name.rsplit_once(" ("));
    numbered
        .filter(|(_, number)| number.parse::<u32>().is_ok_and(|it| it > 1))
        .map_or(name, |it| it.0)
}

/// The sources that no longer stand, by their ids. Each has its latest version, unless it was purged.
fn outdated(sources: &[Source]) -> HashMap<u64, (&Source, Option<&Source>)> {
    let documents = || sources.iter().filter(|source| source.format == "text" && !source.purged);
    // Sources are listed oldest first, so the last with each name stays.
    let latest: HashMap<_, _> =
        documents().map(|it| ((&it.uploader, first_name(&it.name)), it)).collect();
    let changed =
        documents().map(|it| (it, latest.get(&(&it.uploader, first_name(&it.name))).copied()));
    let changed = changed.filter(|(source, latest)| latest.is_some_and(|it| it.id != source.id));
    let gone = sources.iter().filter(|source| source.purged).map(|source| (source, None));
    changed.chain(gone).map(|both| (both.0.id, both)).collect()
}

struct Citations<'a> {
    client: &'a Client,
    outdated: HashMap<u64, (&'a Source, Option<&'a Source>)>,
    /// The squeezed text of the latest version that was looked at. Pages on one subject tend to be
    /// neighbours, and all the documents together could be very large.
    latest: Option<(u64, String)>,
}

impl Citations<'_> {
    async fn still_says(&mut self, source: u64, line: &str) -> Result<bool> {
        if self.latest.as_ref().is_none_or(|(id, _)| *id != source) {
            let turns = self.client.turns(&source.to_string(), 0).await?.collect().await?;
            let text = turns
                .iter()
                .flat_map(|it| [if it.turn.continues { "" } else { "\n" }, &it.turn.text]);
            self.latest = Some((source, squeeze(&String::from_iter(text))));
        }
        let line = squeeze(line.trim_start().trim_start_matches("- "));
        Ok(self.latest.as_ref().is_some_and(|(_, text)| holds(text, &line)))
    }

    /// A line that the latest version still has, word for word, is not in doubt.
    async fn check(&mut self, page: &Page) -> Result<Vec<Stale>> {
        let mut doubted: BTreeMap<u64, Vec<usize>> = BTreeMap::new();
        for (number, line) in
            (1..).zip(self.client.blame(&page.info.path, Some(page.info.revision)).await?)
        {
            let is_claim = line.text.contains(char::is_alphanumeric) && !line.text.starts_with('#');
            for id in
                line.written.as_ref().unwrap_or(&line.event).sources.iter().filter(|_| is_claim)
            {
                match self.outdated.get(id).copied() {
                    Some((_, Some(latest))) if self.still_says(latest.id, &line.text).await? => {}
                    Some(_) => doubted.entry(*id).or_default().push(number),
                    None => {}
                }
            }
        }
        let report = |(id, lines): (u64, Vec<usize>)| {
            let (source, latest) = self.outdated.get(&id)?;
            let (kind, fate) = match latest {
                Some(latest) => (
                    "source_changed",
                    format!("has since changed, and is now source {}", latest.id),
                ),
                None => ("source_gone", "was purged".into()),
            };
            let citing = match lines[..] {
                [only] => format!("line {only} cites"),
                _ => format!("{} lines, from line {} on, cite", lines.len(), lines.first()?),
            };
            let why = format!("{citing} source {id} {}, which {fate}", source.name);
            Some(Stale { path: page.info.path.clone(), kind, source: Some(id), lines, why })
        };
        Ok(doubted.into_iter().filter_map(report).collect())
    }
}

/// A page with no `verified` date counts as verified when it was last changed.
fn unverified(page: &Page, thresholds: Thresholds, today: Date) -> Option<Stale> {
    let usage = page.usage.as_ref().filter(|usage| usage.sessions >= thresholds.sessions)?;
    let verified =
        page.info.about.verified.as_deref().and_then(|date| cut(date, 10).parse::<Date>().ok());
    let (seconds, state) = match verified {
        Some(date) => (today.duration_since(date).as_secs().max(0) as u64, "was last verified"),
        None => (usage.unchanged_for.as_secs(), "has no `verified` date and was last changed"),
    };
    let why = format!(
        "{} sessions have read it, and it {state} {} days ago",
        usage.sessions,
        seconds / DAY_SECONDS
    );
    let path = page.info.path.clone();
    (seconds >= thresholds.unverified.as_secs()).then_some(Stale {
        path,
        kind: "unverified",
        source: None,
        lines: Vec::new(),
        why,
    })
}

pub(crate) async fn find(
    client: &Client,
    memory: &Memory,
    sources: &[Source],
    thresholds: Thresholds,
    today: Date,
) -> Result<Vec<Stale>> {
    let mut citations = Citations { client, outdated: outdated(sources), latest: None };
    // A source's id is the revision that made it, so an older page cannot cite it.
    let oldest = citations.outdated.keys().min().copied().unwrap_or(u64::MAX);
    let mut found = Vec::new();
    for page in memory.live().filter(|page| !page.info.about.outdated) {
        if page.info.revision.0 > oldest {
            match citations.check(page).await {
                Err(why) if why.stops_everything() => return Err(why),
                // The page or the source has gone since the folder was read.
                checked => found.extend(checked.unwrap_or_default()),
            }
        }
        found.extend(unverified(page, thresholds, today));
    }
    Ok(found)
}

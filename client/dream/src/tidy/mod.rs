//! The drafts that need no model: archiving, merging exact duplicates, repointing links, promoting
//! and adding indexes. A page that one draft moves or replaces is left alone by the others.

mod links;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use memhold_client::{Client, Link, LinkFilter, Result};
use memhold_model::markdown::{cut, headings, one_line, split_front_matter};
use memhold_model::{fold, limits};

use self::links::{markdown_link, stem};
use crate::draft::{Draft, PageChange};
use crate::memory::{Memory, Page};

/// Shorter pages are the same by chance, or are stubs.
const DUPLICATE_BYTES: usize = 40;
const INDEXED_PAGES: std::ops::RangeInclusive<usize> = 5..=1000;

#[derive(Clone, Copy)]
pub struct Thresholds {
    /// A page that has been neither read nor changed for this long is archived.
    pub unread: Duration,
    /// A page that has not changed for this long, and that `sessions` sessions have read, is
    /// promoted.
    pub stable: Duration,
    pub sessions: u32,
    /// A page that `sessions` sessions have read is reported once it has gone unverified for this long.
    pub unverified: Duration,
}

struct Tidy<'a> {
    memory: &'a Memory,
    /// These two collections have folded paths as their keys.
    backlinks: HashMap<String, usize>,
    promoted: HashSet<String>,
    /// The pages that a draft moves or replaces, which no other should touch.
    taken: HashSet<&'a str>,
    drafts: Vec<Draft>,
}

fn title(page: &Page) -> Option<String> {
    headings(&page.text)
        .next()
        .filter(|heading| heading.level == 1)
        .map(|heading| heading.title.to_owned())
}

fn days(span: Duration) -> u64 {
    span.as_secs() / 86_400
}

impl<'a> Tidy<'a> {
    fn free(&self) -> Vec<&'a Page> {
        self.memory.live().filter(|page| !self.taken.contains(&*page.info.path)).collect()
    }

    fn archive(&mut self, unread: Duration) {
        for page in self.free() {
            let path = &page.info.path;
            let about = &page.info.about;
            let key = fold(&page.info.path);
            let idle = page
                .usage
                .as_ref()
                .map(|usage| usage.unread_for.min(usage.unchanged_for))
                .filter(|idle| *idle >= unread);
            let is_wanted = self.promoted.contains(&key) || self.backlinks.contains_key(&key);
            let why = match (&about.expires, idle) {
                (Some(date), _) if about.outdated && about.superseded_by.is_none() => {
                    format!("expired on {date}")
                }
                (_, Some(idle)) if !is_wanted => format!(
                    "has been neither read nor changed for {} days, and no page links to it",
                    days(idle)
                ),
                _ => continue,
            };
            let to = format!(
                "{}archive/{}",
                self.memory.folder.as_str().trim_start_matches('/'),
                self.memory.inner(path)
            );
            if self.memory.get(&to).is_none() {
                let mut draft = Draft::new(format!("Archive {path}, which {why}"));
                draft.changes.insert(path.clone(), PageChange::Move { to });
                self.taken.insert(path);
                self.drafts.push(draft);
            }
        }
    }

    /// The copies become pointers, so that links to them still lead somewhere.
    fn merge_duplicates(&mut self) {
        let mut same: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let is_candidate = |page: &&Page| {
            !page.info.about.outdated
                && split_front_matter(&page.text).1.trim().len() >= DUPLICATE_BYTES
        };
        for page in self.free().into_iter().filter(is_candidate) {
            same.entry(page.info.sha256).or_default().push(page);
        }
        for mut pages in same.into_values().filter(|pages| pages.len() > 1) {
            let worth = |path: &str| {
                (self.promoted.contains(&fold(path)), self.backlinks.get(&fold(path)).copied())
            };
            pages.sort_by_key(|page| {
                (std::cmp::Reverse(worth(&page.info.path)), page.info.path.len())
            });
            let kept = &pages[0].info.path;
            let mut draft =
                Draft::new(format!("Merge exact duplicates of {kept}, which keeps their text"));
            // Naming it makes the proposal stale if it loses that text before the review.
            draft = draft.write(kept, pages[0].text.clone());
            for copy in pages[1..].iter().take(limits::COMMIT_CHANGES - 1) {
                let path = &copy.info.path;
                let name = serde_json::Value::from(kept.as_str());
                draft = draft.write(
                    path,
                    format!(
                        "---\nsuperseded_by: {name}\n---\nSee {}.\n",
                        markdown_link(path, kept)
                    ),
                );
                self.taken.insert(path);
            }
            self.drafts.push(draft);
        }
    }

    fn promote(&mut self, thresholds: Thresholds) {
        for page in self.free().into_iter().filter(|page| !page.info.about.outdated) {
            let path = &page.info.path;
            let key = fold(&page.info.path);
            let usage = page.usage.as_ref().filter(|usage| {
                usage.sessions >= thresholds.sessions && usage.unchanged_for >= thresholds.stable
            });
            let line = page.info.about.description.clone().or_else(|| title(page));
            if let (Some(usage), Some(line), false) = (usage, line, self.promoted.contains(&key)) {
                let sessions = usage.sessions;
                let days = days(usage.unchanged_for);
                let mut draft = Draft::new(format!(
                    "Promote {path}, which {sessions} sessions have read and which has not changed for {days} days"
                ));
                draft.promotions.insert(path.clone(), one_line(&line, 200));
                self.drafts.push(draft);
            }
        }
    }

    fn add_indexes(&mut self, links: &[Link]) {
        let folder_of = |path: &'a str| &path[..path.rfind('/').map_or(0, |at| at + 1)];
        let mut folders: BTreeMap<&str, Vec<&Page>> = BTreeMap::new();
        for page in self
            .free()
            .into_iter()
            .filter(|page| !page.info.about.outdated && page.info.path.ends_with(".md"))
        {
            folders.entry(folder_of(&page.info.path)).or_default().push(page);
        }
        let mut linked: HashMap<(&str, &str), HashSet<&str>> = HashMap::new();
        for (from, to) in links
            .iter()
            .filter_map(|link| Some((&*link.from, &*self.memory.get(link.to.as_ref()?)?.info.path)))
        {
            linked.entry((folder_of(to), from)).or_default().insert(to);
        }
        let mut most_linked: HashMap<&str, usize> = HashMap::new();
        for ((folder, _), pages) in linked {
            most_linked
                .entry(folder)
                .and_modify(|most| *most = pages.len().max(*most))
                .or_insert(pages.len());
        }
        for (folder, pages) in folders.into_iter().filter(|(folder, pages)| {
            INDEXED_PAGES.contains(&pages.len()) && !folder.starts_with("agents/")
        }) {
            let name = stem(folder.trim_end_matches('/'));
            let has_one = ["index", "README", "MEMORY", name]
                .iter()
                .any(|name| self.memory.get(&format!("{folder}{name}.md")).is_some());
            // A page that links to most of them is an index by another name.
            if has_one || most_linked.get(folder).is_some_and(|most| 4 * most >= 3 * pages.len()) {
                continue;
            }
            let path = format!("{folder}index.md");
            let mut text = format!("# {}\n\n", if name.is_empty() { "Index" } else { name });
            for page in &pages {
                let description = page
                    .info
                    .about
                    .description
                    .as_ref()
                    .map_or(String::new(), |text| format!(": {}", one_line(text, 200)));
                // Links in a description were written for its own page.
                text += &format!(
                    "- {}{}\n",
                    markdown_link(&path, &page.info.path),
                    cut(&description, description.find('[').unwrap_or(usize::MAX))
                        .trim_end_matches([':', ' '])
                );
            }
            self.drafts.push(
                Draft::new(format!("Add an index of the {} pages in {folder}", pages.len()))
                    .write(&path, text),
            );
        }
    }
}

pub(crate) async fn drafts(
    client: &Client,
    memory: &Memory,
    thresholds: Thresholds,
) -> Result<Vec<Draft>> {
    let folder = memory.folder.as_str();
    let links = client.links(folder, LinkFilter::All).await?.collect().await?;
    let promoted = client.promotions(folder).await?.collect().await?;
    let promoted = promoted.iter().map(|line| fold(&line.page.path)).collect();
    // A page that is linked only from outside the folder is no orphan either.
    let orphans = client.orphans(folder).await?.collect().await?;
    let orphans: HashSet<_> = orphans.iter().map(|page| fold(&page.path)).collect();
    let mut backlinks: HashMap<_, _> = memory
        .pages
        .keys()
        .filter(|key| !orphans.contains(*key))
        .map(|key| (key.clone(), 0))
        .collect();
    for to in links.iter().filter_map(|link| link.to.as_ref()) {
        backlinks.entry(fold(to)).and_modify(|count| *count += 1);
    }

    let mut tidy = Tidy { memory, backlinks, promoted, taken: HashSet::new(), drafts: Vec::new() };
    tidy.archive(thresholds.unread);
    tidy.merge_duplicates();
    let mut drafts = links::repointed(client, memory, &links, &tidy.taken).await?;
    tidy.promote(thresholds);
    tidy.add_indexes(&links);
    drafts.append(&mut tidy.drafts);
    Ok(drafts)
}

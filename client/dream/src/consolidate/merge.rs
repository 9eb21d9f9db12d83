//! The second step of consolidation: the model turns findings and pages into drafts. A draft may
//! touch only pages in the folder whose text the model was shown, or new ones.

use std::collections::BTreeMap;

use memhold_client::{Client, Reason, Refusal, Result, SearchOptions};
use memhold_model::Path;
use memhold_model::markdown::{self, Section, cut, one_line};
use serde::Deserialize;
use serde_json::{Value, json};

use super::read::Finding;
use super::{Consolidator, wrap};
use crate::draft::{Draft, PageChange};
use crate::memory::{Memory, Page};
use crate::model::Unanswered;

const PROMPT: &str = include_str!("../../prompts/merge.md");

#[derive(Deserialize)]
struct Answer {
    /// Each proposal is parsed by itself, so that a malformed one spoils no other.
    proposals: Vec<Value>,
}

#[derive(Deserialize)]
struct Proposed {
    reason: String,
    #[serde(default)]
    findings: Vec<usize>,
    changes: Vec<Change>,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Change {
    #[serde(alias = "create", alias = "replace")]
    Write {
        path: String,
        content: String,
    },
    Edit {
        path: String,
        old: String,
        new: String,
    },
    Append {
        path: String,
        text: String,
        section: Option<String>,
    },
    Move {
        path: String,
        to: String,
    },
    Delete {
        path: String,
    },
    Promote {
        path: String,
        line: String,
    },
}

/// What one call is shown.
#[derive(Default)]
pub struct Batch<'a> {
    pages: Vec<&'a Page>,
    findings: Vec<&'a Finding>,
    bytes: usize,
}

fn show_page(page: &Page) -> String {
    wrap("page", &page.info.path, &page.text)
}

fn show_finding(number: usize, finding: &Finding) -> String {
    let from = format!("source {}, {}", finding.source, finding.origin);
    json!({"number": number, "kind": one_line(&finding.kind, 20), "note": one_line(&finding.note, 600), "quote": finding.quote, "from": from}).to_string() + "\n"
}

impl Consolidator<'_> {
    /// If the whole memory fits in a call, it goes in one. Otherwise each finding goes with the page
    /// that a search finds for it, and the pages that have changed since `since` go too. Also returns
    /// the pages that are too long for any call.
    pub async fn batches<'a>(
        &self,
        client: &Client,
        memory: &'a Memory,
        findings: &'a [Finding],
        since: u64,
    ) -> Result<(Vec<Batch<'a>>, Vec<&'a Page>)> {
        // The rest is for the names of other pages.
        let room = self.model.room_bytes(&self.instructions(PROMPT)) * 9 / 10;
        let size = |finding: &Finding| show_finding(1000, finding).len();
        let page_size = |page: &Page| page.text.len() + page.info.path.len() + 40;
        let mut subjects: BTreeMap<Option<&str>, Vec<&Finding>> = BTreeMap::new();
        subjects.extend(
            memory
                .live()
                .filter(|page| page.info.revision.0 > since)
                .map(|page| (Some(&*page.info.path), Vec::new())),
        );
        if subjects.is_empty() && findings.is_empty() {
            return Ok(Default::default());
        }
        let bytes = memory.live().map(page_size).chain(findings.iter().map(size)).sum();
        if bytes <= room {
            return Ok((
                vec![Batch {
                    pages: memory.live().collect(),
                    findings: findings.iter().collect(),
                    bytes,
                }],
                Vec::new(),
            ));
        }
        for finding in findings {
            let options = SearchOptions::default().folder(memory.folder.as_str()).limit(5);
            let hits = client
                .search(&format!("{} .", cut(&finding.note, 1000).replace('"', " ")), options)
                .await?;
            let mut pages = hits.iter().filter_map(|hit| memory.get(&hit.path));
            let page = pages.find(|page| {
                !memory.is_archived(&page.info.path) && page_size(page) + size(finding) <= room
            });
            subjects.entry(page.map(|page| &*page.info.path)).or_default().push(finding);
        }

        let mut batches = Vec::new();
        let mut too_long = Vec::new();
        let mut batch = Batch::default();
        for (page, findings) in subjects
            .into_iter()
            .map(|(path, findings)| (path.and_then(|path| memory.get(path)), findings))
        {
            let own = page.map_or(0, page_size);
            if own > room {
                too_long.extend(page);
                continue;
            }
            if batch.bytes > 0
                && batch.bytes + own + findings.iter().copied().map(size).sum::<usize>() > room
            {
                batches.push(std::mem::take(&mut batch));
            }
            batch.pages.extend(page);
            batch.bytes += own;
            for finding in findings {
                if batch.bytes > own && batch.bytes + size(finding) > room {
                    batches.push(std::mem::replace(
                        &mut batch,
                        Batch {
                            pages: page.into_iter().collect(),
                            findings: Vec::new(),
                            bytes: own,
                        },
                    ));
                }
                batch.bytes += size(finding);
                batch.findings.push(finding);
            }
        }
        if batch.bytes > 0 {
            batches.push(batch);
        }
        Ok((batches, too_long))
    }

    /// Asks the model, and returns each proposal as a draft, or as its reason and why it cannot be
    /// one.
    pub async fn merge(
        &self,
        memory: &Memory,
        batch: &Batch<'_>,
    ) -> Result<Vec<Result<Draft, (String, Refusal)>>, Unanswered> {
        let instructions = self.instructions(PROMPT);
        let others: String = memory
            .live()
            .filter(|page| !batch.shows(&page.info.path))
            .take(5000)
            .map(|page| format!("{}\n", page.info.path))
            .collect();
        let others = cut(&others, self.model.room_bytes(&instructions) / 10);
        let mut data = format!("The folder is {}\n", memory.folder);
        data.extend(others.rfind('\n').map(|end| wrap("names", "of other pages", &others[..end])));
        data.extend(batch.pages.iter().map(|page| show_page(page)));
        data += &wrap(
            "findings",
            "",
            &(1..)
                .zip(&batch.findings)
                .map(|(number, finding)| show_finding(number, finding))
                .collect::<String>(),
        );

        let Answer { proposals } = self.ask(&instructions, &data).await?;
        let draft = |proposal: Value| {
            let reason = one_line(proposal["reason"].as_str().unwrap_or("a proposal"), 300);
            let proposed = serde_json::from_value(proposal)
                .map_err(|error| Refusal::invalid(format!("it is malformed: {error}")));
            proposed.and_then(|proposed| batch.draft(memory, proposed)).map_err(|why| (reason, why))
        };
        Ok(proposals.into_iter().map(draft).collect())
    }
}

impl Batch<'_> {
    fn shows(&self, path: &str) -> bool {
        self.pages.iter().any(|page| page.info.path == path)
    }

    /// The path as the memory spells it. It must be in the folder, and no page that the model was not shown.
    fn place(&self, memory: &Memory, path: &str) -> Result<String> {
        let path = Path::parse_page(path)?;
        let forbidden = |why: &str| Err(Refusal::new(Reason::Forbidden, format!("{path} {why}")));
        match memory.get(path.as_str()) {
            _ if !memory.folder.covers(&path) => forbidden("is outside the folder"),
            Some(page) if !self.shows(&page.info.path) => {
                forbidden("is a page whose text the model was not shown")
            }
            page => Ok(page.map_or(path.as_str(), |page| &page.info.path).to_owned()),
        }
    }

    fn draft(&self, memory: &Memory, proposed: Proposed) -> Result<Draft> {
        let mut draft = Draft::new(proposed.reason);
        for number in proposed.findings {
            let finding = number.checked_sub(1).and_then(|at| self.findings.get(at));
            let finding = finding.ok_or_else(|| {
                let message = format!("it cites finding {number}, and there is none");
                Refusal::new(Reason::BadEvidence, message)
            })?;
            draft.quotes.push((finding.source, finding.quote.clone()));
        }
        for change in proposed.changes {
            let (Change::Write { path, .. }
            | Change::Edit { path, .. }
            | Change::Append { path, .. }
            | Change::Move { path, .. }
            | Change::Delete { path }
            | Change::Promote { path, .. }) = &change;
            let path = self.place(memory, path)?;
            let (text, is_untouched) = match draft.changes.get(&path) {
                Some(PageChange::Write { content }) => (Some(content.as_str()), false),
                Some(_) => {
                    return Err(Refusal::invalid(format!(
                        "it changes {path} after moving or deleting it"
                    )));
                }
                None => (memory.get(&path).map(|page| page.text.as_str()), true),
            };
            let page_change = match (change, text) {
                (Change::Write { content, .. }, _) => PageChange::Write { content },
                (Change::Append { text: added, section, .. }, text) => {
                    let section = match section.as_deref() {
                        None | Some("") => None,
                        Some(heading) => Some(Section::parse(heading)?),
                    };
                    let content =
                        markdown::append(text.unwrap_or_default(), &added, section.as_ref());
                    PageChange::Write { content }
                }
                (_, None) => {
                    let message = format!("there is no page at {path}");
                    return Err(Refusal::new(Reason::NotFound, message));
                }
                (Change::Edit { old, new, .. }, Some(text)) => match text.matches(&old).count() {
                    1 => PageChange::Write { content: text.replacen(&old, &new, 1) },
                    0 => {
                        let message = format!("the old text is not in {path}");
                        return Err(Refusal::new(Reason::NoMatch, message));
                    }
                    _ => {
                        let message = format!("the old text is in {path} more than once");
                        return Err(Refusal::new(Reason::ManyMatches, message));
                    }
                },
                (Change::Promote { line, .. }, _) => {
                    draft.promotions.insert(path, line);
                    continue;
                }
                _ if !is_untouched => {
                    return Err(Refusal::invalid(format!(
                        "it moves or deletes {path} after changing it"
                    )));
                }
                (Change::Move { to, .. }, _) => PageChange::Move { to: self.place(memory, &to)? },
                (Change::Delete { .. }, _) => PageChange::Delete,
            };
            draft.changes.insert(path, page_change);
        }
        Ok(draft)
    }
}

//! Turning one of the model's proposals into a draft. It may rewrite only pages whose text the model was
//! shown whole, and edit those of which it saw a passage. It may append to any page in the folder, since that
//! removes nothing, and make new ones there.

use std::collections::HashSet;

use memhold_client::{Reason, Refusal, Result};
use memhold_model::Path;
use memhold_model::markdown::{self, Section, line_end, with_line_feeds};
use serde::Deserialize;
use serde_json::Value;

use super::batch::Lead;
use crate::draft::{Amendment, Draft, PageChange};
use crate::memory::Memory;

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

/// What one call was shown.
pub struct Shown<'a> {
    pub memory: &'a Memory,
    pub whole: HashSet<&'a str>,
    pub in_part: HashSet<&'a str>,
    pub leads: Vec<&'a Lead<'a>>,
}

/// A model writes line feeds, whatever line ends the page has.
fn with_line_ends_of(page: &str, text: &str) -> String {
    with_line_feeds(text).replace('\n', line_end(page).unwrap_or("\n"))
}

fn edit(path: &str, text: &str, old: String, new: String) -> Result<(String, Amendment)> {
    let is_as_written = text.contains(&old) && old.contains('\n');
    let [old, new] =
        [old, new].map(|it| if is_as_written { it } else { with_line_ends_of(text, &it) });
    match text.matches(&old).take(2).count() {
        1 => Ok((text.replacen(&old, &new, 1), Amendment::Edit { old, new })),
        0 => Err(Refusal::new(Reason::NoMatch, format!("the old text is not in {path}"))),
        _ => Err(Refusal::new(
            Reason::ManyMatches,
            format!("the old text is in {path} more than once"),
        )),
    }
}

fn append(page: &str, text: String, section: Option<String>) -> Result<(String, Amendment)> {
    let section = section.unwrap_or_default().trim().to_owned();
    let parsed = (!section.is_empty()).then(|| Section::parse(&section)).transpose()?;
    Ok((markdown::append(page, &text, parsed.as_ref()), Amendment::Append { text, section }))
}

impl Shown<'_> {
    /// The path as the memory spells it. It must be in the folder, and a page there must be one of which the
    /// model has seen enough.
    fn place(&self, path: &str, is_seen: impl Fn(&str) -> bool) -> Result<String> {
        let path = Path::parse_page(path)?;
        let forbidden = |why: &str| Err(Refusal::new(Reason::Forbidden, format!("{path} {why}")));
        match self.memory.get(path.as_str()).map(|page| &*page.info.path) {
            _ if !self.memory.folder.covers(&path) => forbidden("is outside the folder"),
            Some(page) if !is_seen(page) => {
                forbidden("is a page whose text the model was not shown")
            }
            page => Ok(page.unwrap_or(path.as_str()).to_owned()),
        }
    }

    fn add(&self, draft: &mut Draft, change: Change) -> Result<()> {
        let is_whole = |page: &str| self.whole.contains(page);
        let path = match &change {
            Change::Append { path, .. } => self.place(path, |_| true)?,
            Change::Edit { path, .. } => {
                self.place(path, |it| is_whole(it) || self.in_part.contains(it))?
            }
            Change::Write { path, .. }
            | Change::Move { path, .. }
            | Change::Delete { path }
            | Change::Promote { path, .. } => self.place(path, is_whole)?,
        };
        let (text, is_untouched) = match draft.changes.get(&path).map(PageChange::content) {
            Some(Some(content)) => (Some(content), false),
            Some(None) => {
                return Err(Refusal::invalid(format!(
                    "it changes {path} after moving or deleting it"
                )));
            }
            None => (self.memory.get(&path).map(|page| page.text.as_str()), true),
        };
        let (content, amendment) = match (change, text) {
            (Change::Write { content, .. }, _) => {
                draft.changes.insert(path, PageChange::Write { content });
                return Ok(());
            }
            (Change::Append { text: added, section, .. }, text) => {
                append(text.unwrap_or_default(), added, section)?
            }
            (_, None) => {
                return Err(Refusal::new(Reason::NotFound, format!("there is no page at {path}")));
            }
            (Change::Edit { old, new, .. }, Some(text)) => edit(&path, text, old, new)?,
            (Change::Promote { line, .. }, _) => {
                draft.promotions.insert(path, line);
                return Ok(());
            }
            _ if !is_untouched => {
                return Err(Refusal::invalid(format!(
                    "it moves or deletes {path} after changing it"
                )));
            }
            (Change::Move { to, .. }, _) => {
                draft.changes.insert(path, PageChange::Move { to: self.place(&to, is_whole)? });
                return Ok(());
            }
            (Change::Delete { .. }, _) => {
                draft.changes.insert(path, PageChange::Delete);
                return Ok(());
            }
        };
        draft.amend(path, amendment, content);
        Ok(())
    }

    pub fn draft(&self, proposal: Value) -> Result<Draft> {
        let proposed: Proposed = serde_json::from_value(proposal)
            .map_err(|error| Refusal::invalid(format!("it is malformed: {error}")))?;
        let mut draft = Draft::new(proposed.reason);
        for number in proposed.findings {
            let lead =
                number.checked_sub(1).and_then(|at| self.leads.get(at)).ok_or_else(|| {
                    Refusal::new(
                        Reason::BadEvidence,
                        format!("it cites finding {number}, and there is none"),
                    )
                })?;
            let quote = (lead.finding.source, lead.finding.quote.clone());
            if !draft.quotes.contains(&quote) {
                draft.quotes.push(quote);
            }
        }
        for change in proposed.changes {
            self.add(&mut draft, change)?;
        }
        Ok(draft)
    }
}

//! A proposal before it is filed. `tidy` and `consolidate` make drafts, `gate` checks them, and
//! `dream` files them.

use std::collections::BTreeMap;

use memhold_client::{Change, NewProposal};
use memhold_model::limits;
use memhold_model::markdown::one_line;
use serde_json::{Value, json};

use crate::memory::Memory;

#[derive(Clone, Debug)]
pub enum Amendment {
    Edit { old: String, new: String },
    Append { text: String, section: String },
}

#[derive(Clone, Debug)]
pub enum PageChange {
    Write {
        content: String,
    },
    /// Edits and appends are filed as they are, so that they still fit after another proposal has changed
    /// the page. `content` is what they make of the version that was read.
    Amend {
        amendments: Vec<Amendment>,
        content: String,
    },
    Delete,
    Move {
        to: String,
    },
}

impl PageChange {
    /// The page's new text, if it gets one.
    pub fn content(&self) -> Option<&str> {
        match self {
            Self::Write { content } | Self::Amend { content, .. } => Some(content),
            Self::Delete | Self::Move { .. } => None,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Draft {
    pub reason: String,
    /// The key is the page's path.
    pub changes: BTreeMap<String, PageChange>,
    pub promotions: BTreeMap<String, String>,
    /// Each quote is a source's id, and words from that source.
    pub quotes: Vec<(u64, String)>,
}

impl Draft {
    pub fn new(reason: String) -> Self {
        Self { reason, ..Self::default() }
    }

    pub fn write(mut self, path: &str, content: String) -> Self {
        self.changes.insert(path.to_owned(), PageChange::Write { content });
        self
    }

    /// Adds an edit or an append, after which the page has this content.
    pub(crate) fn amend(&mut self, path: String, amendment: Amendment, content: String) {
        let change = match self.changes.remove(&path) {
            Some(PageChange::Amend { mut amendments, .. }) => {
                amendments.push(amendment);
                PageChange::Amend { amendments, content }
            }
            Some(_) => PageChange::Write { content },
            None => PageChange::Amend { amendments: vec![amendment], content },
        };
        self.changes.insert(path, change);
    }

    /// Each change is based on the version that was read, however long ago that was.
    pub(crate) fn to_proposal(&self, memory: &Memory) -> NewProposal {
        let base = |path: &str| memory.get(path).map(|page| page.info.revision);
        let reason = one_line(&self.reason, limits::MESSAGE_BYTES);
        let mut proposal = NewProposal::new(reason).only_new(true).leave_unclaimed(true);
        for (path, change) in &self.changes {
            let (base, is_new) = (base(path).unwrap_or_default(), base(path).is_none());
            let amended = |amendment: &Amendment| {
                let change = match amendment {
                    Amendment::Edit { old, new } => Change::edit(path, old, new),
                    Amendment::Append { text, section } => {
                        Change::append_under(path, section, text)
                    }
                };
                if is_new { change } else { change.base(base) }
            };
            let changes = match change {
                PageChange::Write { content } if is_new => vec![Change::create(path, content)],
                PageChange::Write { content } => vec![Change::replace(path, content, base)],
                PageChange::Amend { amendments, .. } => amendments.iter().map(amended).collect(),
                PageChange::Delete => vec![Change::delete(path, base)],
                PageChange::Move { to } => vec![Change::move_to(path, to, base)],
            };
            proposal = changes.into_iter().fold(proposal, NewProposal::change);
        }
        for (path, line) in &self.promotions {
            proposal = proposal.promote(path, line, base(path));
        }
        for (source, quote) in self.quotes.iter().take(limits::QUOTES) {
            proposal = proposal.quote(source.to_string(), quote);
        }
        proposal
    }

    /// Writes the proposal as the JSON that `memhold propose` reads.
    pub(crate) fn to_input(&self, memory: &Memory) -> Value {
        let base = |path: &str| memory.get(path).map(|page| page.info.revision);
        let changes = self.changes.iter().flat_map(|(path, change)| {
            let base = base(path);
            let amended = |amendment: &Amendment| match amendment {
                Amendment::Edit { old, new } => {
                    json!({"kind": "edit", "path": path, "old": old, "new": new, "base": base})
                }
                Amendment::Append { text, section } => {
                    json!({"kind": "append", "path": path, "text": text, "section": section, "base": base})
                }
            };
            vec![match change {
                PageChange::Amend { amendments, .. } => return amendments.iter().map(amended).collect(),
                PageChange::Write { content } if base.is_none() => {
                    json!({"kind": "create", "path": path, "content": content})
                }
                PageChange::Write { content } => {
                    json!({"kind": "replace", "path": path, "content": content, "base": base})
                }
                PageChange::Delete => json!({"kind": "delete", "path": path, "base": base}),
                PageChange::Move { to } => json!({"kind": "move", "path": path, "to": to, "base": base}),
            }]
        });
        let lines = self.promotions.iter().map(|(path, line)| json!({"kind": "promote", "path": path, "line": line, "base": base(path)}));
        let quotes = self
            .quotes
            .iter()
            .take(limits::QUOTES)
            .map(|(source, quote)| json!({"source": source, "quote": quote}));
        json!({
            "reason": one_line(&self.reason, limits::MESSAGE_BYTES),
            "changes": Value::from_iter(changes.chain(lines)),
            "evidence": Value::from_iter(quotes),
            "leave_unclaimed": true,
        })
    }

    /// Every page's path and text, as they would be.
    pub(crate) fn applied<'a>(&'a self, memory: &'a Memory) -> BTreeMap<&'a str, &'a str> {
        let mut pages: BTreeMap<_, _> =
            memory.pages.values().map(|page| (&*page.info.path, &*page.text)).collect();
        for (path, change) in &self.changes {
            let old = pages.remove(&**path);
            pages.extend(match change {
                PageChange::Move { to } => old.map(|text| (&**to, text)),
                change => change.content().map(|content| (&**path, content)),
            });
        }
        pages
    }
}

//! A proposal before it is filed. `tidy` and `consolidate` make drafts, `gate` checks them, and
//! `dream` files them.

use std::collections::BTreeMap;

use memhold_client::{Change, NewProposal};
use memhold_model::limits;
use memhold_model::markdown::one_line;
use serde_json::{Value, json};

use crate::memory::Memory;

#[derive(Clone, Debug)]
pub enum PageChange {
    Write { content: String },
    Delete,
    Move { to: String },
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

    /// Each change is based on the version that was read, however long ago that was.
    pub(crate) fn to_proposal(&self, memory: &Memory) -> NewProposal {
        let base = |path: &str| memory.get(path).map(|page| page.info.revision);
        let mut proposal =
            NewProposal::new(one_line(&self.reason, limits::MESSAGE_BYTES)).only_new(true);
        for (path, change) in &self.changes {
            proposal = proposal.change(match (change, base(path)) {
                (PageChange::Write { content }, None) => Change::create(path, content),
                (PageChange::Write { content }, Some(base)) => Change::replace(path, content, base),
                (PageChange::Delete, base) => Change::delete(path, base.unwrap_or_default()),
                (PageChange::Move { to }, base) => {
                    Change::move_to(path, to, base.unwrap_or_default())
                }
            });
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
        let changes = self.changes.iter().map(|(path, change)| match (change, base(path)) {
            (PageChange::Write { content }, None) => {
                json!({"kind": "create", "path": path, "content": content})
            }
            (PageChange::Write { content }, base) => {
                json!({"kind": "replace", "path": path, "content": content, "base": base})
            }
            (PageChange::Delete, base) => json!({"kind": "delete", "path": path, "base": base}),
            (PageChange::Move { to }, base) => {
                json!({"kind": "move", "path": path, "to": to, "base": base})
            }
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
        })
    }

    /// Every page's path and text, as they would be.
    pub(crate) fn applied<'a>(&'a self, memory: &'a Memory) -> BTreeMap<&'a str, &'a str> {
        let mut pages: BTreeMap<_, _> =
            memory.pages.values().map(|page| (&*page.info.path, &*page.text)).collect();
        for (path, change) in &self.changes {
            let old = pages.remove(&**path);
            pages.extend(match change {
                PageChange::Write { content } => Some((&**path, &**content)),
                PageChange::Move { to } => old.map(|text| (&**to, text)),
                PageChange::Delete => None,
            });
        }
        pages
    }
}

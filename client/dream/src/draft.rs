//! A proposal before it is filed.

use std::collections::BTreeMap;

use memhold_client::{Change, NewProposal};
use memhold_model::limits;
use memhold_model::markdown::one_line;
use serde::Serialize;

use crate::memory::Memory;

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub enum Step {
    Write { content: String },
    Delete,
    Move { to: String },
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Draft {
    pub reason: String,
    /// By path.
    pub steps: BTreeMap<String, Step>,
    pub promotions: BTreeMap<String, String>,
    /// Sources, and words from them.
    pub quotes: Vec<(u64, String)>,
}

impl Draft {
    pub fn new(reason: String) -> Self {
        Self { reason, ..Self::default() }
    }

    pub fn write(mut self, path: &str, content: String) -> Self {
        self.steps.insert(path.to_owned(), Step::Write { content });
        self
    }

    /// Each change is based on the version that was read, however long ago that was.
    pub(crate) fn to_proposal(&self, memory: &Memory) -> NewProposal {
        let base = |path: &str| memory.get(path).map(|page| page.info.revision);
        let mut proposal =
            NewProposal::new(one_line(&self.reason, limits::MESSAGE_BYTES)).only_new(true);
        for (path, step) in &self.steps {
            proposal = proposal.change(match (step, base(path)) {
                (Step::Write { content }, None) => Change::create(path, content),
                (Step::Write { content }, Some(base)) => Change::replace(path, content, base),
                (Step::Delete, base) => Change::delete(path, base.unwrap_or_default()),
                (Step::Move { to }, base) => Change::move_to(path, to, base.unwrap_or_default()),
            });
        }
        proposal = self
            .promotions
            .iter()
            .fold(proposal, |proposal, (path, line)| proposal.promote(path, line, base(path)));
        self.quotes
            .iter()
            .take(limits::QUOTES)
            .fold(proposal, |proposal, (source, quote)| proposal.quote(source.to_string(), quote))
    }

    /// Every page's path and text, as they would be.
    pub(crate) fn applied<'a>(&'a self, memory: &'a Memory) -> BTreeMap<&'a str, &'a str> {
        let mut pages: BTreeMap<_, _> =
            memory.pages.values().map(|page| (&*page.info.path, &*page.text)).collect();
        for (path, step) in &self.steps {
            let old = pages.remove(&**path);
            pages.extend(match step {
                Step::Write { content } => Some((&**path, &**content)),
                Step::Move { to } => old.map(|text| (&**to, text)),
                Step::Delete => None,
            });
        }
        pages
    }
}

//! The dreamer's own proposals that wait for review, so that it files none of them again.
//!
//! The daemon knows a repeat only while its pages are at the same versions. A dream may come to the same
//! change nights later, after the owners have written, so this compares the lines that go and come.

use std::collections::{BTreeSet, HashSet};

use memhold_client::{Client, ProposalState, ProposedAction, ProposedPage, Result};
use memhold_model::fold;
use memhold_model::markdown::one_line;
use memhold_model::merge::changed_lines;

use crate::draft::{Draft, PageChange};
use crate::memory::Memory;

/// Each entry is a folded path, a sign for what happens there, and a line or a path.
#[derive(Default, PartialEq, Eq, Hash)]
struct Signature(BTreeSet<(String, char, String)>);

impl Signature {
    fn add(&mut self, path: &str, sign: char, lines: impl IntoIterator<Item = String>) {
        let written = lines.into_iter().filter(|line| !line.trim().is_empty());
        self.0.extend(written.map(|line| (fold(path), sign, line.trim().to_owned())));
    }

    fn of_review(pages: Vec<ProposedPage>) -> Self {
        let mut signature = Self::default();
        for ProposedPage { path, action, to, removed, added, .. } in pages {
            if action == Some(ProposedAction::Promote) {
                signature.add(&path, '^', added);
            } else {
                signature.add(&path, '>', to);
                signature.add(&path, '-', removed);
                signature.add(&path, '+', added);
            }
        }
        signature
    }

    fn of_draft(memory: &Memory, draft: &Draft) -> Self {
        let mut signature = Self::default();
        for (path, change) in &draft.changes {
            if let PageChange::Move { to } = change {
                signature.add(path, '>', [to.clone()]);
                continue;
            }
            let old = memory.get(path).map_or("", |page| &page.text);
            let (removed, added) = changed_lines(old, change.content().unwrap_or_default());
            signature.add(path, '-', removed);
            signature.add(path, '+', added);
        }
        for (path, line) in &draft.promotions {
            signature.add(path, '^', [line.clone()]);
        }
        signature
    }
}

#[derive(Default)]
pub struct Waiting {
    signatures: HashSet<Signature>,
    /// What each proposal does, in a line.
    headlines: Vec<String>,
    /// All of the agent's proposals that nobody has closed, in any folder, which is what its limit counts.
    pub count: usize,
}

impl Waiting {
    pub async fn load(client: &Client, memory: &Memory, agent: &str) -> Result<Self> {
        let mut waiting = Self::default();
        let mut proposals = client.proposals("/").await?;
        while let Some(proposal) = proposals.next().await? {
            waiting.count += usize::from(proposal.agent == agent);
            let is_here =
                proposal.paths.iter().any(|path| fold(path).starts_with(memory.folder.key()));
            if proposal.agent != agent || proposal.state != Some(ProposalState::Open) || !is_here {
                continue;
            }
            match client.review(proposal.id).await {
                Ok(review) => drop(waiting.signatures.insert(Signature::of_review(review.pages))),
                Err(why) if why.stops_everything() => return Err(why),
                // It has just changed or gone. The daemon still knows an exact repeat.
                Err(_) => {}
            }
            waiting.headlines.push(one_line(
                &format!("{}: {}", proposal.paths.join(", "), proposal.headline),
                200,
            ));
        }
        Ok(waiting)
    }

    pub fn has(&self, memory: &Memory, draft: &Draft) -> bool {
        let signature = Signature::of_draft(memory, draft);
        !signature.0.is_empty() && self.signatures.contains(&signature)
    }

    pub fn add(&mut self, memory: &Memory, draft: &Draft) {
        self.signatures.insert(Signature::of_draft(memory, draft));
    }

    /// The latest comes first.
    pub fn describe(&self) -> String {
        self.headlines.iter().rev().flat_map(|line| [line, "\n"]).collect()
    }
}

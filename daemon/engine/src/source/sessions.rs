//! Counting the sessions that a proposal's sources come from, for `evidence.rs`. Copies of one
//! transcript count as one session.
//!
//! Sources are of one session if their labels say so, or if one holds a copy of the other's
//! opening. That second test finds a session that was forked from another. Such a fork has an id of
//! its own and often does not name its parent.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use memhold_core::events::Source;
use memhold_model::turn::{Turn, TurnKind};
use memhold_model::{Revision, Sha256};

/// A source's name without the ` (2)` that it is given when another has that name.
pub fn first_name(name: &str) -> &str {
    let numbered = name.strip_suffix(')').and_then(|name| name.rsplit_once(" ("));
    numbered.filter(|(_, number)| number.parse::<u32>().is_ok()).map_or(name, |(first, _)| first)
}

/// Tells a turn from every other but its copies. Only a time with a fraction of a second does that.
fn fingerprint(turn: &Turn) -> Option<Sha256> {
    turn.time.contains('.').then(|| Sha256::of_parts(&[turn.time.as_bytes(), turn.text.as_bytes()]))
}

/// The fingerprint of a source's first turn. A source with neither times nor a session label is
/// known by all that was said up to the agent's first turn, however a reader cut that into turns.
pub fn opening(source: &Source, turns: impl Iterator<Item = Turn>) -> Option<Sha256> {
    let mut said = String::new();
    for turn in turns {
        if let Some(fingerprint) = fingerprint(&turn) {
            return Some(fingerprint);
        }
        said.extend(turn.text.split_whitespace());
        if matches!(turn.kind, TurnKind::Assistant | TurnKind::Thinking | TurnKind::Call) {
            let parts = [said.as_bytes(), turn.time.as_bytes(), turn.call.as_bytes()];
            return source.session.is_empty().then(|| Sha256::of_parts(&parts));
        }
    }
    None
}

#[derive(Default)]
pub struct Sessions {
    /// Each source leads to another of its session, and in the end to one that is not in here.
    joined: BTreeMap<Revision, Revision>,
    /// How many sources lead to each of those in the end. The smaller of two groups joins the larger,
    /// which keeps every way short.
    followers: HashMap<Revision, usize>,
    openings: HashMap<Sha256, Revision>,
}

impl Sessions {
    /// Joins the sources by their labels.
    pub fn of(sources: &[&Source]) -> Self {
        let mut sessions = Self::default();
        let (mut by_session, mut documents) = (HashMap::new(), HashMap::new());
        for source in sources {
            if !source.session.is_empty() {
                sessions.join(source.id, *by_session.entry(&*source.session).or_insert(source.id));
            } else if source.format == "text" {
                // A document that was edited and uploaded again still counts once.
                let name = (&source.uploader, first_name(&source.name));
                sessions.join(source.id, *documents.entry(name).or_insert(source.id));
            }
        }
        // A fork is named for its own id, which is the label of its subagents and of its own forks.
        for source in sources.iter().filter(|source| !source.session.is_empty()) {
            if let Some(child) = by_session.get(first_name(&source.name)) {
                sessions.join(source.id, *child);
            }
        }
        sessions
    }

    fn session_of(&self, mut source: Revision) -> Revision {
        while let Some(next) = self.joined.get(&source) {
            source = *next;
        }
        source
    }

    fn join(&mut self, one: Revision, other: Revision) {
        let (one, other) = (self.session_of(one), self.session_of(other));
        if one != other {
            let mut groups = [one, other].map(|it| (self.followers.remove(&it).unwrap_or(0), it));
            groups.sort();
            let [(fewer, smaller), (more, larger)] = groups;
            self.joined.insert(smaller, larger);
            self.followers.insert(larger, fewer + more + 1);
        }
    }

    pub fn note_opening(&mut self, source: Revision, opening: Sha256) {
        let first = *self.openings.entry(opening).or_insert(source);
        self.join(source, first);
    }

    /// A fork that was made after a summary opens with a turn from the middle of its parent.
    pub fn note_turn(&mut self, source: Revision, turn: &Turn) {
        if !self.openings.is_empty()
            && let Some(fork) = fingerprint(turn).and_then(|it| self.openings.get(&it))
        {
            self.join(source, *fork);
        }
    }

    pub fn count<'a>(&self, sources: impl IntoIterator<Item = &'a Source>) -> u32 {
        let sessions: BTreeSet<_> = sources.into_iter().map(|it| self.session_of(it.id)).collect();
        sessions.len() as u32
    }
}

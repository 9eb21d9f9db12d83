//! The commands of a script that only read the state.

use memhold_core::events::Timestamp;
use memhold_core::rules::{Caller, Rights};
use memhold_core::state::{State, Texts, Window};
use memhold_core::tables::Order;
use memhold_model::{AgentName, Level, Path, Revision, Sha256, WorkState};

use crate::commands::{Result, Words};

pub struct Reader<'a> {
    pub state: &'a State,
    pub texts: &'a dyn Texts,
    pub agent: &'a str,
    pub time: Timestamp,
}

impl Reader<'_> {
    /// Returns `None` if the command is not one that only reads.
    pub fn look(&self, name: &str, words: &mut Words<'_>) -> Result<Option<String>> {
        Ok(Some(match name {
            "get" => self.page(&words.path()?, words.value("at")?)?,
            "history" => self.history(&words.path()?)?,
            "count" => self.count(&words.path()?)?,
            "level" => self.level(&words.path()?)?,
            "proposal" => self.proposal(words.revision()?)?,
            "decisions" => self.decisions()?,
            "promoted" => self.promoted(&words.path()?)?,
            "source" => self.source(words.revision()?, words.value("from_turn")?.unwrap_or(0))?,
            _ => return Ok(None),
        }))
    }

    fn rights(&self) -> Result<Rights<'_>> {
        let caller =
            Caller::authenticate(self.state, Sha256::of(self.agent), None, None, self.time)?;
        Ok(Rights::of(self.state, &caller, self.time)?)
    }

    fn page(&self, path: &Path, at: Option<Revision>) -> Result<String> {
        let state = self.state;
        let owner = state.owner(path)?.map_or("nobody".into(), |owner| owner.to_string());
        let Some(page) = state.history.page_at(path, at.unwrap_or(state.revision()))? else {
            return Ok(format!("no page at {path}, owned by {owner}"));
        };
        let text = state.read(self.texts, &page)?;
        assert_eq!(Sha256::of(&*text), page.content.sha256);
        Ok(format!("{} r{} {text:?}, owned by {owner}", page.path, page.revision))
    }

    fn history(&self, path: &Path) -> Result<String> {
        let (now, mut versions) = (self.state.revision(), Vec::new());
        let all = Window::new(Revision(0), now);
        for entry in self.state.history.versions(path, now, all, Order::Ascending)? {
            let entry = entry?;
            versions.push(format!("r{} {}", entry.header.revision, entry.event.kind()));
        }
        Ok(versions.join(", "))
    }

    fn count(&self, folder: &Path) -> Result<String> {
        let counts = self.rights()?.count_work(folder, Level::Read)?;
        let each = WorkState::ALL.iter().map(|state| format!("{} {state}", counts.get(*state)));
        Ok(each.collect::<Vec<_>>().join(", "))
    }

    fn level(&self, path: &Path) -> Result<String> {
        let (agent, rights) = (self.agent, self.rights()?);
        Ok(format!("{agent} at {path}: {}, reads={}", rights.level(path)?, rights.reads(path)?))
    }

    fn proposal(&self, id: Revision) -> Result<String> {
        let author = self.rights()?.proposal(id)?.header.actor.ok_or("no author")?;
        Ok(format!("proposal {id} by {} is {}", author.agent, self.state.proposals.state(id)?))
    }

    /// Lists what the agent would be told of its own proposals.
    fn decisions(&self) -> Result<String> {
        let (author, mut told) = (AgentName::parse(self.agent)?, Vec::new());
        for is_accepted in [true, false] {
            for decided in self.state.proposals.decisions_after(
                &author,
                is_accepted,
                Revision(0),
                Order::Ascending,
            ) {
                let id = decided?.proposal;
                told.push(format!("{id} {}", self.state.proposals.state(id)?));
            }
        }
        Ok(format!("{author} is told: {}", told.join(", ")))
    }

    fn promoted(&self, path: &Path) -> Result<String> {
        let Some(promotion) = self.state.promotions.get(path) else {
            return Ok(format!("{path} has no line"));
        };
        let page = self.state.history.page_at(path, self.state.revision())?.ok_or("no page")?;
        let line = self.texts.stored(promotion.line)?;
        let readers = if promotion.owner_only { "its owner" } else { "all" };
        let since = if promotion.vouched.still_holds(&page) { "the same" } else { "changed" };
        Ok(format!(
            "{line:?} for {readers}, chosen at r{}, page {since}",
            promotion.vouched.revision
        ))
    }

    fn source(&self, id: Revision, from_turn: u64) -> Result<String> {
        let source = self.rights()?.source(id)?;
        if self.state.erasures.is_purged(id) {
            return Ok(format!("{} is purged", source.name));
        }
        let mut out = format!("{} has {} turns", source.name, source.turns);
        for piece in self.state.sources.chunks_from(id, from_turn)? {
            let piece = piece?;
            out += &format!("; from {}: {:?}", piece.first_turn, self.texts.stored(piece.text)?);
        }
        Ok(out)
    }
}

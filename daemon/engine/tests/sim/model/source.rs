//! Sources, and the quotes that are looked for in them.

use memhold_model::Reason::{self, *};

use super::{Model, Outcome, check};
use crate::op::{Call, Name, Op};

#[derive(Clone, Debug, Default)]
pub struct Source {
    pub id: Option<u64>,
    pub uploader: Name,
    pub name: &'static str,
    pub turns: Vec<String>,
    pub reader: Option<Name>,
    pub is_public: bool,
    pub is_erased: bool,
    /// The tick at which it last grew.
    pub(super) grew: usize,
}

impl Model {
    pub(super) fn upload(
        &mut self,
        me: &str,
        name: &'static str,
        after: &[String],
        turn: &str,
    ) -> Outcome {
        let known = self.sources.iter().position(|it| it.uploader == me && it.name == name);
        let at = known.unwrap_or(self.sources.len());
        let new = || Source { uploader: me.into(), name, ..Source::default() };
        self.sources.extend(known.is_none().then(new));
        let source = &mut self.sources[at];
        check(!source.is_erased, Erased).and(check(source.turns == after, Conflict))?;
        source.turns.push(turn.into());
        source.grew = self.ticks.len() - 1;
        Ok(())
    }

    /// Scratchpads are managed from the root, but a member's is private.
    fn keeps(&self, me: &str, source: &Source) -> bool {
        let last =
            self.lineage(&source.uploader).find(|it| *it == me || self.agents[*it].stands_alone);
        let is_shut_out = self.agents[&source.uploader].is_member && me != "admin" && {
            let last = self.lineage(me).find(|it| self.agents[*it].stands_alone);
            last != Some(&source.uploader) || self.active(&source.uploader).is_err()
        };
        last == Some(me) || (self.manages(me, "/") && !is_shut_out)
    }

    /// Its index, if the caller may read it.
    pub fn source(&self, me: &str, id: u64) -> Outcome<usize> {
        let reads =
            |it: &Source| it.is_public || it.reader.as_deref() == Some(me) || self.keeps(me, it);
        self.sources.iter().position(|it| it.id == Some(id) && reads(it)).ok_or(NotFound)
    }

    pub(super) fn share(
        &mut self,
        me: &str,
        id: u64,
        reader: &Option<Name>,
        is_public: bool,
    ) -> Outcome {
        let at = self.source(me, id)?;
        check(self.keeps(me, &self.sources[at]), Forbidden)?;
        reader.iter().try_for_each(|reader| self.active(reader))?;
        (self.sources[at].reader, self.sources[at].is_public) = (reader.clone(), is_public);
        Ok(())
    }

    pub(super) fn check_not_erased(&self, id: u64) -> Outcome {
        check(!self.sources.iter().any(|it| it.id == Some(id) && it.is_erased), Erased)
    }

    /// A quote is looked for before its call is queued.
    pub fn flaw_in_evidence(&self, call: &Call) -> Option<Reason> {
        let Op::Propose { quote: Some((id, quote)), .. } = &call.op else { return None };
        match self.source(&call.agent, *id).map(|at| &self.sources[at]) {
            Ok(source) if source.is_erased => Some(Erased),
            Ok(source) if source.turns.contains(quote) => None,
            _ => Some(BadEvidence),
        }
    }
}

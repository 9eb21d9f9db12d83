//! What a proposal loses, and what it adds without support. `memhold_model::facts` compares the texts, and
//! this gives it all that a reviewer would count as a place for a fact: the proposal's other pages, the
//! pages that it links to, its quotes, and the dates of those.

use std::collections::HashSet;
use std::time::{Duration, UNIX_EPOCH};

use memhold_core::Result;
use memhold_core::events::Timestamp;
use memhold_model::facts::{Fact, FactKind, Missing};
use memhold_model::{Path, ProposedAction, Revision, work};
use memhold_search::{Link, links};

use super::effect::{Effect, Effects};
use super::review::Evidence;
use crate::base::unless_erased;
use crate::read::{View, link_resolver};
use crate::source::turns_from;

/// A proposal's links are followed up to this many, and their pages are read up to this much.
const FOLLOWED_LINKS: usize = 2000;
const LINKED_BYTES: usize = 8 << 20;
const DAY: Duration = Duration::from_secs(86_400);

/// Each list comes with the number of facts that there was no room to look for.
pub(super) struct Warnings {
    pub lost: (Vec<Fact>, usize),
    pub unsupported: (Vec<Fact>, usize),
}

struct Check<'a> {
    view: &'a View,
    lost: Missing,
    unsupported: Missing,
    /// The pages that have been searched, or that are the proposal's own.
    searched: HashSet<Path>,
    followed: usize,
    linked_bytes: usize,
}

/// The links of `text` that `other` lacks.
fn links_only_in(text: &str, other: &str) -> Vec<Link> {
    let mut known: HashSet<_> = links(other).into_iter().map(|link| link.target).collect();
    links(text).into_iter().filter(|link| known.insert(link.target.clone())).collect()
}

fn is_line(effect: &Effect) -> bool {
    matches!(effect.action, ProposedAction::Promote | ProposedAction::Demote)
}

/// A promoted line sums up its page in words of its own, as a heading does, and is compared as one.
fn to_compare(effect: Effect) -> Effect {
    let as_heading = |line: &str| format!("# {line}").into();
    match is_line(&effect) {
        true => Effect { old: as_heading(&effect.old), new: as_heading(&effect.new), ..effect },
        false => effect,
    }
}

impl Check<'_> {
    /// Text may give way to a link to the page that has it, and an index may repeat what its pages say.
    fn search_page(&mut self, path: Path) -> Result<()> {
        let page = self.view.state().pages.get(&path)?;
        if let Some(page) =
            page.filter(|_| self.linked_bytes < LINKED_BYTES && self.searched.insert(path))
            && let Some(text) = unless_erased(self.view.text(&page))?
        {
            self.linked_bytes += text.len();
            self.lost.strike(&text, &text);
            self.unsupported.strike(&text, &text);
        }
        Ok(())
    }

    /// A link to a page that exists is no invention, and a dead link that gives way to one is no loss. The
    /// search index is taken as it is, so that a review never waits for it.
    fn follow_links(&mut self, Effect { path, old, new, .. }: &Effect) -> Result<()> {
        let index = self
            .view
            .reads
            .index
            .as_it_is()
            .filter(|_| old != new && self.followed < FOLLOWED_LINKS);
        let Some(index) = index else { return Ok(()) };
        work::step_text(2 * (old.len() + new.len()))?;
        let (resolve, mut gains_link) = (link_resolver(self.view, &index, path)?, false);
        for link in links_only_in(new, old).iter().take(FOLLOWED_LINKS) {
            self.followed += 1;
            if let Some(to) = resolve(link)? {
                gains_link = true;
                self.unsupported.allow_link(&link.target);
                self.search_page(to)?;
            }
        }
        for link in links_only_in(old, new).iter().take(if gains_link { FOLLOWED_LINKS } else { 0 })
        {
            if resolve(link)?.is_none() {
                self.lost.allow_link(&link.target);
            }
        }
        Ok(())
    }

    /// An author may be in any time zone, so the neighbouring days count too.
    fn allow_day_of(&mut self, time: Timestamp) {
        for time in [time.before(DAY / 2), time, time.after(DAY / 2)] {
            let written = humantime::format_rfc3339(UNIX_EPOCH + Duration::from_micros(time.0));
            self.unsupported.allow_date(&written.to_string());
        }
    }

    fn allow_dates(
        &mut self,
        id: Revision,
        effects: &Effects<'_>,
        evidence: &[Evidence],
    ) -> Result<()> {
        let state = self.view.state();
        if let Some(proposal) = state.proposals.by_id.get(id)? {
            self.allow_day_of(proposal.header.time);
        }
        for effect in effects.iter() {
            if let Some(base) = effect?.base
                && let Some(entry) = state.history.last_change(&base.path, base.revision)?
            {
                self.allow_day_of(entry.header.time);
            }
        }
        for cited in evidence.iter().filter(|it| it.quote.is_some()).map(|it| &it.citation) {
            // A source that cannot be read only leaves its date flagged.
            let turn =
                turns_from(self.view, cited.source, cited.turn).ok().and_then(|mut all| all.next());
            if let Some(Ok(numbered)) = turn {
                self.unsupported.allow_date(&numbered.turn.time);
            }
        }
        Ok(())
    }

    /// Whether a new identifier is the name of a quoted source, or the path of a page.
    fn is_known_name(&self, fact: &Fact, evidence: &[Evidence]) -> bool {
        let is_page = |path: Path| {
            self.view.reads(&path) == Ok(true)
                && self.view.state().pages.get(&path).is_ok_and(|it| it.is_some())
        };
        fact.kind == FactKind::Identifier
            && (evidence.iter().any(|it| it.source_name.as_ref() == Some(&fact.text))
                || Path::parse_page(&fact.text).is_ok_and(is_page))
    }
}

pub(super) fn find(
    view: &View,
    id: Revision,
    effects: &Effects<'_>,
    evidence: &[Evidence],
) -> Result<Warnings> {
    let (lost, unsupported) = Default::default();
    let searched = effects.paths.iter().cloned().collect();
    let mut check = Check { view, lost, unsupported, searched, followed: 0, linked_bytes: 0 };
    let quotes = || evidence.iter().filter_map(|evidence| evidence.quote.as_ref());
    quotes().for_each(|quote| check.lost.allow_correction(quote));
    for effect in effects.iter() {
        let Effect { old, new, .. } = to_compare(effect?);
        work::step(0)?;
        check.lost.add(&old, &new);
        check.unsupported.add(&new, &old);
    }
    // A fact that has left one page may be in another, so the search starts only now.
    for effect in effects.iter() {
        let effect = to_compare(effect?);
        work::step(0)?;
        check.lost.strike(&effect.new, &effect.old);
        check.unsupported.strike(&effect.old, &effect.new);
        check.follow_links(&effect)?;
        if let Some(page) = effect.base.as_ref().filter(|_| is_line(&effect))
            && let Some(text) = unless_erased(view.text(page))?
        {
            check.lost.vouch(&text);
            check.unsupported.vouch(&text);
        }
    }
    quotes().for_each(|quote| check.unsupported.vouch(quote));
    for path in &effects.paths {
        check.lost.allow_link(path.as_str());
        check.unsupported.allow_link(path.as_str());
    }
    if check.unsupported.lacks_date() {
        check.allow_dates(id, effects, evidence)?;
    }
    let mut unsupported = std::mem::take(&mut check.unsupported).into_facts();
    unsupported.0.retain(|fact| !check.is_known_name(fact, evidence));
    Ok(Warnings { lost: check.lost.into_facts(), unsupported })
}

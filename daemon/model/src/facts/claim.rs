//! Whether one sentence, the claim, is found in others, the candidates.
//!
//! A fact counts as found only in a candidate about the same thing, so a `30` elsewhere in the page hides no
//! loss. Plain words count by the clause, since a rewording changes some of them and a loss takes them all.
//! The shares that this takes were chosen on the proposals in `tests/e2e/data/`.

use std::collections::HashSet;

use super::sentence::Sentence;
use super::term::{Term, is_ideograph};
use super::vocabulary::{self, Poles};
use super::{Fact, FactKind};
use crate::markdown::cut;

pub const FACT_BYTES: usize = 200;
/// A sentence with a link to a page and no more terms than this only says where to look.
const POINTER_TERMS: usize = 5;

/// A set of a claim's terms, with a bit for each.
pub type Mask = u32;

/// How a text that is searched stands to the claims.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// The rewrite brought it or took it away, so it may be a claim's other wording.
    Changed,
    /// It was there all along, so it can only be a claim's duplicate.
    Unchanged,
    /// It vouches for whatever it holds, as a quote does.
    Witness,
}

struct Sought {
    term: Term,
    /// The most other terms that a candidate with this one has shared with the claim.
    held_with: Option<u32>,
    /// The same, for a candidate that has another fact in this one's place.
    displaced_with: u32,
    replaced_by: Option<String>,
}

#[derive(Default)]
pub struct Claim {
    text: String,
    clause_starts: Vec<usize>,
    terms: Vec<Sought>,
    is_label: bool,
    /// The terms that candidates about the same thing hold between them.
    covered: Mask,
    /// Those of them that stand in a candidate which may be negated, and in a close one which is not.
    denied: Mask,
    affirmed: Mask,
    /// Its words that have an opposite, those that the same candidates have, and those whose opposite a
    /// close one has.
    poles: Poles,
    poles_found: Poles,
    poles_opposed: Poles,
    /// The most new words that one of those candidates has. They may be the claim's, put in another way.
    reworded: usize,
    /// A whole sentence is about the same thing, and not only a heading.
    has_match: bool,
    has_sibling: bool,
    /// The terms for which a candidate that says just the same otherwise has other words, or none.
    altered: Mask,
    /// A candidate has all its terms with two facts in each other's places, and one has them otherwise.
    is_swapped: bool,
    is_repeated: bool,
    /// A candidate on its subject that comes from a quote.
    correction: Option<String>,
}

/// The keys of the quotes that can correct a claim.
#[derive(Default)]
pub struct Quoted {
    pub all: HashSet<String>,
    /// Those in sentences that are negated, or that say that something no longer holds.
    pub denied: HashSet<String>,
    /// Each sentence of the second kind, with its keys.
    pub retractions: Vec<(String, HashSet<String>)>,
}

/// Facts of one class can stand in each other's place.
fn class(kind: Option<FactKind>) -> Option<FactKind> {
    kind.map(
        |kind| {
            if matches!(kind, FactKind::Number | FactKind::Date) { kind } else { FactKind::Name }
        },
    )
}

/// Whether the second text is the first with one stretch of words taken out, or replaced by a few others.
/// A rewording seldom leaves all the rest as it was.
fn differs_in_one_stretch(one: &str, other: &str) -> bool {
    let words = |text: &str| {
        let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        Vec::from_iter(
            words.flat_map(|word| word.split_inclusive(is_ideograph)).map(str::to_lowercase),
        )
    };
    let (one, other) = (words(one), words(other));
    let start = one.iter().zip(&other).take_while(|(one, other)| one == other).count();
    let ends = one[start..].iter().rev().zip(other[start..].iter().rev());
    let same = start + ends.take_while(|(one, other)| one == other).count();
    // A sentence often opens with words that only tie it to the one before.
    let is_one_word = one.len() == same + 1 && other.len() == same + 1 && start > 0;
    same >= 3
        && (is_one_word
            || (start >= 2 && (other.len() == same || one.len().max(other.len()) <= same + 3)))
}

/// A candidate, as it stands to one claim.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub candidate: &'a Sentence<'a>,
    pub role: Role,
    /// The claim's terms that the candidate holds itself, and those that it holds or stands under.
    pub own: Mask,
    pub held: Mask,
    /// How many of the candidate's words are in no claim and no quote.
    pub new_words: usize,
}

impl Claim {
    pub fn new(sentence: &Sentence<'_>, terms: &[&Term]) -> Self {
        let sought = |term: &&Term| Sought {
            term: Term::clone(term),
            held_with: None,
            displaced_with: 0,
            replaced_by: None,
        };
        Self {
            text: cut(sentence.text, 2 * FACT_BYTES).to_owned(),
            clause_starts: sentence
                .terms
                .clause_starts
                .iter()
                .copied()
                .take(Mask::BITS as usize)
                .collect(),
            terms: terms.iter().map(sought).collect(),
            is_label: sentence.is_label,
            poles: sentence.terms.poles,
            ..Self::default()
        }
    }

    pub fn fits(&self, at: u8, variant: &str) -> bool {
        self.terms[usize::from(at)].term.fits(variant)
    }

    pub fn take_as_found(&mut self, at: u8) {
        self.covered |= 1 << at;
        self.terms[usize::from(at)].held_with = Some(Mask::BITS);
    }

    /// The rewrite brings this term as often as it takes it away, so where it stands is no chance.
    pub fn take_as_carried_over(&mut self, at: u8) {
        let held_with = &mut self.terms[usize::from(at)].held_with;
        *held_with = held_with.map(|with| with.max(1));
    }

    /// Whether the candidate has the same terms, with two facts that are not neighbours exchanged.
    fn is_swapped_in(&self, candidate: &[Term]) -> bool {
        let mut keys = HashSet::new();
        let pairs = self
            .terms
            .iter()
            .zip(candidate.iter().filter(|term| keys.insert(&term.key)))
            .enumerate();
        let moved = Vec::from_iter(pairs.filter(|(_, (own, other))| own.term.key != other.key));
        matches!(moved[..], [(first, (a, b)), (last, (c, d))]
            if last > first + 1 && a.term.key == d.key && c.term.key == b.key && b.kind.or(d.kind).is_some())
    }

    fn sought(&self) -> impl Iterator<Item = (Mask, &Term)> + Clone {
        (0..).zip(&self.terms).map(|(at, sought)| (1 << at, &sought.term))
    }

    /// How many terms the pair shares, and how many the claim has.
    fn share(&self, pair: &Pair<'_>) -> (u32, u32) {
        (pair.held.count_ones(), self.terms.len() as u32)
    }

    pub fn compare(&mut self, pair: &Pair<'_>, quoted: &Quoted) {
        let is_own = |other: &Term| {
            self.sought().any(|(_, it)| it.key == other.key && it.fits(&other.variant))
        };
        let others = Vec::from_iter(pair.candidate.terms.all.iter().filter(|term| !is_own(term)));
        self.note_words(pair, &others);
        self.note_facts(pair, &others);
        let (shared, all) = self.share(pair);
        if pair.role == Role::Changed && 3 * shared >= all.min(6) {
            self.note_corrections(pair, &others, quoted);
        }
    }

    /// `others` has the candidate's terms that the claim lacks, here and below.
    fn note_words(&mut self, pair: &Pair<'_>, others: &[&Term]) {
        let ((shared, all), Pair { candidate, own, held, .. }) = (self.share(pair), *pair);
        let shares_telling_fact =
            || self.sought().any(|(bit, term)| own & bit != 0 && term.is_distinctive());
        let is_related = match pair.role {
            Role::Witness => true,
            Role::Changed => shared >= 2.min(all) || others.is_empty() || shares_telling_fact(),
            Role::Unchanged => 5 * shared >= 3 * all || (others.is_empty() && own.count_ones() > 2),
        };
        // A line that stays and differs in just its label, as the next row of a table does, is no duplicate.
        let lacks_label = self.sought().any(|(bit, term)| term.is_label && held & bit == 0);
        let is_sibling =
            pair.role == Role::Unchanged && lacks_label && others.iter().any(|it| it.is_label);
        self.has_sibling |= is_sibling && 2 * shared >= all;
        if !is_related || is_sibling {
            return;
        }
        let (is_close, terms) = (4 * shared >= 3 * all, &candidate.terms);
        self.covered |= held;
        self.reworded =
            self.reworded.max(if shared >= 2 && !candidate.is_label { pair.new_words } else { 0 });
        self.has_match |= !candidate.is_label;
        self.denied |= if terms.may_be_negated { own } else { 0 };
        self.affirmed |= if is_close && !terms.may_be_negated { own } else { 0 };
        self.poles_found |= terms.poles;
        self.poles_opposed |=
            if is_close { vocabulary::opposites(terms.poles & !self.poles) } else { 0 };
        if shared == all {
            let is_swapped = pair.role == Role::Changed && self.is_swapped_in(&terms.all);
            self.is_swapped |= is_swapped;
            self.is_repeated |= !is_swapped;
        } else if pair.role == Role::Changed
            && others.len() <= 3
            && differs_in_one_stretch(&self.text, candidate.text)
        {
            let is_word = |term: &Term| !term.is_label && vocabulary::unit(&term.variant).is_none();
            self.altered |= !held
                & self.sought().filter(|(_, term)| is_word(term)).map(|(bit, _)| bit).sum::<Mask>();
        }
    }

    fn note_facts(&mut self, pair: &Pair<'_>, others: &[&Term]) {
        let (shared, all) = self.share(pair);
        // A candidate that says nothing else is a part of the claim, however short it is.
        let is_sure = pair.role == Role::Witness || (others.is_empty() && !pair.candidate.is_label);
        let is_twin =
            pair.role == Role::Changed && 3 * shared >= 2 * (all - 1) && others.len() <= 2;
        for (at, sought) in (0..).zip(&mut self.terms).filter(|(_, it)| it.term.kind.is_some()) {
            if pair.held & 1 << at != 0 {
                sought.held_with =
                    sought.held_with.max(Some(if is_sure { Mask::BITS } else { shared - 1 }));
            } else if is_twin && others.iter().any(|other| other.kind == sought.term.kind) {
                sought.displaced_with = shared.max(sought.displaced_with);
            }
        }
    }

    fn note_corrections(&mut self, pair: &Pair<'_>, others: &[&Term], quoted: &Quoted) {
        let ((shared, all), terms) = (self.share(pair), &pair.candidate.terms);
        let is_quoted = |term: &Term| quoted.all.contains(&term.key);
        let backed = Vec::from_iter(others.iter().filter(|term| is_quoted(term)));
        let has_news = !backed.is_empty() || terms.may_be_negated != self.has_denial();
        let is_mostly_quoted =
            2 * terms.all.iter().filter(|it| is_quoted(it)).count() >= terms.all.len().max(3);
        let only_adds_quoted =
            2 * shared >= all && !backed.is_empty() && backed.len() == others.len();
        if (has_news && is_mostly_quoted)
            || (only_adds_quoted && all - shared <= backed.len() as u32)
        {
            self.correction.get_or_insert_with(|| cut(pair.candidate.text, FACT_BYTES).to_owned());
        }
        for class in [FactKind::Number, FactKind::Date, FactKind::Name].map(Some) {
            // A name at the start of a sentence looks like a plain word.
            let is_first =
                |term: &Term| terms.all.first().is_some_and(|first| first.key == term.key);
            let class_of =
                |term: &Term| self::class(term.kind).or(is_first(term).then_some(FactKind::Name));
            let new = Vec::from_iter(backed.iter().filter(|term| class_of(term) == class));
            let absent = (0..)
                .zip(&mut self.terms)
                .filter(|(at, it)| pair.held & 1 << at == 0 && self::class(it.term.kind) == class);
            let absent = Vec::from_iter(absent.map(|(_, sought)| sought));
            // Each quoted value replaces one, so that a correction cannot hide a loss beside it.
            if absent.len() <= new.len() {
                for (sought, new) in absent.into_iter().zip(new) {
                    let text = if new.text.is_empty() { &new.variant } else { &new.text };
                    sought.replaced_by.get_or_insert_with(|| cut(text, FACT_BYTES).to_owned());
                }
            }
        }
    }

    fn has_denial(&self) -> bool {
        self.terms.iter().any(|it| it.term.is_denied)
    }

    fn is_missing(&self, sought: &Sought) -> bool {
        let needed =
            u32::from(!sought.term.is_distinctive() && self.terms.len() > 2 && !self.is_label);
        sought.term.kind.is_some()
            && sought.held_with.is_none_or(|with| with < needed.max(sought.displaced_with))
    }

    pub fn lacks(&self, kind: FactKind) -> bool {
        self.terms.iter().any(|it| it.term.kind == Some(kind) && self.is_missing(it))
    }

    fn clause(&self, number: usize) -> &str {
        let start = number.checked_sub(1).and_then(|before| self.clause_starts.get(before));
        let end = self.clause_starts.get(number).map_or(self.text.len(), |end| *end);
        self.text.get(start.map_or(0, |start| *start)..end).unwrap_or(&self.text)
    }

    /// Whether too many words are absent from a clause, or from the whole sentence.
    fn is_lacking(&self, clause: Option<usize>) -> bool {
        let counts =
            |term: &Term| term.kind != Some(FactKind::Link) && !(term.is_label && self.has_match);
        let terms = self
            .sought()
            .filter(|(_, it)| counts(it) && clause.is_none_or(|clause| it.clause == clause));
        let has_fact = terms.clone().any(|(_, term)| term.kind.is_some());
        let (absent, all) =
            (terms.clone().filter(|(bit, _)| self.covered & bit == 0).count(), terms.count());
        let net = absent.saturating_sub(self.reworded);
        match absent {
            0 | 1 => absent == 1 && clause.is_none() && all == 2 && !self.has_match && !has_fact,
            // The facts are what such a clause is for, and they have been found.
            _ if has_fact => net >= 4 && 3 * absent >= 2 * all,
            2 => (all <= 3 && net >= 1) || (all == 4 && net == 2 && clause.is_none()),
            _ => 2 * absent > all && net >= 2,
        }
    }

    /// The sentence or the clause that is missing, if one is.
    fn missing_statement(&self) -> Option<&str> {
        let is_to_page =
            |term: &Term| term.kind == Some(FactKind::Link) && !term.text.contains("://");
        let only_points =
            self.terms.len() <= POINTER_TERMS && self.sought().any(|(_, term)| is_to_page(term));
        if self.is_label || only_points || self.correction.is_some() {
            return None;
        }
        let only_affirmed = self.affirmed & !self.denied;
        let is_reversed =
            self.sought().any(|(bit, term)| term.is_denied && only_affirmed & bit != 0)
                || self.poles & self.poles_opposed & !self.poles_found != 0;
        let is_altered =
            self.altered & !self.covered != 0 || (self.is_swapped && !self.is_repeated);
        if is_reversed || (self.has_sibling && !self.has_match) || self.is_lacking(None) {
            return Some(&self.text);
        }
        let clause = self
            .sought()
            .map(|(_, term)| term.clause)
            .find(|clause| self.is_lacking(Some(*clause)));
        clause.map(|clause| self.clause(clause)).or(is_altered.then_some(&self.text))
    }

    /// The quoted sentence which says that this one no longer holds. It must name the claim's telling fact,
    /// or half of its terms.
    fn retraction<'a>(&self, quoted: &'a Quoted) -> Option<&'a String> {
        let is_about_it = |(_, keys): &&(String, HashSet<String>)| {
            let named = self.sought().filter(|(_, term)| keys.contains(&term.key));
            let count = named.clone().count();
            count >= 2
                && (2 * count >= self.terms.len()
                    || named.clone().any(|(_, term)| term.is_distinctive()))
        };
        quoted
            .retractions
            .iter()
            .find(is_about_it)
            .map(|(text, _)| text)
            .filter(|_| !self.has_match)
    }

    pub fn missing(&self, quoted: &Quoted) -> Vec<Fact> {
        let fact = |kind, text: &str, replaced_by| Fact {
            kind,
            text: cut(text, FACT_BYTES).to_owned(),
            replaced_by,
        };
        let retraction = self.retraction(quoted);
        let listed = |sought: &Sought| {
            let correction =
                self.correction.as_ref().filter(|_| quoted.denied.contains(&sought.term.key));
            Some(fact(
                sought.term.kind?,
                &sought.term.text,
                sought.replaced_by.as_ref().or(correction).or(retraction).cloned(),
            ))
        };
        let facts =
            Vec::from_iter(self.terms.iter().filter(|it| self.is_missing(it)).filter_map(listed));
        match self.missing_statement().filter(|_| facts.is_empty() && retraction.is_none()) {
            Some(text) => vec![fact(
                FactKind::Statement,
                text.trim_matches([' ', ',', '(', ')', '|', ';']),
                None,
            )],
            None => facts,
        }
    }
}

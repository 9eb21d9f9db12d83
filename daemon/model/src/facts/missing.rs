//! Looks for the changed sentences of some texts in other texts, and lists what it does not find.
//!
//! The sentences are indexed by their keys, so each text is read once and meets only those that share a
//! term with it. `claim.rs` judges each such pair.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::claim::{Claim, FACT_BYTES, Mask, Pair, Quoted, Role};
use super::sentence::{self, Sentence};
use super::term::{self, Term};
use super::{Fact, FactKind, value};
use crate::markdown::cut;
use crate::{fold, work};

/// The memory for the claims, and what each term takes beside its text.
const SOUGHT_BYTES: usize = 16 << 20;
const TERM_BYTES: usize = 250;
/// A key that is in more claims than this tells none of them apart, and is found wherever it stands.
const CLAIMS_PER_KEY: usize = 32;
/// Every claim is compared with each quoted sentence that retracts something, up to this many.
const RETRACTIONS: usize = 32;
/// A sentence is compared with only this many claims, which are those that it shares the most with.
const CLAIMS_PER_CANDIDATE: usize = 48;

/// Where one key stands.
#[derive(Default)]
struct Places {
    /// Its claims, and its place in each.
    claims: Vec<(u32, u8)>,
    is_found: bool,
    /// How many changed candidates hold it.
    changed: usize,
}

/// The facts of some texts that appear in none of some others. It is given one text at a time.
#[derive(Default)]
pub struct Missing {
    claims: Vec<Claim>,
    places: HashMap<String, Places>,
    quoted: Quoted,
    bytes: usize,
    /// The facts that there was no room to look for. They count as missing, so no loss is hidden.
    unchecked: usize,
}

impl Missing {
    /// Lets what this quote says stand in a claim's place. Call it before any text is added.
    pub fn allow_correction(&mut self, quote: &str) {
        sentence::for_each(quote, "", |Sentence { text, terms, .. }| {
            let keys: HashSet<_> =
                terms.all.into_iter().map(|term| term.key).chain(terms.implied).collect();
            let Quoted { all, denied, retractions } = &mut self.quoted;
            denied.extend(keys.iter().filter(|_| terms.retracts || terms.may_be_negated).cloned());
            all.extend(keys.iter().cloned());
            if terms.retracts && retractions.len() < RETRACTIONS {
                retractions.push((cut(text, FACT_BYTES).to_owned(), keys));
            }
        });
    }

    fn add_claim(&mut self, sentence: &Sentence<'_>, terms: &[&Term]) {
        for (at, term) in (0..).zip(terms) {
            self.places
                .entry(term.key.clone())
                .or_default()
                .claims
                .push((self.claims.len() as u32, at));
            self.bytes += TERM_BYTES + 2 * term.key.len();
        }
        self.bytes += sentence.text.len().min(2 * FACT_BYTES);
        self.claims.push(Claim::new(sentence, terms));
    }

    /// Adds the sentences of `text` that are not in `other`, which is the same page on the other side of
    /// the rewrite.
    pub fn add(&mut self, text: &str, other: &str) {
        if text == other {
            return;
        }
        sentence::for_each_changed(text, other, |sentence| {
            let mut keys = HashSet::new();
            let terms =
                Vec::from_iter(sentence.terms.all.iter().filter(|term| keys.insert(&term.key)));
            for terms in terms.chunks(Mask::BITS as usize) {
                match self.bytes > SOUGHT_BYTES {
                    true => {
                        self.unchecked +=
                            terms.iter().filter(|term| term.kind.is_some()).count().max(1)
                    }
                    false => self.add_claim(&sentence, terms),
                }
            }
        });
    }

    fn search(&mut self, candidate: &Sentence<'_>, role: Role) {
        let terms = candidate.terms.all.iter().map(|term| (&*term.key, &*term.variant, 0));
        let converted = candidate.terms.converted.iter().map(|(key, unit)| (&**key, *unit, 0));
        let stated: HashSet<_> = candidate.terms.all.iter().map(|term| &term.key).collect();
        let implied = candidate
            .terms
            .implied
            .iter()
            .filter(|key| !stated.contains(key))
            .map(|key| (&**key, "", 0));
        let context = candidate.context.iter().map(|key| (*key, "", 1));
        let mut masks: HashMap<u32, [Mask; 2]> = HashMap::new();
        for (key, variant, side) in terms.chain(converted).chain(implied).chain(context) {
            let Some(Places { claims: places, is_found, changed }) = self.places.get_mut(key)
            else {
                continue;
            };
            *is_found = true;
            *changed += usize::from(role == Role::Changed && side == 0);
            for (claim, at) in places.iter().filter(|_| places.len() <= CLAIMS_PER_KEY) {
                if self.claims[*claim as usize].fits(*at, variant) {
                    masks.entry(*claim).or_default()[side] |= 1 << at;
                }
            }
        }
        let is_new = |term: &&Term| {
            !self.places.contains_key(&term.key) && !self.quoted.all.contains(&term.key)
        };
        let words =
            candidate.terms.all.iter().filter(|term| role == Role::Changed && term.kind.is_none());
        let new_words = words.filter(is_new).count();
        let mut masks = Vec::from_iter(masks.into_iter().filter(|(_, [own, _])| *own != 0));
        masks.sort_unstable_by_key(|(claim, [own, _])| (own.count_zeros(), *claim));
        masks.truncate(CLAIMS_PER_CANDIDATE);
        work::count_text(masks.len() * candidate.text.len());
        for (claim, [own, context]) in masks {
            let pair = Pair { candidate, role, own, held: own | context, new_words };
            self.claims[claim as usize].compare(&pair, &self.quoted);
        }
    }

    /// Looks for the claims in one side of a rewritten page, whose other side is `other`. Call it once
    /// every text has been added.
    pub fn strike(&mut self, text: &str, other: &str) {
        if self.claims.is_empty() {
            return;
        }
        sentence::for_each(text, other, |sentence| {
            self.search(
                &sentence,
                if sentence.is_changed { Role::Changed } else { Role::Unchanged },
            );
        });
    }

    /// Takes out whatever this text holds, wherever in it that stands.
    pub fn vouch(&mut self, text: &str) {
        if !self.claims.is_empty() {
            sentence::for_each(text, "", |sentence| self.search(&sentence, Role::Witness));
        }
    }

    fn allow(&mut self, key: &str) {
        for (claim, at) in self.places.get(key).iter().flat_map(|places| &places.claims) {
            self.claims[*claim as usize].take_as_found(*at);
        }
    }

    /// Takes out the links to a page of this name or path.
    pub fn allow_link(&mut self, target: &str) {
        self.allow(&term::link_key(target));
        self.allow(&fold(target));
    }

    /// Takes out the day that this time starts with, and its month, however they are written.
    pub fn allow_date(&mut self, time: &str) {
        let keys = value::date(&[cut(time, 10)])
            .into_iter()
            .flat_map(|date| date.implied.into_iter().chain([date.key]));
        keys.filter(|key| key.contains('-')).for_each(|key| self.allow(&key));
    }

    pub fn lacks_date(&self) -> bool {
        self.claims.iter().any(|claim| claim.lacks(FactKind::Date))
    }

    /// Gives the facts that were not found, in order and each once, and how many more were not looked for.
    pub fn into_facts(mut self) -> (Vec<Fact>, usize) {
        for places in self.places.values() {
            for (claim, at) in &places.claims {
                let claim = &mut self.claims[*claim as usize];
                if places.is_found && places.claims.len() > CLAIMS_PER_KEY {
                    claim.take_as_found(*at);
                } else if places.changed >= places.claims.len() {
                    claim.take_as_carried_over(*at);
                }
            }
        }
        let mut facts = Vec::from_iter(BTreeSet::from_iter(
            self.claims.iter().flat_map(|claim| claim.missing(&self.quoted)),
        ));
        // One quote is about one thing, so a value that stands in for two different ones has been misapplied.
        let mut replaced: HashMap<String, HashSet<String>> = HashMap::new();
        for Fact { text, replaced_by, .. } in
            facts.iter().filter(|fact| fact.kind == FactKind::Number)
        {
            replaced
                .entry(replaced_by.clone().unwrap_or_default())
                .or_default()
                .insert(text.clone());
        }
        for fact in &mut facts {
            let is_value = |by: &str| !by.contains(' ');
            fact.replaced_by
                .take_if(|by| is_value(by) && replaced.get(by).is_some_and(|old| old.len() > 1));
        }
        // What is corrected in one sentence and dropped from another counts as dropped, which sorts first.
        facts.dedup_by(|later, first| (later.kind, &later.text) == (first.kind, &first.text));
        // Programs look for a corrected value among the lost ones. A corrected name would only be noise.
        facts.retain(|fact| fact.kind != FactKind::Name || fact.replaced_by.is_none());
        (facts, self.unchecked)
    }
}

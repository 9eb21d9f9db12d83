//! Counts all of a query's phrases in one pass over a page.
//!
//! Each place of each phrase has one bit, which is set while the text so far ends in the phrase up
//! to that place (the Shift-And method). The longest query has about 2,000 places, so a word of the
//! page costs at most a few dozen operations, however the phrases repeat or overlap. Unlike an
//! automaton, this allows several terms at one position, as an identifier and its parts are.

use std::collections::BTreeMap;

use memhold_model::{Refusal, work};

use crate::query;

/// A position in a page, and the number of a term that stands there.
pub(crate) type Occurrence = (u32, u32);

/// One phrase, however often the query has it.
#[derive(Default)]
pub(crate) struct Phrase {
    /// The numbers of its terms, in order.
    pub terms: Vec<usize>,
    /// The same numbers, each once.
    pub distinct: Vec<usize>,
    /// How often it is in quotes, and how often it is a compound.
    pub quoted: u32,
    pub joined: u32,
}

#[derive(Default)]
pub(crate) struct Phrases {
    pub list: Vec<Phrase>,
    /// The terms of all the phrases, in order. A term's number is its place here.
    pub terms: Vec<String>,
    /// For each term, the places at which it stands.
    places: Vec<Vec<u64>>,
    firsts: Vec<u64>,
    lasts: Vec<u64>,
    /// The places at which anything may stand. A run of characters leaves one, since it has one
    /// pair fewer than characters. No two are neighbours.
    gaps: Vec<u64>,
    /// For each place, the phrase that it is in.
    owners: Vec<usize>,
}

fn set(bits: &mut [u64], place: usize) {
    bits[place / 64] |= 1 << (place % 64);
}

impl Phrases {
    pub fn of(quoted: &[query::Phrase], compounds: &[query::Phrase]) -> Self {
        let mut written = BTreeMap::<_, Phrase>::new();
        for phrase in quoted {
            written.entry(phrase).or_default().quoted += 1;
        }
        for compound in compounds {
            written.entry(compound).or_default().joined += 1;
        }
        let mut terms: Vec<_> = written.keys().flat_map(|it| *it).map(|it| it.1.clone()).collect();
        terms.sort();
        terms.dedup();
        let length = |phrase: &[(usize, String)]| phrase.last().map_or(0, |(at, _)| at + 1);
        let none = vec![0; written.keys().map(|it| length(it)).sum::<usize>().div_ceil(64)];
        let mut all = Self {
            places: vec![none.clone(); terms.len()],
            terms,
            firsts: none.clone(),
            lasts: none.clone(),
            gaps: none,
            ..Self::default()
        };
        for (terms, mut phrase) in written {
            let first = all.owners.len();
            for (at, term) in terms {
                while all.owners.len() < first + at {
                    set(&mut all.gaps, all.owners.len());
                    all.owners.push(all.list.len());
                }
                let number = all.terms.partition_point(|other| other < term);
                set(&mut all.places[number], all.owners.len());
                all.owners.push(all.list.len());
                phrase.terms.push(number);
            }
            set(&mut all.firsts, first);
            set(&mut all.lasts, all.owners.len() - 1);
            phrase.distinct = phrase.terms.clone();
            phrase.distinct.sort_unstable();
            phrase.distinct.dedup();
            all.list.push(phrase);
        }
        all
    }

    /// Says how often each phrase occurs. The occurrences must be in order.
    pub fn count(&self, occurrences: &[Occurrence]) -> Result<Vec<u32>, Refusal> {
        work::step(1 + occurrences.len() * (16 + self.firsts.len()) / 512)?;
        let mut counts = vec![0; self.list.len()];
        let (mut matched, mut next) = (vec![0; self.firsts.len()], 0);
        for here in occurrences.chunk_by(|one, other| one.0 == other.0) {
            match here[0].0 - next {
                0 => {}
                1 => self.advance(&mut matched, &[], &mut counts),
                _ => matched.fill(0),
            }
            self.advance(&mut matched, here, &mut counts);
            next = here[0].0 + 1;
        }
        Ok(counts)
    }

    /// Goes over one position, at which these terms stand.
    fn advance(&self, matched: &mut [u64], here: &[Occurrence], counts: &mut [u32]) {
        let mut carry = 0;
        for (at, bits) in matched.iter_mut().enumerate() {
            let mut fitting = self.gaps[at];
            for (_, term) in here {
                fitting |= self.places[*term as usize][at];
            }
            (*bits, carry) = (((*bits << 1) | carry | self.firsts[at]) & fitting, *bits >> 63);
            let mut ended = *bits & self.lasts[at];
            while ended != 0 {
                counts[self.owners[64 * at + ended.trailing_zeros() as usize]] += 1;
                ended &= ended - 1;
            }
        }
    }
}

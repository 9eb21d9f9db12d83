//! Compares pages' vectors with a query's, and joins that ranking with the one by words.
//!
//! A page's likeness is that of its nearest piece. Its score is its share of the best score by words,
//! plus up to [`MEANING_SHARE`] for its likeness. So meaning alone never outranks the best match by words.

use std::collections::HashMap;
use std::ops::Bound;

use memhold_model::{Path, Refusal, work};

use super::{PageVectors, Vector, Vectors};
use crate::resolve::is_attachment;
use crate::{Query, Ranked, Reader, Result, Scope, Snapshot};

const MEANING_SHARE: f32 = 0.6;
/// Below this, a model sees no more in common between two texts than between any two.
const LEAST_LIKENESS: f32 = 0.2;
/// A page that is this much less like the query than the nearest one gains nothing.
const LIKENESS_SPAN: f32 = 0.35;
/// Comparing this many vectors is one step of work.
const VECTORS_PER_STEP: usize = 8;

/// A query's vector, and the pages' vectors to compare it with.
pub struct Likeness {
    pub query: Vector,
    pub vectors: Vectors,
}

/// A page's likeness, its folded path and its vectors.
type Near<'a> = (f32, &'a str, &'a PageVectors);

impl Likeness {
    /// Returns the likeness of each piece of a page, by its digest.
    pub(crate) fn of_pieces(&self, key: &str) -> Option<HashMap<u64, f32>> {
        let pieces = self.vectors.get(key)?.pieces.iter();
        Some(pieces.map(|piece| (piece.digest, self.query.likeness(&piece.vector))).collect())
    }

    fn of_page(&self, page: &PageVectors) -> f32 {
        page.pieces.iter().map(|piece| self.query.likeness(&piece.vector)).fold(0.0, f32::max)
    }

    /// Returns the pages of a scope that are at all like the query, the nearest first.
    fn nearest(&self, scope: &Scope) -> Result<Vec<Near<'_>>, Refusal> {
        let (mut near, mut compared) = (Vec::new(), 0);
        for place in &scope.places {
            let later = self
                .vectors
                .pages
                .range::<_, str>((Bound::Included(place.key()), Bound::Unbounded));
            let is_inside = |key: &str| {
                if place.is_folder() { key.starts_with(place.key()) } else { key == place.key() }
            };
            for (key, page) in later.take_while(|(key, _)| is_inside(key)) {
                compared += 1 + page.pieces.len();
                work::step(compared / VECTORS_PER_STEP)?;
                compared %= VECTORS_PER_STEP;
                let likeness = self.of_page(page);
                near.extend((likeness > LEAST_LIKENESS).then_some((
                    likeness,
                    key.as_str(),
                    &**page,
                )));
            }
        }
        near.sort_unstable_by(|one, other| other.0.total_cmp(&one.0));
        Ok(near)
    }

    /// Adds to long pages the blocks that hold their nearest pieces, `count` in all.
    pub fn add_blocks(&self, ranked: &mut [Ranked], count: usize) {
        let mut blocks = Vec::new();
        for (at, page) in ranked.iter().enumerate() {
            let pieces = self.vectors.get(&page.key).map_or(&[][..], |vectors| &vectors.pieces);
            for same in pieces.chunk_by(|one, other| one.block == other.block) {
                let best =
                    same.iter().map(|it| self.query.likeness(&it.vector)).fold(0.0, f32::max);
                blocks.push((best * page.score, at, same[0].block));
            }
        }
        blocks.sort_by(|one, other| other.0.total_cmp(&one.0));
        for (place, (_, at, block)) in blocks.into_iter().enumerate() {
            let known = &mut ranked[at].blocks;
            if (place < count || known.is_empty()) && !known.contains(&block) {
                known.push(block);
            }
        }
    }
}

impl Snapshot {
    /// Ranks the hits of a search by words again, together with the pages that are nearest in meaning.
    /// It gives at most `pages`.
    pub fn join_meaning(
        &self,
        mut ranked: Vec<Ranked>,
        (query, likeness): (&Query, &Likeness),
        scope: &Scope,
        pages: usize,
        reader: &mut impl Reader,
    ) -> Result<Vec<Ranked>> {
        // Whoever gives only an identifier wants that very one, and a model cannot tell two apart.
        if query.is_identifier && !ranked.is_empty() {
            return Ok(ranked);
        }
        let best_score = ranked.iter().map(|page| page.score).fold(f32::MIN_POSITIVE, f32::max);
        let mut places = HashMap::new();
        for (at, page) in ranked.iter_mut().enumerate() {
            page.score /= best_score;
            places.insert(page.key.clone(), at);
        }
        // The span runs from the nearest page that the caller may find.
        let (mut span, mut added) = (None::<(f32, f32)>, 0);
        for (near, key, vectors) in likeness.nearest(scope)? {
            if span.is_some_and(|(least, _)| near <= least) {
                break;
            }
            let known = places.get(key).copied();
            // A page must have each phrase, so with one only those that were found by words count.
            let may_add = added < pages && query.phrases.is_empty();
            if (known.is_none() && !(may_add && reader.admits(key)?))
                || !reader.is_current(key, vectors.revision)?
            {
                continue;
            }
            let at = match known {
                Some(at) => at,
                None => {
                    let notes = self.notes(&Path::from_key(key))?;
                    let Some(notes) = notes.filter(|notes| scope.allows(&notes.about)) else {
                        continue;
                    };
                    let comes_last =
                        notes.about.is_outdated(scope.unix_seconds) || is_attachment(key);
                    ranked.push(Ranked {
                        key: key.into(),
                        comes_last,
                        is_by_meaning: true,
                        ..Ranked::default()
                    });
                    added += 1;
                    ranked.len() - 1
                }
            };
            let (least, most) =
                *span.get_or_insert((LEAST_LIKENESS.max(near - LIKENESS_SPAN), near));
            ranked[at].score += MEANING_SHARE * (near - least) / (most - least);
        }
        ranked.sort_by(|one, other| {
            one.comes_last.cmp(&other.comes_last).then(other.score.total_cmp(&one.score))
        });
        ranked.truncate(pages);
        Ok(ranked)
    }
}

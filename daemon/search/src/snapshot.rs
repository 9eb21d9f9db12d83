//! Reads the index as of one commit.
//!
//! A [`Snapshot`] never changes, so all the reads of one call agree. This file looks up names and
//! notes, and `search.rs` ranks pages.

use std::ops::{ControlFlow, Range};

use memhold_model::{Path, Refusal, work};
use tantivy::columnar::StrColumn;
use tantivy::postings::SegmentPostings;
use tantivy::schema::{IndexRecordOption, Value};
use tantivy::{
    DocAddress, DocId, DocSet, Searcher, SegmentReader, TERMINATED, TantivyDocument, Term,
};

use crate::rank::POSTINGS_PER_STEP;
use crate::schema::{Fields, KEY};
use crate::{Error, Link, Naming, Notes, Result};

#[derive(Clone)]
pub struct Snapshot {
    pub(crate) searcher: Searcher,
    pub(crate) fields: Fields,
}

/// A segment's folded paths, which it numbers in order.
pub(crate) struct Keys(StrColumn);

impl Keys {
    pub fn of(segment: &SegmentReader) -> Result<Self> {
        segment.fast_fields().str(KEY)?.map(Self).ok_or(Error::Damaged)
    }

    pub fn number(&self, document: DocId) -> u64 {
        self.0.ords().first(document).unwrap_or(u64::MAX)
    }

    pub fn key(&self, number: u64) -> Result<String> {
        work::step(1)?;
        let mut key = String::new();
        self.0.ord_to_str(number, &mut key)?.then_some(key).ok_or(Error::Damaged)
    }

    /// Returns the number of the first key that is not before this one.
    fn first_from(&self, key: &[u8]) -> Result<u64> {
        work::step(1)?;
        let mut from = self.0.dictionary().range().ge(key).limit(1).into_stream()?;
        Ok(if from.advance() { from.term_ord() } else { u64::MAX })
    }

    /// Returns the numbers of a page, or of the pages in a folder.
    pub fn numbers(&self, scope: &Path) -> Result<Range<u64>> {
        let end = [scope.key().as_bytes(), if scope.is_folder() { &[0xFF] } else { &[0] }].concat();
        Ok(self.first_from(scope.key().as_bytes())?..self.first_from(&end)?)
    }
}

/// Returns the documents of a list that are not deleted.
fn live(segment: &SegmentReader, mut postings: SegmentPostings) -> impl Iterator<Item = DocId> {
    work::count(postings.size_hint() as usize / POSTINGS_PER_STEP);
    let all = std::iter::successors(Some(postings.doc()), move |_| Some(postings.advance()));
    all.take_while(|it| *it != TERMINATED).filter(|it| !segment.is_deleted(*it))
}

impl Snapshot {
    pub fn notes(&self, path: &Path) -> Result<Option<Notes>> {
        let key = Term::from_field_text(self.fields.id, path.key());
        for (at, segment) in (0..).zip(self.searcher.segment_readers()) {
            let index = segment.inverted_index(self.fields.id)?;
            let Some(mut postings) = index.read_block_postings(&key, IndexRecordOption::Basic)?
            else {
                continue;
            };
            while !postings.docs().is_empty() {
                if let Some(live) = postings.docs().iter().find(|it| !segment.is_deleted(**it)) {
                    return self.notes_at(DocAddress::new(at, *live)).map(Some);
                }
                postings.advance();
            }
        }
        Ok(None)
    }

    fn notes_at(&self, address: DocAddress) -> Result<Notes> {
        let document: TantivyDocument = self.searcher.doc(address)?;
        let bytes = document.get_first(self.fields.notes).and_then(|notes| notes.as_bytes());
        let bytes = bytes.ok_or(Error::Damaged)?;
        work::step_text(bytes.len())?;
        minicbor::decode(bytes).map_err(|_| Error::Damaged)
    }

    /// Returns the folded paths of the pages to which a name leads in this way, in order.
    pub fn named(&self, naming: Naming, name: &str) -> Result<Vec<String>> {
        self.named_from(naming, name, "", usize::MAX)
    }

    /// Returns the first `limit` of what [`Self::named`] would, from the key `start` on.
    pub fn named_from(
        &self,
        naming: Naming,
        name: &str,
        start: &str,
        limit: usize,
    ) -> Result<Vec<String>> {
        work::step(1)?;
        let term = Term::from_field_text(self.fields.names, &naming.term(name));
        let mut named = Vec::<String>::new();
        for segment in self.searcher.segment_readers() {
            let index = segment.inverted_index(self.fields.names)?;
            let Some(postings) = index.read_postings(&term, IndexRecordOption::Basic)? else {
                continue;
            };
            // A number costs far less than a key, so the choice is made by numbers.
            let keys = Keys::of(segment)?;
            let first = if start.is_empty() { 0 } else { keys.first_from(start.as_bytes())? };
            let numbers = live(segment, postings).map(|document| keys.number(document));
            let mut numbers: Vec<_> = numbers.filter(|number| *number >= first).collect();
            numbers.sort_unstable();
            let worst = named.get(limit.saturating_sub(1)).cloned();
            for number in numbers.into_iter().take(limit) {
                let key = keys.key(number)?;
                if worst.as_ref().is_some_and(|worst| key > *worst) {
                    break;
                }
                named.push(key);
            }
            named.sort();
            named.truncate(limit);
        }
        Ok(named)
    }

    /// Visits each link that has this name, with the folded path of its page, until the visitor
    /// breaks. A link comes once for each page, and without its line.
    pub fn links_named(
        &self,
        name: &str,
        mut visit: impl FnMut(&str, &Link) -> Result<ControlFlow<()>, Refusal>,
    ) -> Result<()> {
        work::step(1)?;
        let start = Naming::Target.term(&format!("{name}/"));
        let end = [start.as_bytes(), &[0xFF]].concat();
        for segment in self.searcher.segment_readers() {
            let index = segment.inverted_index(self.fields.names)?;
            let mut terms = index.terms().range().ge(&start).lt(&end).into_stream()?;
            if !terms.advance() {
                continue;
            }
            let keys = Keys::of(segment)?;
            loop {
                let rest = terms.key().get(start.len()..).and_then(|it| str::from_utf8(it).ok());
                let link = rest.and_then(Link::from_indexed).ok_or(Error::Damaged)?;
                let postings =
                    index.read_postings_from_terminfo(terms.value(), IndexRecordOption::Basic)?;
                for document in live(segment, postings) {
                    if visit(&keys.key(keys.number(document))?, &link)?.is_break() {
                        return Ok(());
                    }
                }
                if !terms.advance() {
                    break;
                }
            }
        }
        Ok(())
    }
}

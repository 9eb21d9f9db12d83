//! Makes the index's documents for a page. `index.rs` stores them, and `schema.rs` lists their fields.

use std::collections::BTreeSet;
use std::ops::Range;

use memhold_model::{Path, Sha256, fold, markdown, work};
use tantivy::TantivyDocument;

use crate::resolve::{is_attachment, name_in_file, stem};
use crate::schema::Fields;
use crate::terms::language::Language;
use crate::{About, Error, Naming, Notes, Result, cut};

/// The id that all the blocks of a long page have beside their own. No page's key ends so.
pub fn blocks_id(path: &Path) -> String {
    format!("{}/", path.key())
}

/// The terms by which a search can be narrowed to a page.
pub fn filters(about: &About) -> BTreeSet<String> {
    let mut filters = BTreeSet::from_iter(about.kind.iter().map(|it| Naming::Kind.term(&fold(it))));
    for tag in about.tags.iter().map(|tag| fold(tag)) {
        let ends = tag.match_indices('/').map(|(at, _)| at).chain([tag.len()]);
        filters.extend(ends.map(|end| Naming::Tag.term(&tag[..end])));
    }
    filters
}

/// What each of a page's documents with words has, whichever block it is for.
pub struct Shared<'a> {
    fields: Fields,
    path: &'a Path,
    file: &'a str,
    titles: Vec<String>,
    filters: BTreeSet<String>,
    outdated_from: u64,
}

impl<'a> Shared<'a> {
    pub fn of(fields: Fields, path: &'a Path, text: &str, notes: &Notes) -> Self {
        let (about, file) = (&notes.about, path.as_str().rsplit('/').next().unwrap_or_default());
        let opening = markdown::cut(text, 4096);
        // Parsing costs far more than looking for a heading's mark.
        let first = if opening.contains("# ") { markdown::headings(opening).next() } else { None };
        let heading = first.filter(|heading| heading.level == 1).map(|heading| heading.title);
        let described = about.other_names().chain(&about.description).chain(&about.tags);
        let titles = [file].into_iter().chain(heading).chain(described.map(String::as_str));

        let filters = filters(about);
        // An attachment ranks after all notes, as an outdated page does.
        let outdated_from = if is_attachment(path.key()) { 0 } else { about.outdated_from() };
        Self {
            fields,
            path,
            file,
            titles: titles.map(Into::into).collect(),
            filters,
            outdated_from,
        }
    }

    /// Returns the id of each block, which changes with anything that goes into its document.
    pub fn block_ids(&self, text: &str, blocks: &[Range<usize>]) -> Vec<String> {
        let Self { path, titles, filters, outdated_from, .. } = self;
        let shared = Sha256::of(format!("{:?}", (path.as_str(), titles, filters, outdated_from)));
        let id = |block| {
            let hash = Sha256::of_parts(&[&shared.0, cut::with_overlap(text, block).as_bytes()]);
            format!("/{}", &hash.to_string()[..32])
        };
        blocks.iter().map(id).collect()
    }

    fn empty(&self) -> TantivyDocument {
        let mut document = TantivyDocument::new();
        document.add_text(self.fields.key, self.path.key());
        document.add_u64(self.fields.outdated_from, self.outdated_from);
        document
    }

    fn with_words(&self, text: &str) -> TantivyDocument {
        work::count_text(text.len());
        let (fields, mut document) = (self.fields, self.empty());
        document.add_text(fields.text, text);
        // A file's name speaks for all that is in it, however often the text repeats it.
        document.add_text(fields.text, self.file);
        for title in &self.titles {
            document.add_text(fields.title, title);
        }
        let language = Language::of(text).map(|it| Naming::Language.term(it.code));
        for term in self.filters.iter().chain(&language) {
            document.add_text(fields.names, term);
        }
        document
    }

    pub fn block(&self, text: &str, block: &Range<usize>, id: &str) -> TantivyDocument {
        let mut document = self.with_words(cut::with_overlap(text, block));
        document.add_text(self.fields.id, id);
        document.add_text(self.fields.id, blocks_id(self.path));
        document.add_u64(self.fields.block, cut::checksum(text, block).into());
        document
    }

    /// Returns the document with the names and the notes. It has the words too, unless blocks do.
    pub fn page(&self, text: Option<&str>, notes: &Notes) -> Result<TantivyDocument> {
        let (fields, path) = (self.fields, self.path);
        let mut document = match notes.blocks.is_empty() {
            true => self.with_words(text.unwrap_or_default()),
            false => self.empty(),
        };
        document.add_text(fields.id, path.key());
        if text.is_none() {
            document.add_text(fields.names, Naming::Unreadable.term(""));
        }
        document.add_text(fields.names, Naming::File.term(stem(path.key())));
        for alias in notes.about.other_names().chain(&name_in_file(path)) {
            document.add_text(fields.names, Naming::Alias.term(&fold(alias)));
        }
        for link in &notes.links {
            let name = link.name(path);
            document.add_text(fields.names, Naming::Link.term(&name));
            document.add_text(fields.names, Naming::Target.term(&link.indexed(&name)));
        }
        document.add_bytes(fields.notes, &minicbor::to_vec(notes).map_err(|_| Error::Damaged)?);
        Ok(document)
    }
}

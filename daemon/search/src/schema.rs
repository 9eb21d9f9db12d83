//! What the index holds for each page.
//!
//! A short page is one document. A long one has a document for each block, which holds its words, and
//! one more for its names and notes.
//!
//! `index.rs` writes these fields, and `rank.rs` and `snapshot.rs` read them. They are stored on
//! disk, so any change to them needs a new `VERSION` in `index.rs`, which has old indexes rebuilt.

use memhold_model::{Revision, work};
use minicbor::{Decode, Encode};
use tantivy::schema::{
    FAST, Field, IndexRecordOption, STORED, STRING, Schema, TextFieldIndexing, TextOptions,
};

use crate::{About, Link, link};

pub(crate) const KEY: &str = "key";
pub(crate) const OUTDATED_FROM: &str = "outdated_from";
pub(crate) const BLOCK: &str = "block";

#[derive(Clone, Copy)]
pub(crate) struct Fields {
    /// The folded path.
    pub key: Field,
    /// What a document is found and deleted by. For the one with the notes that is the folded path.
    pub id: Field,
    /// A block's checksum. A short page's document has none.
    pub block: Field,
    pub title: Field,
    pub text: Field,
    /// Each term is a name that leads to the page, behind the number of its [`Naming`].
    pub names: Field,
    pub outdated_from: Field,
    pub notes: Field,
}

pub(crate) fn schema() -> (Schema, Fields) {
    let indexing = TextFieldIndexing::default()
        .set_tokenizer("words")
        .set_index_option(IndexRecordOption::WithFreqsAndPositions);
    let (mut schema, words) =
        (Schema::builder(), TextOptions::default().set_indexing_options(indexing));
    let fields = Fields {
        key: schema.add_text_field(KEY, FAST),
        id: schema.add_text_field("id", STRING),
        block: schema.add_u64_field(BLOCK, FAST),
        title: schema.add_text_field("title", words.clone()),
        text: schema.add_text_field("text", words),
        names: schema.add_text_field("names", STRING),
        outdated_from: schema.add_u64_field(OUTDATED_FROM, FAST),
        notes: schema.add_bytes_field("notes", STORED),
    };
    (schema.build(), fields)
}

/// The ways in which a name leads to pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Naming {
    /// It is their file's name, without `.md`.
    File,
    /// Their front matter gives it.
    Alias,
    /// They have a link with that name.
    Link,
    /// Their text could not be read when they were indexed. The name is empty.
    Unreadable,
    /// They have that very link. The name is what [`Link::indexed`] gives.
    Target,
    /// They have this tag, or one below it. Each block has this term and the next two.
    Tag,
    /// Their front matter gives this `type`.
    Kind,
    /// They are in the language with this code.
    Language,
}

impl Naming {
    pub(crate) fn term(self, name: &str) -> String {
        format!("{}{name}", self as u8)
    }
}

/// What the index keeps of a page's text besides its words, so that a list need not read the page.
#[derive(Debug, Default, Encode, Decode)]
pub struct Notes {
    /// The version that they were taken from.
    #[n(0)]
    pub revision: Revision,
    #[n(1)]
    pub about: About,
    #[n(2)]
    pub links: Vec<Link>,
    /// The ids of a long page's blocks.
    #[n(3)]
    pub(crate) blocks: Vec<String>,
}

impl Notes {
    pub fn of(revision: Revision, text: &str) -> Self {
        work::count_text(text.len());
        Self { revision, about: About::of(text), links: link::links(text), blocks: Vec::new() }
    }

    /// Returns the notes for a page whose text cannot be read.
    pub fn unreadable(revision: Revision) -> Self {
        Self { revision, about: About::unreadable(), ..Self::default() }
    }
}

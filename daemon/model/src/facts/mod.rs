//! Finds what a rewrite drops or invents, with no model of meaning.
//!
//! A text is cut into sentences (`sentence.rs`), and a sentence into terms (`term.rs`): its telling words,
//! and facts such as numbers and names. Each term has a key that is the same however it is written.
//! [`Missing`] then looks in other texts for each sentence that has changed. The engine's review of a
//! proposal does so in both directions, to show what would be lost and what has no support.

mod claim;
mod missing;
mod sentence;
mod term;
mod value;
mod vocabulary;

pub use self::missing::Missing;
use crate::word::words;

words! {
    pub enum FactKind {
        Number = "number",
        Date = "date",
        Identifier = "identifier",
        Link = "link",
        Name = "name",
        /// A sentence or a clause, where none of the other kinds tells what is missing.
        Statement = "statement",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fact {
    pub kind: FactKind,
    pub text: String,
    /// What stands in its place and is in a quote. Such a fact has been corrected, and not dropped.
    pub replaced_by: Option<String>,
}

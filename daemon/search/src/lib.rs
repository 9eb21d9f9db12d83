//! What can be learnt from pages' text: words, front matter, links and table cells, and the index
//! that holds them. Internal: not an API.
//!
//! The crate knows nothing of the log or of rights. The engine gives it text, and says which pages
//! a reader may see. Start at `index.rs` for writing and at `search.rs` for
//! searching.

mod cut;
mod documents;
mod guess;
mod index;
mod item;
mod link;
mod matter;
mod meaning;
mod namesakes;
mod outline;
mod passages;
mod phrases;
mod query;
mod rank;
mod resolve;
mod schema;
mod search;
mod snapshot;
mod snippet;
mod terms;

pub use index::{Index, Scrub};
pub use item::searched;
pub use link::{Link, links};
pub use matter::{About, cells};
pub use meaning::{
    Embedder, Likeness, Missing, PageVectors, Purpose, Vector, Vectors, without_name,
};
pub use namesakes::Namesakes;
pub use passages::{Asked, Candidate, Passage, passages};
pub use query::Query;
pub use resolve::{Pages, link_names};
pub use schema::{Naming, Notes};
pub use search::{Count, Ranked, Reader, Scope};
pub use snapshot::Snapshot;
pub use snippet::Snippet;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the search index failed: {0}")]
    Index(#[from] tantivy::TantivyError),
    #[error("the search index failed: {0}")]
    Io(#[from] std::io::Error),
    #[error("the search index is damaged")]
    Damaged,
    /// Nothing is wrong with the index: the caller has gone, or what it was asked has failed.
    #[error(transparent)]
    Refused(#[from] memhold_model::Refusal),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

//! Keeping the search index up with the log. The index itself is the `memhold-search` crate's, and
//! the queries are in `read/`.
//!
//! The indexer runs in the background, a few seconds behind. A search that may need a change which
//! is not in the index yet has it run at once, and waits only for the places that it can hit.
//!
//! | File | Its job |
//! |---|---|
//! | `places.rs` | Ranges of paths, and those that a search can hit. |
//! | `requests.rs` | What the committer and the readers tell the indexer, and how a reader waits. |
//! | `stale.rs` | Where the index is behind, in bounded memory. |
//! | `turns.rs` | Which of those pages go into the index's next commit. |
//! | `indexer.rs` | Opening, writing and scrubbing the index. |
//! | `meaning.rs` | The pages' vectors, for search by meaning. |
//! | `embedding.rs` | The thread that makes those. |

mod embedding;
mod indexer;
mod meaning;
mod places;
mod requests;
mod stale;
mod turns;

pub use self::embedding::Embedding;
pub(crate) use self::indexer::SearchIndexer;
pub(crate) use self::meaning::Meaning;
pub(crate) use self::places::Places;
pub(crate) use self::requests::IndexRequests;
pub use self::requests::SearchIndex;

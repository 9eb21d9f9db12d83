//! Keeping the search index up with the log. The index itself is the `memhold-search` crate's, and
//! the queries are in `read/`.
//!
//! The indexer runs in the background, a few seconds behind. A search that needs a change which is
//! not in the index yet has it run at once, and waits.

mod indexer;
mod requests;

pub(crate) use self::indexer::SearchIndexer;
pub(crate) use self::requests::IndexRequests;

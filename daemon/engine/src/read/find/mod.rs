//! The reads that find things in pages' text: a search by words, a scan for exact text, a part of one
//! page, and a folder as a table.

mod excerpt;
mod grep;
mod search;
mod table;

pub use self::excerpt::{PageExcerpt, Wanted, read_excerpt};
pub use self::grep::{Grep, Match, grep_pages};
pub use self::search::{Found, Hit, Passage, Search, embedding_backlog, search_pages};
pub use self::table::{PageRow, list_rows};

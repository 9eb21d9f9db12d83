//! The MCP server. It lists the tools by itself, and has the daemon run them.
//!
//! The little that it keeps for a client (`seen_pages.rs`, `decision_cursor.rs`) only feeds the notices
//! that it adds to a reply.

mod deadline;
mod decision_cursor;
mod http;
mod seen_pages;
mod server;
mod stdio;

pub use self::deadline::TOOL_TIME;
pub(crate) use self::http::routes;
pub use self::http::{Http, serve_http};
pub use self::server::Connect;
pub use self::stdio::serve_stdio;

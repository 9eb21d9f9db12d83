//! memhold's tools for models, over MCP. Internal: not an API.
//!
//! A model cannot be trusted to renew a lease or paste a token, and each error costs it a turn. So
//! the tools carry that machinery, and every refusal says whether the text was saved and what to do.
//! What safety rests on, a base or a cursor, is always an argument: several subagents may share one
//! connection. The little that is kept for a client (`seen_pages`, `decision_cursor`) only feeds notices.

mod arguments;
mod catalogue;
pub mod changes;
mod deadline;
mod decision_cursor;
mod handle;
mod http;
pub mod reply;
mod seen_pages;
mod server;
mod tools;

pub use catalogue::Wording;
pub use deadline::TOOL_TIME;
pub use http::{Http, serve_http};
pub use server::{Connect, serve_stdio};
pub use tools::describe_caller;

//! memhold's tools for models, and their MCP server. Internal: not an API.
//!
//! A model cannot be trusted to renew a lease or paste a token, and each error costs it a turn. So
//! the tools carry that machinery, and every refusal says whether the text was saved and what to do.
//! What safety rests on, a base or a cursor, is always an argument: several subagents may share one
//! connection.
//!
//! | Part | Its job |
//! |---|---|
//! | `tools/` | Carries out each tool. It keeps no state. |
//! | `host.rs` | Runs those in the daemon, for `ToolService`. |
//! | `relay/` | Speaks MCP on stdio or HTTP, and passes each call to that service. |

mod catalogue;
pub mod changes;
mod explain;
mod host;
mod relay;
pub mod reply;
pub mod time;
mod tools;

pub use axum::Router;
pub use catalogue::{Wording, list_tools};
pub use host::Host;
pub use relay::{Connect, Http, TOOL_TIME, serve_http, serve_stdio};
pub use tools::describe_caller;

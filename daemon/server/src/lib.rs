//! The memhold daemon's outside: a data folder, a port, and the gRPC services and the console on
//! that port. This crate is internal, and not an API. It translates, and leaves every decision to
//! the engine.
//!
//! Each folder uses only those above it in this list:
//!
//! | Folder | Its job |
//! |---|---|
//! | `connection/` | Accepting connections, with or without TLS. |
//! | `wire/` | The engine's values as the protocol's messages. |
//! | `console/` | The web console. |
//! | `connect/` | The calls as plain HTTP with JSON. |
//! | `grpc/` | The services, one file each. |
//! | `relay/` | In a cluster, sending each call to the daemon that can answer it. |
//!
//! `daemon.rs` starts and stops all of it, and `offline.rs` works on a store that no daemon serves.

mod authority;
mod connect;
mod connection;
mod console;
mod daemon;
mod data_folder;
mod error;
mod grpc;
mod mcp;
mod offline;
mod port;
mod probes;
mod relay;
mod starting;
mod wire;

pub use connection::TlsFiles;
pub use daemon::{ClusterOptions, Daemon, Options, database};
pub use error::Error;
pub use grpc::{ToolCaller, Tools};
pub use memhold_store::{Database, Error as StoreError, Halt, Survey};
pub use offline::{Origin, TablesReport, accept_loss};

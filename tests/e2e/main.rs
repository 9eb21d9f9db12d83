//! End-to-end tests: the real daemon on real files, through the client, raw gRPC and the binary.
#![allow(clippy::unwrap_used)]

mod access;
mod backup;
mod bench;
mod brief;
mod chaos;
mod claude_code;
mod cli;
mod daemon;
mod demo;
mod docs;
mod dream;
mod files;
mod fleet;
mod guarded;
mod history;
mod hooks;
mod leases;
mod links;
mod mcp;
mod mirror;
mod pool;
mod pressure;
mod proposals;
mod protocol;
mod retention;
mod retries;
mod rig;
mod search;
mod secrets;
mod settings;
mod sources;
mod table;
mod undo;
mod watches;
mod writes;

//! End-to-end tests: the real daemon on real files, through the client, raw gRPC and the binary.
#![allow(clippy::unwrap_used)]

mod access;
mod backup;
mod bench;
mod chaos;
mod cli;
mod daemon;
mod demo;
mod docs;
mod fleet;
mod guarded;
mod history;
mod leases;
mod pool;
mod pressure;
mod protocol;
mod retries;
mod rig;
mod watches;
mod writes;

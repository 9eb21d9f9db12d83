//! What the commands that serve say on stderr.

use std::io::{self, IsTerminal};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

pub fn start(level: LevelFilter) {
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal());
    // Only memhold's own targets: the HTTP/2 and MCP libraries trace headers and bodies.
    let filter = Targets::new().with_target("memhold", level);
    tracing_subscriber::registry().with(layer.with_target(false)).with(filter).init();
}

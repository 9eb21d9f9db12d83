//! Sets up the log that `serve` and `mcp` write on stderr. It holds only memhold's own messages.

use std::io::{self, IsTerminal};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

pub fn level(text: &str) -> Result<LevelFilter, &'static str> {
    let text = if text.eq_ignore_ascii_case("warning") { "warn" } else { text };
    text.parse().map_err(|_| "the levels are off, error, warn, info, debug and trace")
}

pub fn start(level: LevelFilter, format: Format) {
    let layer = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false);
    let layer = match format {
        Format::Text => layer.with_ansi(io::stderr().is_terminal()).boxed(),
        Format::Json => layer.json().flatten_event(true).boxed(),
    };
    // Only memhold's own targets are logged, since the HTTP/2 and MCP libraries trace headers and
    // bodies.
    let targets = Targets::new().with_target("memhold", level);
    tracing_subscriber::registry().with(layer).with(targets).init();
}

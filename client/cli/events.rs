//! Events as rows of a table.

use anstyle::{AnsiColor, Style};
use memhold_client::{Event, EventKind};

use crate::output::{local_time, or_dash, span};
use crate::table::Row;

impl Row for Event {
    const HEADINGS: &[&str] = &["REV", "TIME", "KIND", "PATH", "AGENT", "SESSION", "DETAIL"];

    fn cells(&self) -> Vec<String> {
        let via = self.via.as_ref().map_or(String::new(), |via| format!(" (via {via})"));
        vec![
            self.revision.to_string(),
            local_time(self.time),
            self.kind.to_string(),
            or_dash(self.path.as_ref()),
            or_dash(self.agent.as_ref()) + &via,
            or_dash(self.session.as_ref()),
            self.describe(local_time, span),
        ]
    }

    fn style(&self) -> Style {
        if self.kind == EventKind::Refusal { AnsiColor::Red.on_default() } else { Style::new() }
    }
}

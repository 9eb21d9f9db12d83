//! Shows events as rows of a table, for `log`, `history` and `watch`. The last column is
//! `Event::describe`, which is written beside the record so that the console can share it.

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

#[cfg(test)]
mod tests {
    use super::*;
    use memhold_proto::v1;

    /// It has a field of each ordinary type, although no real event has all of these.
    fn lease_end() -> Event {
        Event::from(v1::Event {
            revision: 7,
            kind: v1::EventKind::LeaseEnd.into(),
            path: "a.md".into(),
            agent: "ann".into(),
            via: "admin".into(),
            size: Some(0),
            sources: vec![3],
            fence: 5,
            holder: "bob".into(),
            ttl: Some(prost_types::Duration { seconds: 30, nanos: 0 }),
            lease_end: v1::LeaseEnd::Broken.into(),
            ..Default::default()
        })
    }

    #[test]
    fn json_has_the_released_names_and_order_and_no_empty_details() {
        let expected = concat!(
            r#"{"revision":7,"kind":"lease_end","path":"a.md","agent":"ann","session":null,"#,
            r#""time":"1970-01-01T00:00:00.000000Z","via":"admin","size":0,"sources":[3],"#,
            r#""fence":5,"holder":"bob","ttl_ms":30000,"lease_end":"broken"}"#,
        );
        assert_eq!(crate::output::to_json(&lease_end()), expected);
    }

    #[test]
    fn a_row_says_who_acted_and_how_the_lease_ended() {
        let detail = "broken, held by bob, source 3, 0 bytes, fence 5";
        assert_eq!(lease_end().cells()[2..], ["lease_end", "a.md", "ann (via admin)", "-", detail]);
    }

    #[test]
    fn what_only_a_later_daemon_knows_still_reads() {
        let event = Event::from(v1::Event { kind: 999, lease_end: 999, ..Default::default() });
        assert_eq!((event.kind, event.lease_end), (EventKind::Unknown, None));
    }
}

//! The tool `memory_history`: a page's versions, latest first, each with what it changed.

use std::time::Duration;

use memhold_client::{Event, EventKind, Order, Reason, Result, Revision};
use memhold_model::markdown::one_line;

use super::{Call, NOT_YOURS, diff, handle};
use crate::reply::{BODY_BYTES, fit};
use crate::time;

const VERSIONS: usize = 20;
/// A reply compares about this much text.
const COMPARED_BYTES: usize = 8 << 20;
const DIFF_BYTES: usize = 1500;
const DIFF_LINE_BYTES: usize = 400;
const DIFF_TIME: Duration = Duration::from_millis(100);
const NAMED_SOURCES: usize = 3;

impl Call {
    async fn describe_version(&self, event: &Event) -> String {
        let agent = event.agent.as_deref().unwrap_or("nobody");
        let who = match &event.author {
            Some(author) => format!("{author}, accepted by {agent}"),
            None => agent.to_owned(),
        };
        let from = event.from_path.as_ref().map_or(String::new(), |from| format!(" from {from}"));
        let mut line = format!(
            "- revision {}, {}: {}{from} by {who}",
            event.revision,
            time::minute(event.time),
            event.kind
        );
        for id in event.sources.iter().take(NAMED_SOURCES) {
            // The caller may not be among the source's readers.
            let name = self
                .client
                .source(&id.to_string())
                .await
                .map(|it| format!(" ({})", one_line(&it.name, 100)));
            line += &format!(", citing source {id}{}", name.unwrap_or_default());
        }
        if let Some(message) = &event.message {
            line += &format!(". Reason: {}", one_line(message, 300));
        }
        line
    }

    /// Returns a version's text, or `None` if it is erased or was at a path that the caller may not read.
    async fn text_of(&self, version: Option<&Event>) -> Result<Option<String>> {
        let Some(version) = version.filter(|it| it.kind != EventKind::Delete) else {
            return Ok(Some(String::new()));
        };
        match self
            .client
            .get_at(version.path.as_deref().unwrap_or_default(), version.revision)
            .await
        {
            Ok(page) => Ok(Some(page.content)),
            Err(why)
                if matches!(why.reason, Reason::Erased | Reason::NotFound | Reason::Forbidden) =>
            {
                Ok(None)
            }
            Err(why) => Err(why),
        }
    }

    pub(super) async fn history(&self) -> Result<String> {
        let path = self.arguments.page()?;
        // With a subject of its own, the cursor cannot pass for a base.
        let subject = format!("history\0{}", path.key());
        let until = self.arguments.get("cursor").map(|cursor| {
            handle::read(&subject, cursor)
                .and_then(|mut numbers| numbers.pop())
                .ok_or_else(handle::bad_cursor)
        });
        let until = until.transpose()?.map(Revision);
        let mut versions = match self.client.history(path.as_str(), Order::NewestFirst, until).await
        {
            Err(why) if why.reason == Reason::NotFound => {
                return Err(self.missing(&path, "memory_search finds and lists pages").await);
            }
            versions => versions?,
        };
        let mut next = versions.next().await?;
        let mut new = self.text_of(next.as_ref()).await?;
        let (mut list, mut shown, mut compared) = (String::new(), 0, 0);
        while let Some(version) =
            next.as_ref().filter(|_| shown < VERSIONS && compared < COMPARED_BYTES)
        {
            let earlier = versions.next().await?;
            let old = self.text_of(earlier.as_ref()).await?;
            let changes = match (old.clone(), new) {
                (Some(old), Some(new)) => {
                    compared += old.len() + new.len();
                    // Without a last line end, an append would show the line before it as changed.
                    let ended = |text: String| {
                        if text.is_empty() || text.ends_with('\n') { text } else { text + "\n" }
                    };
                    let diff = diff(ended(old), ended(new), 0, DIFF_TIME).await;
                    let lines = diff.lines().filter(|line| !line.starts_with("@@"));
                    let lines = Vec::from_iter(
                        lines.map(|line| format!("  {}", one_line(line, DIFF_LINE_BYTES))),
                    );
                    match fit(lines.iter().cloned(), DIFF_BYTES) {
                        (text, count) if count == lines.len() => text,
                        (text, count) => {
                            format!("{text}  and {} more lines\n", lines.len() - count)
                        }
                    }
                }
                _ => "  What it changed is erased.\n".into(),
            };
            let entry =
                self.style.stored(&format!("{}\n{changes}", self.describe_version(version).await));
            if shown > 0 && list.len() + entry.len() > BODY_BYTES {
                break;
            }
            list += &entry;
            (next, new, shown) = (earlier, old, shown + 1);
        }
        let mut lines = vec![
            self.style.tagged("history", &[("path", path.as_str())], &list),
            format!("{NOT_YOURS} To read a version, give memory_read its revision."),
        ];
        if let Some(next) = next {
            lines.push(
                self.style
                    .cut("earlier versions follow", &handle::write(&subject, &[next.revision.0])),
            );
        }
        Ok(lines.join("\n"))
    }
}

//! The tool `memory_grep`. The more lines match, the less of each is shown, so that one reply can name
//! a hundred pages and more.

use memhold_client::Result;
use memhold_model::limits;
use memhold_model::markdown::{cut, one_line};
use memhold_proto::v1;
use regex::{Regex, RegexBuilder};

use super::{Call, NOT_YOURS};
use crate::reply::{BODY_BYTES, fit};

/// The bytes of a line that are shown. The first width with which all lines fit is taken.
const WIDTHS: [usize; 4] = [500, 200, 90, 40];

/// Returns the part of a line around its match.
fn around(line: &str, pattern: Option<&Regex>, width: usize) -> String {
    let found = pattern.and_then(|pattern| pattern.find(line)).map_or(0..0, |found| found.range());
    let lead = width.saturating_sub(found.len()) / 2;
    let start =
        cut(line, found.start.saturating_sub(lead).min(line.len().saturating_sub(width))).len();
    format!("{}{}", if start > 0 { "…" } else { "" }, one_line(&line[start..], width))
}

/// Returns an entry for each match. The first of a page's names the page.
fn entries(matches: &[v1::Match], pattern: Option<&Regex>, width: usize) -> Vec<String> {
    let mut last_path = "";
    let entry =
        |found: &'_ v1::Match| format!("{}: {}", found.line, around(&found.text, pattern, width));
    let mut entries = Vec::new();
    for found in matches {
        let is_new = std::mem::replace(&mut last_path, &found.path) != found.path;
        entries.push(if is_new {
            format!("- {}:{}", found.path, entry(found))
        } else {
            format!("  {}", entry(found))
        });
    }
    entries
}

impl Call {
    pub(super) async fn grep(&self) -> Result<String> {
        let text = self.arguments.text("pattern");
        // A capital after a backslash is no letter to look for, as in `\S`.
        let mut unescaped =
            text.split('\\').enumerate().flat_map(|(at, it)| it.chars().skip(at.min(1)));
        let mut request = v1::GrepRequest {
            text: text.to_owned(),
            path: self.arguments.folder().to_owned(),
            ignore_case: !unescaped.any(char::is_uppercase),
            regex: true,
            cursor: self.arguments.text("cursor").trim().to_owned(),
            ..Default::default()
        };
        let (list, part) = loop {
            let part = self
                .client
                .grep_part(request.clone())
                .await
                .map_err(|why| self.with_cursor(why))?;
            if part.matches.is_empty() && !part.next_cursor.is_empty() {
                request.cursor = part.next_cursor;
                continue;
            }
            let (text, ignores_case, style) =
                (request.text.clone(), request.ignore_case, self.style);
            let matches = part.matches.clone();
            let fitting = tokio::task::spawn_blocking(move || {
                let mut pattern = RegexBuilder::new(&text);
                let pattern = pattern
                    .case_insensitive(ignores_case)
                    .size_limit(limits::PATTERN_BYTES)
                    .build()
                    .ok();
                let mut fitting = (String::new(), 0);
                for width in WIDTHS {
                    let entries = entries(&matches, pattern.as_ref(), width);
                    fitting = fit(entries.iter().map(|entry| style.stored(entry)), BODY_BYTES);
                    if fitting.1 == matches.len() {
                        break;
                    }
                }
                fitting
            });
            match fitting.await.unwrap_or_default() {
                (list, shown) if shown == part.matches.len() || shown == 0 => break (list, part),
                // The daemon's cursor is for the end of a part, so a part that does not fit is asked again.
                (_, shown) => request.limit = shown as u32,
            }
        };
        if part.matches.is_empty() {
            return Ok("No line matches. memory_search also finds other forms of a word.".into());
        }
        let pages = part.matches.chunk_by(|one, other| one.path == other.path).count();
        let count = format!("Lines here: {}. Pages: {pages}. {NOT_YOURS}", part.matches.len());
        let mut lines = vec![self.style.tagged("matches", &[], &list), count];
        if !part.next_cursor.is_empty() {
            lines.push(self.style.cut("more lines may match", &part.next_cursor));
        }
        Ok(lines.join("\n"))
    }
}

//! Prints for every command. Agents write the stored text, so its control characters are escaped on
//! the way to a terminal. Results go to stdout, and notes to stderr.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, SystemTime};

use indicatif::{ProgressBar, ProgressFinish};
use serde::Serialize;

use crate::{Error, Result};

/// Returns whether anyone still reads the output.
fn write(mut stdout: impl Write, text: &str) -> Result<bool> {
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true).map_err(Error::io("write the output")),
    }
}

/// Prints text that has been made safe. Its colours are dropped unless stdout is a terminal. The
/// command goes on if nobody reads it: it may have changes left to make, or a failure to report.
pub fn print(text: &str) -> Result<()> {
    write(anstream::stdout().lock(), text).map(drop)
}

/// Prints part of a list, and ends the command if nobody reads the list any more.
pub fn listed(text: &str) -> Result<()> {
    if write(anstream::stdout().lock(), text)? { Ok(()) } else { Err(Error::Exit(0)) }
}

pub fn line(text: &str) -> Result<()> {
    print(&format!("{text}\n"))
}

pub fn json(value: &impl Serialize) -> Result<()> {
    line(&to_json(value))
}

/// Prints a sentence that only people need, so JSON output leaves it out.
pub fn sentence(json: bool, text: &str) -> Result<()> {
    if json { Ok(()) } else { line(&inline(text)) }
}

/// Prints text byte for byte.
pub fn exact(text: &str) -> Result<()> {
    write(io::stdout().lock(), text).map(drop)
}

/// Prints a line that has been made safe on stderr, where it stays out of a script's way.
pub fn note(text: &str) {
    // There is nowhere left to report this failing.
    let _ = anstream::stderr().write_all(format!("{text}\n").as_bytes());
}

/// Prints a note that only people need, so JSON output leaves it out.
pub fn remark(json: bool, text: &str) {
    if !json {
        note(&inline(text));
    }
}

/// A note that is still a line of JSON with `json`, so that all of stderr can be parsed.
pub fn warn(json: bool, text: &str) {
    note(&if json {
        to_json(&serde_json::json!({ "warning": text }))
    } else {
        format!("warning: {}", inline(text))
    });
}

/// Prints a command's one result, as JSON or else as a sentence.
pub fn result(json: bool, value: &impl Serialize, sentence: &str) -> Result<()> {
    line(&if json { to_json(value) } else { inline(sentence).into_owned() })
}

/// Does as [`result`], with several lines for people.
pub fn result_in_lines(json: bool, value: &impl Serialize, lines: &[String]) -> Result<()> {
    if json { self::json(value) } else { lines.iter().try_for_each(|it| line(&inline(it))) }
}

/// Whether a character can move the cursor, start an escape sequence or reorder a line.
fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, escaped: impl Fn(char) -> String) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut out = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unsafe(character) { out.push_str(&escaped(character)) } else { out.push(character) }
    }
    out.into()
}

fn escape_except<'a>(text: &'a str, kept: &str) -> Cow<'a, str> {
    escape(text, |it| if kept.contains(it) { it.into() } else { it.escape_default().to_string() })
}

/// JSON escapes only the first 32 control characters by itself.
pub fn to_json(value: &impl Serialize) -> String {
    let json = serde_json::to_string(value).unwrap_or_default();
    escape(&json, |character| format!("\\u{:04x}", u32::from(character))).into_owned()
}

/// Text for one line of a terminal.
pub fn inline(text: &str) -> Cow<'_, str> {
    escape_except(text, "")
}

/// Makes one line of a page safe to print, and keeps its tabs.
pub fn page_line(text: &str) -> Cow<'_, str> {
    escape_except(text, "\t")
}

pub fn local_time(time: SystemTime) -> String {
    let zoned = jiff::ZonedDateTime::try_from(time);
    zoned.map_or_else(|_| "?".into(), |zoned| zoned.strftime("%Y-%m-%d %H:%M:%S").to_string())
}

/// Shows a duration to a tenth of a second under a minute, and to the second above.
pub fn span(span: Duration) -> String {
    if span < Duration::from_secs(60) {
        format!("{}s", (span.as_secs_f64() * 10.0).round() / 10.0)
    } else {
        humantime::format_duration(Duration::from_secs(span.as_secs())).to_string()
    }
}

/// Shows the value, or a dash if there is none.
pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

/// Prints named values, one a line.
pub fn fields(fields: &[(&str, String)]) -> Result<()> {
    let width = fields.iter().map(|(name, _)| name.len()).max().unwrap_or_default();
    fields.iter().try_for_each(|(name, value)| line(&format!("{name:width$}  {}", inline(value))))
}

/// Puts a count before its noun, as in `1 path` and `2 paths`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A bar for long work. It shows only on a terminal, and goes when it is dropped.
pub fn progress(json: bool, steps: usize) -> ProgressBar {
    let bar = if json { ProgressBar::hidden() } else { ProgressBar::new(steps as u64) };
    bar.with_finish(ProgressFinish::AndClear)
}

/// Prints stored text: byte for byte into a pipe or a file, and made safe on a terminal.
pub fn page(text: &str) -> Result<()> {
    if !io::stdout().is_terminal() {
        return exact(text);
    }
    print(&text.lines().map(|line| format!("{}\n", page_line(line))).collect::<String>())
}

/// Text of several lines, which keeps its tabs and line feeds.
pub fn lines(text: &str) -> Cow<'_, str> {
    escape_except(text, "\t\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\u{1b}[2J\t\u{202e}\u{9b}\né";

    #[test]
    fn stored_text_cannot_drive_a_terminal() {
        assert_eq!(inline(HOSTILE), r"a\u{1b}[2J\t\u{202e}\u{9b}\né");
        assert_eq!(page_line(HOSTILE), "a\\u{1b}[2J\t\\u{202e}\\u{9b}\\né");
        assert_eq!(lines(HOSTILE), "a\\u{1b}[2J\t\\u{202e}\\u{9b}\né");
    }

    #[test]
    fn json_is_safe_to_print_and_still_exact() {
        let json = to_json(&HOSTILE);
        assert!(!json.contains(is_unsafe), "{json}");
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), HOSTILE);
    }

    #[test]
    fn a_span_is_rounded_to_suit_its_length() {
        let shown = [0, 1250, 30_000, 90_900].map(|ms| span(Duration::from_millis(ms)));
        assert_eq!(shown, ["0s", "1.3s", "30s", "1m 30s"]);
    }
}

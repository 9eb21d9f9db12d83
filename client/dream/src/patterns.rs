//! The file of `dream --check`: what must survive a proposal, and what must go.
//!
//! People paste these patterns, so each is read for what it looks like. One that could check
//! nothing is refused, or fails, and never passes in silence.

use std::fmt;

use memhold_client::{Refusal, Result};
use memhold_model::markdown::cut;
use regex::{Regex, RegexBuilder};

use crate::draft::Draft;
use crate::gate::{Checked, OUTPUT_BYTES};
use crate::memory::Memory;

const QUOTE_PAIRS: [(char, char); 5] =
    [('"', '"'), ('\'', '\''), ('`', '`'), ('“', '”'), ('‘', '’')];
/// People write these flags after a regular expression. Each is on anyway.
const ENDINGS: [&str; 8] = ["/", "/i", "/g", "/m", "/gi", "/ig", "/gm", "/gim"];

struct Pattern {
    /// This is the pattern as the file has it, without its slashes or quotes.
    text: String,
    regex: Regex,
}

/// Any white space matches any other, and a curly quote a straight one.
fn literal(text: &str) -> String {
    let character = |c: char| match c {
        '\'' | '‘' | '’' => "['‘’]".into(),
        '"' | '“' | '”' => "[\"“”]".into(),
        c => regex::escape(&c.to_string()),
    };
    let words = text.split_whitespace().map(|word| word.chars().map(character).collect::<String>());
    words.collect::<Vec<_>>().join(r"\s+")
}

impl Pattern {
    fn parse(written: &str) -> Result<Self, String> {
        let unquoted =
            |(open, close): &(char, char)| written.strip_prefix(*open)?.strip_suffix(*close);
        let written = QUOTE_PAIRS.iter().find_map(unquoted).unwrap_or(written);
        let expression =
            ENDINGS.iter().find_map(|end| written.strip_prefix('/')?.strip_suffix(end));
        let regex = RegexBuilder::new(&expression.map_or_else(|| literal(written), str::to_owned))
            .case_insensitive(true)
            .multi_line(true)
            .crlf(true)
            .build()
            .map_err(|error| error.to_string().lines().last().unwrap_or_default().to_owned())?;
        if regex.is_match("") {
            return Err("the pattern matches even an empty page".into());
        }
        Ok(Self { text: expression.unwrap_or(written).to_owned(), regex })
    }

    fn is_in<'a>(&self, mut texts: impl Iterator<Item = &'a str>) -> bool {
        texts.any(|text| self.regex.is_match(text))
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[derive(Default)]
pub struct Patterns {
    keep: Vec<Pattern>,
    drop: Vec<Pattern>,
}

impl Patterns {
    /// Reads lines of `keep: PATTERN` and `drop: PATTERN`, which may be the items of a list. A
    /// pattern is text, or a regular expression between slashes, and case does not count.
    pub fn parse(text: &str, file: &str) -> Result<Self> {
        let mut patterns = Self::default();
        let text = text.replace("\r\n", "\n").replace(['\u{feff}', '\u{200b}'], "");
        for (number, line) in (1..).zip(text.split(['\n', '\r']).map(str::trim)) {
            let flawed = |flaw: String| {
                Refusal::invalid(format!("{file}, line {number}: {flaw}")).with_hint(
                    "write `keep: TEXT` or `drop: TEXT`, or /a regular expression/ for TEXT",
                )
            };
            let (word, pattern) = line.split_once(':').unwrap_or_default();
            let list = match word.trim_start_matches(['-', '*']).trim().to_lowercase().as_str() {
                _ if line.is_empty() || line.starts_with('#') || line.starts_with("```") => {
                    continue;
                }
                "keep" => &mut patterns.keep,
                "drop" => &mut patterns.drop,
                _ => return Err(flawed("it is no pattern to keep or to drop".into())),
            };
            list.push(Pattern::parse(pattern.trim()).map_err(flawed)?);
        }
        if patterns.keep.is_empty() && patterns.drop.is_empty() {
            return Err(Refusal::invalid(format!("{file} holds no pattern")));
        }
        Ok(patterns)
    }

    /// A proposal answers only for the pages that it touches.
    pub(crate) fn check(&self, memory: &Memory, draft: &Draft) -> Checked {
        let after = draft.applied(memory);
        let before = || memory.pages.values().map(|page| &*page.text);
        let mut flaws = Vec::new();
        for keep in &self.keep {
            let touched = draft.changes.keys().filter_map(|path| memory.get(path));
            let live = after.iter().filter(|(path, _)| !memory.is_archived(path));
            if keep.is_in(live.map(|(_, text)| *text)) {
                continue;
            }
            if keep.is_in(touched.map(|page| &*page.text)) {
                flaws.push(format!("must survive, and is lost: {keep}"));
            } else if !keep.is_in(before()) {
                flaws
                    .push(format!("must survive, and is in no page, so it checks nothing: {keep}"));
            }
        }
        let written =
            draft.changes.iter().filter_map(|(path, change)| Some((path, change.content()?)));
        for (path, text) in
            written.chain(draft.promotions.iter().map(|(path, line)| (path, &**line)))
        {
            let found = self.drop.iter().filter(|drop| drop.regex.is_match(text));
            flaws.extend(found.map(|drop| format!("must go, and is in {path}: {drop}")));
        }
        let passed = flaws.is_empty();
        // What must go may be gone already, so this is no failure. But it may also be misspelt.
        let absent = self.drop.iter().filter(|drop| passed && !drop.is_in(before()));
        flaws.extend(absent.map(|drop| format!("must go, and was in no page: {drop}")));
        Checked {
            name: "patterns".into(),
            passed,
            output: cut(&flaws.join("\n"), OUTPUT_BYTES).to_owned(),
        }
    }
}

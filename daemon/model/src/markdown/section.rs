//! The heading that an append names, and which of a page's headings that is.
//!
//! Agents name a heading by its words, and people decorate it. So `Notes` finds `📝 **Notes:**`.
//! Marks that change what a heading says, as in `C#` or `Vec<u8>`, are no decoration.
//!
//! The server parses a request's heading into a [`Section`], and `append.rs` ranks the page's
//! headings by their likeness to it.

use std::borrow::Cow;
use std::fmt;

use pulldown_cmark::{Event, Options, Tag, TagEnd};

use super::{Markdown, one_line};
use crate::{Refusal, fold, limits};

/// People style headings with these HTML tags. Any other `<name>` is likelier a type or a
/// placeholder.
const STYLE_TAGS: [&str; 21] = [
    "a", "b", "big", "br", "center", "code", "del", "div", "em", "font", "i", "img", "ins", "kbd",
    "mark", "small", "span", "strong", "sub", "sup", "u",
];
/// These emoji tell headings apart, as in `✅ Tests` and `❌ Tests`.
const STATUS_MARKS: [char; 22] = [
    '✅', '✔', '✓', '☑', '☐', '⬜', '❌', '❎', '✖', '✗', '✘', '⛔', '🚫', '⚠', '❓', '⏳', '🚧',
    '🔴', '🟡', '🟢', '👍', '👎',
];
/// A longer heading cannot be one that a caller names, so it is not worth parsing.
const DECORATED_BYTES: usize = 4 * limits::HEADING_BYTES;

/// A heading to append under: `Risks`, or `### Risks` to name its level.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Section {
    pub(super) level: Option<usize>,
    pub(super) title: String,
    /// The title without its decoration.
    words: String,
    /// These two are worked out once, because a page can have very many headings to compare.
    folded: String,
    emoji: String,
}

/// How like a section's title a heading is. The closest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Likeness {
    Exact,
    OtherCase,
    OtherDecoration,
    OtherEmoji,
    /// Only one of the two has a number in front, as in `2. Risks`.
    Numbered,
    StruckOut,
}

impl Section {
    pub fn parse(text: &str) -> Result<Self, Refusal> {
        limits::check("the heading", text.len(), limits::HEADING_BYTES, "bytes")?;
        let (level, title) = split_marks(text);
        if title.is_empty() || title.contains(char::is_control) {
            return Err(Refusal::invalid("a heading is one line of text"));
        }
        Ok(Self {
            level,
            title: title.to_owned(),
            words: words(title),
            folded: fold(title),
            emoji: emoji(title),
        })
    }

    pub fn title(&self) -> &str {
        &self.title
    }

    /// Returns `None` if a heading with this title is another section.
    pub(super) fn likeness(&self, title: &str) -> Option<Likeness> {
        if title == self.title {
            return Some(Likeness::Exact);
        }
        if fold(title) == self.folded {
            return Some(Likeness::OtherCase);
        }
        if self.words.is_empty() || title.len() > DECORATED_BYTES {
            return None;
        }
        let (words, own, other) = (words(title), &*self.emoji, &*emoji(title));
        let is_numbered = |one: &str, other: &str| without_number(one) == Some(other);
        let has_status = || own.contains(STATUS_MARKS) || other.contains(STATUS_MARKS);
        let likeness = match words == self.words {
            true if own == other => Likeness::OtherDecoration,
            true => Likeness::OtherEmoji,
            false if is_numbered(&words, &self.words) => Likeness::Numbered,
            false if is_numbered(&self.words, &words) => Likeness::Numbered,
            false => return None,
        };
        if own != other && !own.is_empty() && !other.is_empty() && has_status() {
            return None;
        }
        let is_struck_out = title.contains("~~") && !self.title.contains("~~");
        Some(if is_struck_out { Likeness::StruckOut } else { likeness })
    }
}

/// A section is written as `parse` reads it, because a proposal stores it as text.
impl fmt::Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.level {
            Some(level) => write!(f, "{} {}", "#".repeat(level), self.title),
            None => f.write_str(&self.title),
        }
    }
}

/// Splits `## Title ##` into its level and its title.
pub(super) fn split_marks(line: &str) -> (Option<usize>, &str) {
    let line = line.trim();
    let rest = line.trim_start_matches('#');
    let marks = line.len() - rest.len();
    let marked = (1..=6).contains(&marks) && (rest.is_empty() || rest.starts_with([' ', '\t']));
    let title = if marked { rest } else { line };
    // Closing marks need a space before them, so `C#` keeps its own.
    let open = title.trim_end_matches('#');
    let title = if open.ends_with([' ', '\t']) { open } else { title };
    (marked.then_some(marks), title.trim())
}

/// Returns the title as a person would read it aloud, without markup or decoration.
fn words(title: &str) -> String {
    let title = one_line(without_anchor(title), usize::MAX);
    let text = fold(&without_markup(&title)).replace(['‘', '’'], "'").replace(['“', '”'], "\"");
    let text = one_line(&text.replace(['–', '—'], "-"), usize::MAX);
    let mut words = text.as_str();
    loop {
        let trimmed = without_decoration(words);
        if trimmed.len() == words.len() {
            return words.to_owned();
        }
        words = trimmed;
    }
}

/// Removes a last `{#id}` or `{.class}`, or a block's `^id`. Braces as in `/users/{id}` stay.
fn without_anchor(title: &str) -> &str {
    if let Some((rest, inside)) = title.strip_suffix('}').and_then(|open| open.rsplit_once('{'))
        && inside.trim_start().starts_with(['#', '.', ':'])
    {
        return rest;
    }
    let is_id = |id: &str| id.len() > 3 && id.chars().all(|c| c.is_alphanumeric() || c == '-');
    title.rsplit_once(" ^").filter(|(_, id)| is_id(id)).map_or(title, |(rest, _)| rest)
}

/// Removes emphasis, links' targets, images and styling HTML.
fn without_markup(title: &str) -> Cow<'_, str> {
    if !title.contains(['*', '_', '~', '`', '[', '<', '&', '\\']) {
        return title.into();
    }
    let (source, options) =
        (format!("# {title}"), Options::ENABLE_STRIKETHROUGH | Options::ENABLE_WIKILINKS);
    let (mut text, mut is_image) = (String::new(), false);
    for (event, _) in Markdown::new(&source).events(options) {
        match event {
            Event::Start(Tag::Image { .. }) => is_image = true,
            Event::End(TagEnd::Image) => is_image = false,
            Event::Text(piece) | Event::Code(piece) if !is_image => text.push_str(&piece),
            Event::InlineHtml(tag) if !is_styling(&tag) => text.push_str(&tag),
            _ => {}
        }
    }
    text.into()
}

fn is_styling(tag: &str) -> bool {
    let name = tag.trim_start_matches(['<', '/']).split([' ', '/', '>']).next().unwrap_or_default();
    tag.starts_with("<!--") || STYLE_TAGS.iter().any(|known| known.eq_ignore_ascii_case(name))
}

/// Whether it is an emoji, an arrow, a shape or a bullet, or an invisible character that joins
/// those.
fn is_pictograph(c: char) -> bool {
    matches!(
        c,
        '§' | '·' | '•' | '‼' | 'ℹ' | '\u{200b}'..='\u{200d}' | '\u{20e3}' | '\u{fe0e}' | '\u{fe0f}'
            | '\u{2190}'..='\u{21ff}' | '\u{2300}'..='\u{23ff}' | '\u{2500}'..='\u{27bf}'
            | '\u{2b00}'..='\u{2bff}' | '\u{1f000}'..='\u{1faff}' | '\u{e0020}'..='\u{e007f}'
    )
}

/// Returns the title's emoji, without the selectors that say how to draw them, which people cannot
/// see.
fn emoji(title: &str) -> String {
    title.chars().filter(|c| is_pictograph(*c) && !matches!(c, '\u{fe0e}' | '\u{fe0f}')).collect()
}

/// Whether the word is an emoji that is written by name, such as `:memo:`.
fn is_shortcode(word: &str) -> bool {
    let name = word.strip_prefix(':').and_then(|rest| rest.strip_suffix(':')).unwrap_or_default();
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_+-".contains(c))
}

/// Takes one layer of decoration off the title's ends.
fn without_decoration(title: &str) -> &str {
    let is_decoration = |word: &str| is_shortcode(word) || word.chars().all(|c| "-|".contains(c));
    if let Some((first, rest)) = title.split_once(' ')
        && is_decoration(first)
    {
        return rest;
    }
    if let Some((rest, last)) = title.rsplit_once(' ')
        && is_decoration(last)
    {
        return rest;
    }
    if let Some(highlighted) = title.strip_prefix("==").and_then(|rest| rest.strip_suffix("==")) {
        return highlighted;
    }
    let trimmed = title.trim_matches(|c| c == ' ' || is_pictograph(c));
    if trimmed.len() < title.len() {
        return trimmed;
    }
    title.trim_end_matches([':', '：', '.', '。', '!', '！'])
}

/// Returns the words after `2.`, `2)`, `2.1` or a keycap. A bare number, as in `2026 plans`, is a
/// word.
fn without_number(words: &str) -> Option<&str> {
    let (number, rest) = words.split_once(' ')?;
    let digits = number.trim_end_matches(|c| c == '.' || c == ')' || is_pictograph(c));
    let is_part = |part: &str| (1..=2).contains(&part.len()) && part.parse::<u8>().is_ok();
    let is_marked = digits.len() < number.len() || digits.contains('.');
    (is_marked && digits.split('.').all(is_part)).then(|| without_decoration(rest))
}

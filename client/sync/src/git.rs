//! Recognising a file in the middle of a git conflict. Its text is two versions at once, so import
//! and the mirror hold it back.

use std::process::{Command, Stdio};

use pulldown_cmark::{Event, Parser, Tag};

use crate::folder::Folder;

pub const IN_CONFLICT: &str = "it has git's conflict markers; resolve the conflict";

/// Git's markers are this long, unless an attribute or a nested merge makes them longer.
const MARKER_LEN: usize = 7;

fn marker_len(line: &str, sign: char) -> Option<usize> {
    let label = line.trim_start_matches(sign);
    let len = line.len() - label.len();
    (len >= MARKER_LEN && label.chars().next().is_none_or(char::is_whitespace)).then_some(len)
}

/// Finds each conflict's first and last markers. The lines between them depend on the style, and
/// `=======` alone is a heading's underline.
fn conflicts(text: &str) -> Vec<[usize; 2]> {
    let mut found = Vec::new();
    let mut opened = None;
    let mut at = 0;
    for line in text.split_inclusive('\n') {
        match opened {
            Some((start, len)) if marker_len(line, '>') == Some(len) => {
                found.push([start, at]);
                opened = None;
            }
            _ => opened = marker_len(line, '<').map(|len| (at, len)).or(opened),
        }
        at += line.len();
    }
    found
}

/// How many conflicts the text has that are not inside one code block.
fn count(text: &str) -> usize {
    let text = text.trim_start_matches('\u{feff}');
    let mut found = conflicts(text);
    if !found.is_empty() {
        for (event, span) in Parser::new(text).into_offset_iter() {
            if matches!(event, Event::Start(Tag::CodeBlock(_))) {
                found.retain(|markers| !markers.iter().all(|at| span.contains(at)));
            }
        }
    }
    found.len()
}

/// `false` if there is no git, or no repository.
fn is_unmerged(folder: &Folder, file: &str) -> bool {
    let mut git = Command::new("git");
    // A repository's own settings could otherwise name a program to run.
    git.args([
        "-c",
        "core.fsmonitor=",
        "--literal-pathspecs",
        "ls-files",
        "--unmerged",
        "--",
        file,
    ]);
    let listed = git.current_dir(&folder.path).stdin(Stdio::null()).output();
    listed.is_ok_and(|listed| !listed.stdout.is_empty())
}

/// How many lines could be markers of any length, or be left of a conflict that is half resolved.
fn doubtful_lines(text: &str) -> usize {
    let lines = text.trim_start_matches('\u{feff}').lines();
    lines.filter(|line| line.starts_with("<<<") || line.starts_with(">>>>")).count()
}

/// Whether `text` has a conflict that the page's `stored` text does not. Markers that are short,
/// alone or in a code block may be meant as text, so there git has the last word.
pub fn is_in_conflict(folder: &Folder, file: &str, text: &str, stored: &str) -> bool {
    let doubtful = doubtful_lines(text);
    doubtful > 0
        && (count(text) > count(stored)
            || (doubtful > doubtful_lines(stored) && is_unmerged(folder, file)))
}

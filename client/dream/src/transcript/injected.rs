//! Parting a person's words from what a harness has put into the same turn.
//!
//! A harness sends reminders, hooks' output, summaries and other agents' reports in the user's role,
//! so the role does not show that a person spoke. This file lists how such text is marked.

use std::collections::HashSet;
use std::sync::LazyLock;

use memhold_client::TurnKind::{self, System, User};
use regex::Regex;

/// The tags around a harness's text. A person's words may stand before or after such an element.
const TAGS: &str = "system[-_]reminder|[a-z-]+-hook|hook[-_][a-z]+|ide_[a-z_]+|local-command-[a-z]+|\
    bash-std(?:out|err)|task-notification|subagent_notification|(?:teammate|agent|cross-session)-message|\
    tools-used-before-summary|new-diagnostics|mcp-[a-z]+-update|stored_memory|state_snapshot|\
    environment_(?:context|details)|(?:session|loaded|goal|codex_internal)_context|user_instructions|\
    user_shell_command|user_action|turn_aborted|recommended_plugins|memhold-[a-z]+";

/// How a text starts when all of it is a harness's, or another agent's.
const OPENINGS: &[&str] = &[
    // Claude Code writes these.
    "<task-notification",
    "<teammate-message",
    "<agent-message",
    "<cross-session-message",
    "<fork-boilerplate",
    "<channel source=",
    "<tick>",
    "[Request interrupted by user",
    "[SYSTEM NOTIFICATION",
    "Another Claude session sent a message",
    "Base directory for this skill:",
    "Caveat: The messages below were generated",
    "This session is being continued from a previous conversation",
    // Codex writes these.
    "<skill>",
    "<permissions instructions>",
    "# AGENTS.md instructions",
    "Another language model started to solve this problem",
    "Warning: apply_patch was requested",
    "Warning: The maximum number of unified exec processes",
    // Summaries and handovers in other harnesses.
    "Here are the answers the other agent provided",
    "Here is a summary of the conversation to date",
    "Summary of previous conversation",
    "You are in the middle of a conversation that has been summarized",
    "You are picking up work from a previous AI agent",
];

/// An editor puts its context first, and the person's words under one of these headings.
const EDITOR_OPENINGS: [&str; 2] =
    ["# Context from my IDE setup:", "# Files mentioned by the user:"];
const REQUEST_HEADINGS: [&str; 2] = ["\n## My request for Codex:", "\n## My request:"];

pub type Part = (TurnKind, String);

/// Whether the text is a hook's output, which starts as in `PreToolUse:Bash hook error: `.
fn is_from_hook(text: &str) -> bool {
    static OPENING: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let outcomes =
            "feedback|(?:blocking )?error|success|additional context|stopped continuation";
        Regex::new(&format!(r"^\s*[A-Z][A-Za-z]+(?::\S+)? hook (?:{outcomes})(?::| from )")).ok()
    });
    OPENING.as_ref().is_some_and(|opening| opening.is_match(text))
}

fn inside<'a>(text: &'a str, tag: &str) -> Option<&'a str> {
    Some(text.split_once(&format!("<{tag}>"))?.1.rsplit_once(&format!("</{tag}>"))?.0.trim())
}

/// A slash command, a shell command or a note, as the person typed it before it was put in tags.
fn typed_command(text: &str) -> Option<String> {
    if text.starts_with("<command-") {
        let name = inside(text, "command-name");
        let arguments = inside(text, "command-args");
        return Some(name.into_iter().chain(arguments).collect::<Vec<_>>().join(" ").trim().into());
    }
    let tag = ["bash-input", "user-memory-input"]
        .into_iter()
        .find(|tag| text.starts_with(&format!("<{tag}>")))?;
    inside(text, tag).map(str::to_owned)
}

/// Finds where the element that starts `text` ends. What it holds may itself hold the tag, in pairs
/// or only closing, and none of that may pass for a person's words.
fn element_end(text: &str, tag: &str) -> Option<usize> {
    let mut depth = 0;
    let mut end = None;
    for (at, _) in text.match_indices(tag) {
        let before = &text[..at];
        let after = &text[at + tag.len()..];
        if before.ends_with("</") && after.starts_with('>') {
            (depth, end) = (depth - 1, Some(at + tag.len() + 1));
        } else if before.ends_with('<') && after.starts_with(['>', ' ']) {
            if end.is_some() && depth <= 0 {
                break;
            }
            depth += 1;
        }
    }
    end
}

/// The text between a harness's elements, and the elements, in order.
fn elements(text: &str) -> Vec<(TurnKind, &str)> {
    static OPENING_TAG: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(&format!("<({TAGS})(?: [^<>]*)?>")).ok());
    let mut parts = Vec::new();
    let mut taken = 0;
    let mut unclosed = HashSet::new();
    for found in OPENING_TAG.iter().flat_map(|tags| tags.captures_iter(text)) {
        let start = found.get_match().start();
        let tag = found.extract::<1>().1[0];
        if start < taken || text[..start].ends_with('`') {
            continue;
        }
        let end = if unclosed.contains(tag) { None } else { element_end(&text[start..], tag) };
        let before = text[taken..start].trim_end_matches([' ', '\t']);
        let end = match end {
            Some(len) => start + len,
            None if before.is_empty() || before.ends_with('\n') => text.len(),
            // A tag that is never closed, in the middle of a sentence, is only being talked about.
            None => {
                unclosed.insert(tag);
                continue;
            }
        };
        parts.extend([(User, &text[taken..start]), (System, &text[start..end])]);
        taken = end;
    }
    parts.push((User, &text[taken..]));
    parts
}

/// A text in the user's role, as the person's parts and the harness's. One that is all of a kind
/// stays as it is, byte for byte, so that its source's digest does too.
pub fn split(text: &str) -> Vec<Part> {
    let is_whole = |text: &str| {
        is_from_hook(text) || OPENINGS.iter().any(|it| text.trim_start().starts_with(it))
    };
    let mut parts = Vec::new();
    let mut rest = text;
    if is_whole(text) {
        return vec![(System, text.into())];
    }
    if EDITOR_OPENINGS.iter().any(|opening| text.trim_start().starts_with(opening)) {
        let request = REQUEST_HEADINGS.iter().find_map(|it| Some(text.rfind(it)? + it.len()));
        let (context, request) = text.split_at(request.unwrap_or(text.len()));
        parts.push((System, context.to_owned()));
        rest = request;
    }
    let mut is_harness_to_the_end = false;
    for (kind, part) in elements(rest).into_iter().filter(|(_, part)| !part.trim().is_empty()) {
        is_harness_to_the_end |= kind == User && is_whole(part);
        parts.push(match typed_command(part.trim()) {
            _ if kind == System || is_harness_to_the_end => (System, part.trim().into()),
            Some(command) => (User, command),
            None if part.len() == text.len() => (User, text.into()),
            None => (User, part.trim().into()),
        });
    }
    if parts.iter().all(|(kind, _)| *kind == System) { vec![(System, text.into())] } else { parts }
}

/// A tool's result, and what a harness has added after it or put in its place.
pub fn split_result(text: &str) -> (&str, &str) {
    if is_from_hook(text) {
        return ("", text);
    }
    let mut result = text;
    let mut reminders = "";
    while result.trim_end().ends_with("</system-reminder>")
        && let Some(at) = result.rfind("<system-reminder>")
    {
        (result, reminders) = (text[..at].trim_end(), &text[at..]);
    }
    (result, reminders)
}

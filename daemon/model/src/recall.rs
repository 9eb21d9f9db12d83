//! Telling what a session read back from memory from what it learnt. Only the latter is evidence,
//! or a wrong note would confirm itself.

use std::collections::HashSet;

use crate::turn::{Turn, TurnKind};

/// In the name or the arguments of a call that reaches memory.
const CALL_MARKS: [&str; 4] = ["memhold", "memory.md", "/memories", "/memory/"];
/// In text that was put into a session's context from memory.
const TEXT_MARKS: [&str; 4] =
    ["<memhold", "## Promoted\n- ", "## Your pages\n- ", "## Other folders\n- "];

/// Follows one source's turns, in order.
#[derive(Default)]
pub struct Recall {
    /// Further folded paths whose mention makes a call one to memory, as through a synced directory.
    paths: Vec<String>,
    calls: HashSet<String>,
    was_last: bool,
}

impl Recall {
    pub fn of_pages(paths: Vec<String>) -> Self {
        Self { paths, ..Self::default() }
    }

    /// Whether the next turn went to memory or came from it.
    pub fn is_memory(&mut self, turn: &Turn) -> bool {
        let names_memory = |tool: &str| {
            let name = tool.rsplit("__").next().unwrap_or(tool);
            name == "memory"
                || name.starts_with("memory_")
                || tool.to_lowercase().contains("memhold")
        };
        let is_memory = (turn.continues && self.was_last)
            || match turn.kind {
                TurnKind::Call => {
                    let arguments = turn.text.to_lowercase();
                    let marks = CALL_MARKS.into_iter().chain(self.paths.iter().map(String::as_str));
                    names_memory(&turn.tool)
                        || marks.into_iter().any(|mark| arguments.contains(mark))
                }
                TurnKind::Result if names_memory(&turn.tool) || self.calls.contains(&turn.call) => {
                    true
                }
                _ => TEXT_MARKS.iter().any(|mark| turn.text.contains(mark)),
            };
        // Some harnesses use a call's id again.
        if turn.kind == TurnKind::Call && is_memory {
            self.calls.insert(turn.call.clone());
        } else if turn.kind == TurnKind::Call {
            self.calls.remove(&turn.call);
        }
        self.was_last = is_memory;
        is_memory
    }
}

//! Tells what a session learnt from what it may have read back from memory. Only the first is
//! evidence, or a wrong note would confirm itself.
//!
//! Memory reaches a session through a call to it, and also at second hand: in a hook's output, a
//! summary, a subagent's prompt or another agent's report. A transcript does not show where those
//! got their words, so none of them counts as evidence.
//!
//! The engine calls this when it checks a quote, and the dreamer when it reads a transcript, so the
//! two agree on what may be quoted.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use crate::turn::{Turn, TurnKind};
use crate::work;

/// A call with one of these in its arguments reaches memory, another agent, or another agent's
/// transcript.
const CALL_MARKS: [&str; 9] = [
    "memhold",
    "memory.md",
    "/memories",
    "/memory/",
    "/subagents/agent-",
    "claude -p ",
    "codex exec ",
    "gemini -p ",
    "opencode run ",
];
/// Text with one of these was put into a session's context from memory, or from a summary.
const TEXT_MARKS: [&str; 8] = [
    "<memhold",
    "&lt;memhold",
    "## Promoted\n- ",
    "## The team\n- ",
    "## This project\nPut ",
    "## Your pages\n- ",
    "## Other folders\n- ",
    "</tools-used-before-summary>",
];
/// These tools pass words between agents. Their names are in lower case.
const AGENT_TOOLS: [&str; 8] = [
    "agent",
    "task",
    "agentoutputtool",
    "sendmessage",
    "send_input",
    "followup_task",
    "skill",
    "workflow",
];

/// Returns a tool's own name, in lower case and without its server's.
fn short_name(tool: &str) -> String {
    let name = tool.rsplit("__").next().unwrap_or(tool);
    name.rsplit('.').next().unwrap_or(name).to_lowercase()
}

fn is_memory_tool(tool: &str) -> bool {
    let name = short_name(tool);
    name == "memory" || name.starts_with("memory_") || tool.to_lowercase().contains("memhold")
}

fn is_agent_tool(tool: &str) -> bool {
    let name = short_name(tool);
    let parts = ["subagent", "delegate", "handoff", "transfer_to_", "coworker"];
    AGENT_TOOLS.contains(&&*name)
        || ["_agent", "_agents"].iter().any(|end| name.ends_with(end))
        || parts.iter().any(|part| name.contains(part))
}

fn is_written_by_model(result: &Turn) -> bool {
    match &*short_name(&result.tool) {
        // These two wait for a shell command as well as for an agent.
        "taskoutput" => !result.text.contains("<task_type>local_bash"),
        "wait" => result.text.starts_with("{\"status\""),
        // This one repeats the agent's own plan.
        "exitplanmode" => true,
        _ => is_agent_tool(&result.tool),
    }
}

/// Classifies one source's turns. It must see them in order, since a result is judged by its call.
#[derive(Default)]
pub struct Recall {
    /// A call that mentions one of these folded paths reaches memory too, as through a synced
    /// directory.
    paths: Vec<String>,
    /// The ids are kept as hashes, because a source can have millions of them.
    memory_calls: HashSet<u64>,
    hasher: RandomState,
    last_was_memory: bool,
}

impl Recall {
    pub fn of_pages(paths: Vec<String>) -> Self {
        Self { paths, ..Self::default() }
    }

    fn reaches_memory(&self, call: &Turn) -> bool {
        work::count_copy(call.text.len() * self.paths.len());
        let arguments = call.text.to_lowercase();
        let mut marks = CALL_MARKS.into_iter().chain(self.paths.iter().map(String::as_str));
        // Claude Code leaves a background agent's report in a file whose name starts with `a`.
        let reads_report = arguments.contains("/tasks/a") && arguments.contains(".output");
        is_memory_tool(&call.tool) || reads_report || marks.any(|mark| arguments.contains(mark))
    }

    /// Whether the next turn went to memory, or may have come from it.
    pub fn is_memory(&mut self, turn: &Turn) -> bool {
        let call = self.hasher.hash_one(&turn.call);
        let is_marked = || TEXT_MARKS.iter().any(|mark| turn.text.contains(mark));
        let is_memory = (turn.continues && self.last_was_memory)
            || match turn.kind {
                TurnKind::System => true,
                TurnKind::Call => self.reaches_memory(turn) || is_agent_tool(&turn.tool),
                TurnKind::Result => {
                    is_memory_tool(&turn.tool)
                        || self.memory_calls.contains(&call)
                        || is_written_by_model(turn)
                        || is_marked()
                }
                _ => is_marked(),
            };
        // Some harnesses use a call's id again.
        if turn.kind == TurnKind::Call && is_memory {
            self.memory_calls.insert(call);
        } else if turn.kind == TurnKind::Call {
            self.memory_calls.remove(&call);
        }
        self.last_was_memory = is_memory;
        is_memory
    }
}

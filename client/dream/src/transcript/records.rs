//! What each format's records say. A record is known by its own shape, so one reader serves all.

use std::collections::VecDeque;

use memhold_client::{Result, Sha256, TurnKind};
use serde_json::Value;

use super::turns::Turns;

/// The fields in which an object holds its records.
pub const LISTS: [&str; 4] = ["steps", "messages", "history", SUBAGENTS];
pub const SUBAGENTS: &str = "subagent_trajectories";
const CLAUDE_CODE_BOOKKEEPING: [&str; 9] = [
    "file-history-snapshot",
    "queue-operation",
    "progress",
    "attachment",
    "custom-title",
    "last-prompt",
    "tag",
    "agent-name",
    "permission-mode",
];
/// How a harness's own words start, when it puts them in a user's turn.
const INJECTED: [&str; 7] = [
    "<system-reminder>",
    "<environment_context>",
    "<user_instructions>",
    "<local-command-",
    "<task-notification>",
    "<bash-stdout>",
    "# AGENTS.md instructions",
];

pub struct Records<'a> {
    pub turns: Turns<'a>,
    /// These three are those of the first record that tells.
    pub format: Option<&'static str>,
    pub name: String,
    pub session: String,
    /// Codex logs most messages twice: recent ones' hashes, and whether each came as an event.
    unmatched: VecDeque<(Sha256, bool)>,
    /// The last message was an action, which the next user's turn answers.
    awaits_observation: bool,
}

fn word<'a>(record: &'a Value, name: &str) -> &'a str {
    record[name].as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Of a string, or of blocks of text.
fn text(content: &Value) -> String {
    match content {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(blocks) => {
            blocks.iter().map(text).filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
        }
        block if block["text"].is_string() || word(block, "type").ends_with("text") => {
            word(block, "text").to_owned()
        }
        block if word(block, "type").contains("image") => "(an image)".into(),
        other => arguments(other),
    }
}

/// A field on each line, with its text unescaped, so that it can be quoted.
fn arguments(value: &Value) -> String {
    let parsed = value
        .as_str()
        .and_then(|json| serde_json::from_str::<Value>(json).ok())
        .filter(Value::is_object);
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    match parsed.as_ref().unwrap_or(value) {
        Value::Object(fields) => {
            let mut lines: Vec<_> =
                fields.iter().map(|(name, value)| format!("{name}: {}", plain(value))).collect();
            lines.sort();
            lines.join("\n")
        }
        other => plain(other),
    }
}

impl<'a> Records<'a> {
    pub fn new(turns: Turns<'a>) -> Self {
        let (name, session, unmatched) = Default::default();
        Self { turns, format: None, name, session, unmatched, awaits_observation: false }
    }

    fn identify(&mut self, session: &str, part: &str) {
        if self.session.is_empty() && !session.is_empty() {
            self.session = session.to_owned();
            self.name =
                if part.is_empty() { session.to_owned() } else { format!("{session}/{part}") };
        }
    }

    /// The fields of an object beside its list of records.
    pub fn note_wrapper(&mut self, wrapper: &Value) -> Result<()> {
        self.identify(word(wrapper, "session_id"), word(wrapper, "trajectory_id"));
        self.turns.say(TurnKind::System, &text(&wrapper["system"]))
    }

    pub fn add(&mut self, record: &Value) -> Result<()> {
        if record.is_array() {
            return list(record).iter().try_for_each(|record| self.add(record));
        }
        if LISTS.iter().any(|name| record[name].is_array()) {
            self.note_wrapper(record)?;
            return LISTS
                .iter()
                .flat_map(|name| list(&record[name]))
                .try_for_each(|record| self.add(record));
        }
        self.turns.time = word(record, "timestamp").to_owned();
        let (kind, is_claude_code) =
            (word(record, "type"), record["sessionId"].is_string() || record["uuid"].is_string());
        let format = match kind {
            _ if record["payload"].is_object() && self.codex(kind, &record["payload"])? => "codex",
            "user" | "assistant" if !record["message"]["content"].is_null() => {
                self.identify(word(record, "sessionId"), word(record, "agentId"));
                let is_harness = record["isMeta"] == true || record["isCompactSummary"] == true;
                // A subagent's user is the agent that started it.
                let role = if is_harness || (kind == "user" && record["isSidechain"] == true) {
                    "system"
                } else {
                    kind
                };
                self.message(role, &record["message"])?;
                "claude-code"
            }
            "system" if is_claude_code => self
                .turns
                .say(TurnKind::System, &text(&record["content"]))
                .map(|()| "claude-code")?,
            "summary" => {
                self.turns.say(TurnKind::System, word(record, "summary")).map(|()| "claude-code")?
            }
            _ if CLAUDE_CODE_BOOKKEEPING.contains(&kind) => "claude-code",
            _ if record["source"].is_string() && !record["step_id"].is_null() => {
                self.atif(record).map(|()| "atif")?
            }
            _ if record["role"].is_string() => {
                self.message(word(record, "role"), record).map(|()| "chat")?
            }
            _ => {
                self.turns.counts.skipped_records += 1;
                return Ok(());
            }
        };
        self.format.get_or_insert(format);
        Ok(())
    }

    fn speak(&mut self, role: &str, text: &str) -> Result<()> {
        let kind = match role {
            "user" | "human"
                if !INJECTED.iter().any(|start| text.trim_start().starts_with(start)) =>
            {
                TurnKind::User
            }
            "assistant" | "agent" | "model" => TurnKind::Assistant,
            "thinking" => TurnKind::Thinking,
            _ => TurnKind::System,
        };
        self.turns.say(kind, text)
    }

    /// A chat message, in OpenAI's form or Anthropic's.
    fn message(&mut self, role: &str, message: &Value) -> Result<()> {
        let (role, content) = (&*role.to_lowercase(), &message["content"]);
        if matches!(role, "tool" | "function")
            || (std::mem::take(&mut self.awaits_observation) && role == "user")
        {
            let id = message["tool_call_id"].as_str().or(message["tool_call_ids"][0].as_str());
            return self.turns.result(id.unwrap_or_default(), &text(content));
        }
        self.speak("thinking", word(message, "reasoning_content"))?;
        for block in if content.is_array() { list(content) } else { std::slice::from_ref(content) }
        {
            match word(block, "type") {
                "thinking" | "redacted_thinking" => self.speak("thinking", word(block, "thinking")),
                kind if kind.ends_with("tool_use") => self.turns.call(
                    word(block, "id"),
                    word(block, "name"),
                    &arguments(&block["input"]),
                ),
                kind if kind.ends_with("tool_result") => {
                    self.turns.result(word(block, "tool_use_id"), &text(&block["content"]))
                }
                _ => self.speak(role, &text(block)),
            }?;
        }
        let calls =
            list(&message["tool_calls"]).iter().map(|call| (word(call, "id"), &call["function"]));
        for (id, function) in calls
            .chain(message["function_call"].is_object().then(|| ("", &message["function_call"])))
        {
            self.turns.call(id, word(function, "name"), &arguments(&function["arguments"]))?;
        }
        // SWE-agent without function calling.
        if let (Some(action), []) = (message["action"].as_str(), list(&message["tool_calls"])) {
            self.turns.close_calls();
            self.turns.call("", action.split_whitespace().next().unwrap_or_default(), action)?;
            self.awaits_observation = true;
        }
        Ok(())
    }

    fn atif(&mut self, step: &Value) -> Result<()> {
        self.turns.close_calls();
        self.speak("thinking", word(step, "reasoning_content"))?;
        self.speak(word(step, "source"), &text(&step["message"]))?;
        let (calls, results) = (list(&step["tool_calls"]), list(&step["observation"]["results"]));
        for call in calls {
            self.turns.call(
                word(call, "tool_call_id"),
                word(call, "function_name"),
                &arguments(&call["arguments"]),
            )?;
        }
        for result in results.iter().filter(|result| !result["content"].is_null()) {
            match calls {
                // An observation of the world, which no call asked for.
                [] if word(step, "source") == "agent" => {
                    self.turns.say(TurnKind::Result, &text(&result["content"]))
                }
                [] => self.turns.say(TurnKind::System, &text(&result["content"])),
                _ => self.turns.result(word(result, "source_call_id"), &text(&result["content"])),
            }?;
        }
        Ok(())
    }

    fn speak_once(&mut self, role: &str, text: &str, is_event: bool) -> Result<()> {
        let hash = Sha256::of_parts(&[role.as_bytes(), text.trim().as_bytes()]);
        if let Some(at) = self.unmatched.iter().position(|twin| *twin == (hash, !is_event)) {
            self.unmatched.remove(at);
            return Ok(());
        }
        self.unmatched.truncate(15);
        self.unmatched.push_front((hash, is_event));
        self.speak(role, text)
    }

    /// Returns whether the record is Codex's.
    fn codex(&mut self, kind: &str, item: &Value) -> Result<bool> {
        match (kind, word(item, "type")) {
            ("session_meta", _) => self.identify(word(item, "id"), ""),
            ("event_msg", "user_message") => {
                self.speak_once("user", word(item, "message"), true)?
            }
            ("event_msg", "agent_message") => {
                self.speak_once("assistant", word(item, "message"), true)?
            }
            ("event_msg", "agent_reasoning") => {
                self.speak_once("thinking", word(item, "text"), true)?
            }
            ("compacted", _) => self.speak("system", word(item, "message"))?,
            ("event_msg" | "turn_context", _) | ("response_item", "ghost_snapshot") => {}
            ("response_item", "message") => {
                self.speak_once(word(item, "role"), &text(&item["content"]), false)?
            }
            ("response_item", "reasoning") => list(&item["summary"])
                .iter()
                .try_for_each(|part| self.speak_once("thinking", &text(part), false))?,
            ("response_item", kind) if kind.ends_with("_call_output") => {
                // An output is often JSON around the text itself.
                let inner = item["output"]
                    .as_str()
                    .and_then(|json| serde_json::from_str::<Value>(json).ok());
                let output = inner
                    .as_ref()
                    .map(|inner| &inner["output"])
                    .filter(|output| output.is_string());
                self.turns
                    .result(word(item, "call_id"), &text(output.unwrap_or(&item["output"])))?
            }
            ("response_item", kind) if kind.ends_with("_call") => {
                let input = ["arguments", "input", "action"]
                    .iter()
                    .map(|name| &item[name])
                    .find(|input| !input.is_null());
                self.turns.call(
                    word(item, "call_id"),
                    item["name"].as_str().unwrap_or(kind),
                    &input.map(arguments).unwrap_or_default(),
                )?
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

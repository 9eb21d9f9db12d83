//! The records of a Codex rollout. It logs most messages twice, as an item and as an event, and
//! each becomes one turn.

use std::collections::VecDeque;

use memhold_client::TurnKind::{self, Assistant, System, Thinking, User};
use memhold_client::{Result, Sha256};
use serde_json::Value;

use super::chat::{self, Output};
use super::fields::{arguments, blocks, list, text, word};
use super::injected;
use super::turns::Turns;

/// These kinds of record or item hold nobody's words, or only repeat them.
const BOOKKEEPING: [&str; 10] = [
    "additional_tools",
    "compaction",
    "compaction_summary",
    "context_compaction",
    "event_msg",
    "ghost_snapshot",
    "inter_agent_communication_metadata",
    "token_usage_record",
    "turn_context",
    "world_state",
];
/// How many messages may wait for their second record.
const UNMATCHED: usize = 16;

#[derive(Default)]
pub struct Codex {
    /// Recent messages' hashes, and whether each came as an event.
    unmatched: VecDeque<(Sha256, bool)>,
    /// A subagent's user is the agent that started it.
    is_subagent: bool,
}

/// The session that this one was forked from or started by, or else nothing.
pub fn parent(meta: &Value) -> &str {
    let spawn = &meta["source"]["subagent"]["thread_spawn"];
    let parents = [&spawn["parent_thread_id"], &meta["parent_thread_id"], &meta["forked_from_id"]];
    parents.into_iter().find_map(Value::as_str).unwrap_or_default()
}

/// An event gives an image apart from the text, and an item gives it between two tags.
fn is_image(block: &Value) -> bool {
    let text = word(block, "text");
    word(block, "type").contains("image")
        || text == "</image>"
        || (text.starts_with("<image") && text.find('>') == Some(text.len() - 1))
}

impl Codex {
    fn say_once(
        &mut self,
        turns: &mut Turns<'_>,
        kind: TurnKind,
        text: &str,
        is_event: bool,
    ) -> Result<()> {
        let hash = Sha256::of_parts(&[kind.as_str().as_bytes(), text.trim().as_bytes()]);
        if let Some(at) = self.unmatched.iter().position(|twin| *twin == (hash, !is_event)) {
            self.unmatched.remove(at);
            return Ok(());
        }
        self.unmatched.truncate(UNMATCHED - 1);
        self.unmatched.push_front((hash, is_event));
        turns.say(kind, text)
    }

    /// Each block is the harness's or the person's by itself. Neighbours of one kind are one turn.
    fn user(&mut self, turns: &mut Turns<'_>, content: &Value, is_event: bool) -> Result<()> {
        let texts = blocks(content).iter().filter(|block| !is_image(block)).map(text);
        let parts: Vec<_> = texts
            .filter(|text| !text.is_empty())
            .flat_map(
                |text| if self.is_subagent { vec![(System, text)] } else { injected::split(&text) },
            )
            .collect();
        parts.chunk_by(|one, next| one.0 == next.0).try_for_each(|same| {
            let texts: Vec<_> = same.iter().map(|(_, text)| text.as_str()).collect();
            self.say_once(turns, same[0].0, &texts.join("\n"), is_event)
        })
    }

    /// Returns whether the record is Codex's.
    pub fn add(&mut self, turns: &mut Turns<'_>, record: &Value) -> Result<bool> {
        let item = &record["payload"];
        match (word(record, "type"), word(item, "type")) {
            ("session_meta", _) => {
                self.is_subagent |=
                    !item["source"]["subagent"].is_null() || item["thread_source"] == "subagent"
            }
            ("event_msg", "user_message") => self.user(turns, &item["message"], true)?,
            ("event_msg", "agent_message") => {
                self.say_once(turns, Assistant, word(item, "message"), true)?
            }
            ("event_msg", "agent_reasoning") => {
                self.say_once(turns, Thinking, word(item, "text"), true)?
            }
            ("compacted", _) => turns.say(System, word(item, "message"))?,
            // Unlike the event of this name, the item comes from another agent.
            ("response_item", "agent_message")
            | ("agent_message" | "inter_agent_communication", _) => {
                let parts = blocks(&item["content"]).iter().chain([&item["message"]]);
                let readable = parts.filter(|part| part["type"] != "encrypted_content");
                turns.say(System, &text(&readable.cloned().collect()))?
            }
            ("response_item", "message") => match chat::kind_of(word(item, "role")) {
                User => self.user(turns, &item["content"], false)?,
                kind => self.say_once(turns, kind, &text(&item["content"]), false)?,
            },
            ("response_item", "reasoning") => list(&item["summary"])
                .iter()
                .try_for_each(|part| self.say_once(turns, Thinking, &text(part), false))?,
            ("response_item", kind) if kind.ends_with("_output") => {
                // An output is often JSON around the text itself.
                let inner = item["output"]
                    .as_str()
                    .and_then(|json| serde_json::from_str::<Value>(json).ok());
                let output = inner
                    .as_ref()
                    .map(|inner| &inner["output"])
                    .filter(|output| output.is_string());
                Output::plain(word(item, "call_id"), &text(output.unwrap_or(&item["output"])))
                    .add_to(turns)?
            }
            ("response_item", kind) if kind.ends_with("_call") => {
                let input = ["arguments", "input", "action"]
                    .iter()
                    .map(|name| &item[name])
                    .find(|input| !input.is_null());
                // An MCP tool's server is named apart, and it shows that the tool is memhold's.
                let name = item["name"].as_str().unwrap_or(kind);
                let tool = match word(item, "namespace").trim_end_matches('_') {
                    server if server.starts_with("mcp__") => format!("{server}__{name}"),
                    _ => name.to_owned(),
                };
                turns.call(
                    word(item, "call_id"),
                    &tool,
                    &input.map(arguments).unwrap_or_default(),
                )?
            }
            ("response_item", kind) | (kind, _) => return Ok(BOOKKEEPING.contains(&kind)),
        }
        Ok(true)
    }
}

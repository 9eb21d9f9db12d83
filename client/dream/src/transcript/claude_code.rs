//! Claude Code's records.
//!
//! What a person types while the agent works is queued, and can then be recorded in three ways: as
//! an attachment, as a user's record, or only by the queue's own records. It becomes one turn.

use std::collections::VecDeque;

use memhold_client::TurnKind::{Assistant, System, User};
use memhold_client::{Result, Sha256};
use serde_json::Value;

use super::chat;
use super::fields::{blocks, list, text, word};
use super::turns::Turns;

/// These kinds of record hold nobody's words, or only repeat them. So do all that start
/// `api-request`.
const BOOKKEEPING: [&str; 22] = [
    "agent-color",
    "agent-name",
    "agent-setting",
    "ai-title",
    "atis-latch",
    "attribution-snapshot",
    "bridge-session",
    "call-started",
    "content-replacement",
    "cost-state",
    "custom-title",
    "file-history-delta",
    "file-history-snapshot",
    "fork-context-ref",
    "last-prompt",
    "mode",
    "permission-mode",
    "pr-link",
    "progress",
    "tag",
    "tools-used",
    "worktree-state",
];
/// How many queued or recent messages are remembered.
const MESSAGES: usize = 64;
/// What a harness's record has before and after a message that came while the agent worked.
const RELAY_OPENING: &str = "The user sent a new message while you were working:\n";
const RELAY_CLOSINGS: [&str; 2] =
    ["\n\nIMPORTANT: After completing", "\n\nThis is how Claude Code"];

/// A person's message, which may yet be recorded in the other way.
struct RecentMessage {
    hash: Sha256,
    id: String,
    was_queued: bool,
    /// The agent has spoken since, so the same words may now be a second message.
    is_answered: bool,
}

#[derive(Default)]
pub struct ClaudeCode {
    recent: VecDeque<RecentMessage>,
    queue: VecDeque<String>,
    /// Messages that left the queue in mid-turn, since the agent's last record.
    delivered: Vec<String>,
    /// Versions that record attachments say who sent each queued message, which the queue does not.
    has_attachments: bool,
}

/// Whether a record, or an attachment, says that a person is its origin. `None` if it does not say.
fn is_from_person(record: &Value) -> Option<bool> {
    record["origin"]["kind"].as_str().or(record["origin"].as_str()).map(|kind| kind == "human")
}

fn relayed(text: &str) -> Option<&str> {
    let said =
        text.trim_start_matches("<system-reminder>").trim_start().strip_prefix(RELAY_OPENING)?;
    let end = RELAY_CLOSINGS.iter().find_map(|closing| said.rfind(closing));
    Some(said[..end.unwrap_or(said.len())].trim_end_matches("</system-reminder>"))
}

/// Returns the text of an attachment that may have come from memory. That text is kept so that the
/// agent's echo of it can be recognised.
fn context(attachment: &Value) -> Vec<String> {
    let contents = |files| list(files).iter().map(|file| text(&file["content"])).collect();
    match word(attachment, "type") {
        "instructions" => contents(&attachment["files"]),
        "relevant_memories" => contents(&attachment["memories"]),
        "nested_memory" => vec![text(&attachment["content"]["content"])],
        "hook_blocking_error" => vec![text(&attachment["blockingError"])],
        "async_hook_response" => {
            vec![text(&attachment["response"]["hookSpecificOutput"]["additionalContext"])]
        }
        kind if kind.starts_with("hook_") => vec![text(&attachment["content"])],
        _ => Vec::new(),
    }
}

impl ClaudeCode {
    /// Notes a person's message, and returns whether its other record has already been read.
    fn is_repeat(&mut self, said: &str, id: &str, was_queued: bool) -> bool {
        let hash = Sha256::of(said.trim());
        let twin = self.recent.iter().position(|recent| {
            let has_same_id = !id.is_empty() && recent.id == id;
            recent.was_queued != was_queued
                && recent.hash == hash
                && (has_same_id || !recent.is_answered)
        });
        if twin.and_then(|at| self.recent.remove(at)).is_some() {
            return true;
        }
        self.recent.truncate(MESSAGES - 1);
        self.recent.push_front(RecentMessage {
            hash,
            id: id.into(),
            was_queued,
            is_answered: false,
        });
        false
    }

    fn user(&mut self, turns: &mut Turns<'_>, record: &Value) -> Result<()> {
        let content = &record["message"]["content"];
        let id = word(record, "uuid");
        let whole =
            if word(&content[0], "type") == "tool_result" { String::new() } else { text(content) };
        self.delivered.retain(|queued| !whole.contains(queued.trim()));
        // A subagent's user is the agent that started it.
        let is_person = is_from_person(record).unwrap_or(record["isSidechain"] != true);
        let is_harness = ["isMeta", "isCompactSummary", "isVisibleInTranscriptOnly"]
            .iter()
            .any(|mark| record[mark] == true)
            || record["rowSource"] == "harness"
            || record["promptSource"] == "system";
        if let Some(said) = relayed(&whole).filter(|_| is_person && record["isMeta"] == true) {
            return if self.is_repeat(said, id, false) {
                Ok(())
            } else {
                chat::speak(turns, User, said)
            };
        }
        let kind = if is_person && !is_harness { User } else { System };
        if kind == User && !whole.is_empty() && self.is_repeat(&whole, id, false) {
            return Ok(());
        }
        let details = &record["toolUseResult"];
        blocks(content).iter().try_for_each(|block| chat::block(turns, kind, block, details))
    }

    fn assistant(&mut self, turns: &mut Turns<'_>, record: &Value) -> Result<()> {
        for said in std::mem::take(&mut self.delivered) {
            chat::speak(turns, User, &said)?;
        }
        let content = blocks(&record["message"]["content"]);
        if content.iter().any(|block| block.is_string() || block["type"] == "text") {
            for recent in &mut self.recent {
                recent.is_answered = true;
            }
        }
        content.iter().try_for_each(|block| chat::block(turns, Assistant, block, &Value::Null))
    }

    fn attachment(&mut self, turns: &mut Turns<'_>, record: &Value) -> Result<()> {
        let attachment = &record["attachment"];
        self.has_attachments = true;
        self.delivered.clear();
        if attachment["type"] != "queued_command" {
            return context(attachment).iter().try_for_each(|text| turns.say(System, text));
        }
        let is_prompt = matches!(word(attachment, "commandMode"), "" | "prompt");
        let is_person = is_from_person(attachment)
            .or(is_from_person(record))
            .unwrap_or(attachment["isMeta"] != true && record["isSidechain"] != true);
        let prompt = &attachment["prompt"];
        let id = word(attachment, "source_uuid");
        let kind = if is_prompt && is_person { User } else { System };
        if kind == User && self.is_repeat(&text(prompt), id, true) {
            return Ok(());
        }
        blocks(prompt).iter().try_for_each(|block| chat::speak(turns, kind, &text(block)))
    }

    /// A message that is dequeued becomes a user's record. One that is removed was passed on in mid-turn.
    fn queue_operation(&mut self, record: &Value) {
        let content = text(&record["content"]);
        match word(record, "operation") {
            "enqueue" if !self.has_attachments && self.queue.len() < MESSAGES => {
                self.queue.push_back(content)
            }
            "dequeue" => _ = self.queue.pop_front(),
            "remove" if !self.has_attachments => {
                let at =
                    self.queue.iter().position(|queued| content.is_empty() || *queued == content);
                self.delivered.extend(at.and_then(|at| self.queue.remove(at)));
            }
            _ => self.queue.clear(),
        }
    }

    /// Returns whether the record is Claude Code's.
    pub fn add(&mut self, turns: &mut Turns<'_>, record: &Value) -> Result<bool> {
        let has_content = !record["message"]["content"].is_null();
        match word(record, "type") {
            "user" if has_content => self.user(turns, record)?,
            "assistant" if has_content => self.assistant(turns, record)?,
            "attachment" => self.attachment(turns, record)?,
            "queue-operation" => self.queue_operation(record),
            "system" if record["sessionId"].is_string() || record["uuid"].is_string() => {
                let content = text(&record["content"]);
                let is_typed =
                    record["subtype"] == "local_command" && content.starts_with("<command-");
                chat::speak(turns, if is_typed { User } else { System }, &content)?
            }
            "summary" => turns.say(System, word(record, "summary"))?,
            kind => return Ok(BOOKKEEPING.contains(&kind) || kind.starts_with("api-request")),
        }
        Ok(true)
    }
}

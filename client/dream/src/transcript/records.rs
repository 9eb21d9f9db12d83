//! Handing each record to its format's reader, and finding out which session a file is of. A record
//! is known by its own shape, so one pass serves every format.

use memhold_client::{Result, TurnKind};
use serde_json::Value;

use super::chat::Chat;
use super::claude_code::ClaudeCode;
use super::codex::{self, Codex};
use super::fields::{list, text, word};
use super::gemini::{self, Gemini};
use super::turns::Turns;
use super::{atif, opencode};

/// The fields in which an object holds its records.
pub const LISTS: [&str; 4] = ["steps", "messages", "history", SUBAGENTS];
pub const SUBAGENTS: &str = "subagent_trajectories";

pub struct Records<'a> {
    pub turns: Turns<'a>,
    /// The format, the name and the session come from the first record that tells them.
    pub format: Option<&'static str>,
    pub name: String,
    /// A subagent's or a fork's is that of the session which it came from.
    pub session: String,
    /// The records that come now are of a subagent that the file embeds.
    pub is_in_subagent: bool,
    /// The whole file is a subagent's.
    pub is_subagents: bool,
    chat: Chat,
    claude_code: ClaudeCode,
    codex: Codex,
    gemini: Gemini,
}

impl<'a> Records<'a> {
    pub fn new(turns: Turns<'a>) -> Self {
        let (name, session, chat, claude_code, codex, gemini) = Default::default();
        Self {
            turns,
            format: None,
            name,
            session,
            is_in_subagent: false,
            is_subagents: false,
            chat,
            claude_code,
            codex,
            gemini,
        }
    }

    fn identify(&mut self, id: &str, part: &str, parent: &str) {
        if self.session.is_empty() && !id.is_empty() {
            self.session = if parent.is_empty() { id } else { parent }.to_owned();
            self.name = if part.is_empty() { id.to_owned() } else { format!("{id}/{part}") };
        }
    }

    /// The fields of an object beside its list of records.
    pub fn note_wrapper(&mut self, wrapper: &Value) -> Result<()> {
        let id = word(wrapper, "session_id");
        self.identify(id, word(wrapper, "trajectory_id"), atif::first_session(id));
        if gemini::is_header(wrapper) {
            self.identify(word(wrapper, "sessionId"), "", "");
        }
        let (id, parent) = (word(&wrapper["info"], "id"), word(&wrapper["info"], "parentID"));
        self.identify(id, "", parent);
        self.is_subagents |= !parent.is_empty();
        self.turns.say(TurnKind::System, &text(&wrapper["system"]))
    }

    /// The records that an object holds in the field `name`.
    pub fn add_list(&mut self, name: &str, records: &Value) -> Result<()> {
        let was_in_subagent = self.is_in_subagent;
        self.is_in_subagent |= name == SUBAGENTS;
        list(records).iter().try_for_each(|record| self.add(record))?;
        self.is_in_subagent = was_in_subagent;
        Ok(())
    }

    pub fn add(&mut self, record: &Value) -> Result<()> {
        if record.is_array() {
            return self.add_list("", record);
        }
        self.turns.time = word(record, "timestamp").to_owned();
        let kind = word(record, "type");
        let format = if record["payload"].is_object() && self.codex.add(&mut self.turns, record)? {
            if kind == "session_meta" {
                self.identify(
                    word(&record["payload"], "id"),
                    "",
                    codex::parent(&record["payload"]),
                );
            }
            "codex"
        } else if self.gemini.add(&mut self.turns, record, self.is_subagents)? {
            self.identify(word(record, "sessionId"), "", "");
            self.is_subagents |= record["kind"] == "subagent";
            "gemini"
        } else if opencode::is_message(record) {
            opencode::add(&mut self.turns, record, self.is_subagents)?;
            "opencode"
        } else if self.claude_code.add(&mut self.turns, record)? {
            // Bookkeeping does not say whether it is a subagent's or a fork's.
            if matches!(kind, "user" | "assistant" | "attachment") {
                let parent = word(&record["forkedFrom"], "sessionId");
                self.identify(word(record, "sessionId"), word(record, "agentId"), parent);
            }
            "claude-code"
        } else if LISTS.iter().any(|name| record[name].is_array()) {
            self.note_wrapper(record)?;
            return LISTS.iter().try_for_each(|name| self.add_list(name, &record[name]));
        } else if record["source"].is_string() && !record["step_id"].is_null() {
            atif::add(&mut self.turns, record, self.is_in_subagent)?;
            "atif"
        } else if record["role"].is_string() {
            self.chat.add(&mut self.turns, record)?;
            "chat"
        } else {
            self.turns.counts.skipped_records += 1;
            return Ok(());
        };
        self.format.get_or_insert(format);
        Ok(())
    }
}

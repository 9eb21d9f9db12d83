//! Gemini CLI's records. It writes a message again whenever one of its calls has progressed, and a
//! result both in the call and as the user's next message. Each becomes one turn.

use std::collections::HashSet;

use memhold_client::TurnKind::{Assistant, System, Thinking, User};
use memhold_client::{Result, Sha256};
use serde_json::Value;

use super::chat::{self, Output};
use super::fields::{arguments, blocks, list, text, word};
use super::turns::Turns;

/// How many hashes are kept in each of two generations. A message is repeated soon, if at all.
const REMEMBERED: usize = 10_000;

#[derive(Default)]
pub struct Gemini {
    /// The hashes of the messages, calls and results that are turns already.
    told: [HashSet<Sha256>; 2],
}

/// Says whether a record is the one that opens a file, or the object around an older file's messages.
pub fn is_header(record: &Value) -> bool {
    record["sessionId"].is_string() && record["projectHash"].is_string()
}

impl Gemini {
    fn is_new(&mut self, what: &str, id: &str) -> bool {
        if self.told[0].len() == REMEMBERED {
            self.told = [HashSet::new(), std::mem::take(&mut self.told[0])];
        }
        let hash = Sha256::of_parts(&[what.as_bytes(), id.as_bytes()]);
        !self.told[1].contains(&hash) && self.told[0].insert(hash)
    }

    fn result(&mut self, turns: &mut Turns<'_>, part: &Value) -> Result<()> {
        let (id, response) = (word(part, "id"), &part["response"]);
        if part.is_null() || !self.is_new("result", id) {
            return Ok(());
        }
        let output = text(response.get("output").or(response.get("error")).unwrap_or(response));
        let bare = output.strip_prefix("<untrusted_context>\n");
        let bare = bare.and_then(|it| it.strip_suffix("\n</untrusted_context>"));
        Output::plain(id, bare.unwrap_or(&output)).add_to(turns)
    }

    /// Returns whether the record is Gemini CLI's. A subagent's user is the agent that started it.
    pub fn add(
        &mut self,
        turns: &mut Turns<'_>,
        record: &Value,
        is_subagent: bool,
    ) -> Result<bool> {
        if is_header(record) && record["messages"].is_null() {
            return Ok(true);
        }
        let kind = match word(record, "type") {
            _ if !record["id"].is_string() || record["content"].is_null() => {
                return Ok(["$set", "$patch", "$rewindTo"]
                    .iter()
                    .any(|key| record.get(key).is_some()));
            }
            "user" if !is_subagent => User,
            "gemini" => Assistant,
            "user" | "info" | "warning" | "error" => System,
            _ => return Ok(false),
        };
        if self.is_new("message", word(record, "id")) {
            for thought in list(&record["thoughts"]) {
                let parts = [word(thought, "subject"), word(thought, "description")];
                turns.say(Thinking, parts.join("\n").trim())?;
            }
            for part in blocks(&record["content"]) {
                self.result(turns, &part["functionResponse"])?;
                if part.is_string() || part["text"].is_string() {
                    let kind = if part["thought"] == true { Thinking } else { kind };
                    chat::speak(turns, kind, &text(part))?;
                }
            }
        }
        for call in list(&record["toolCalls"]) {
            if self.is_new("call", word(call, "id")) {
                turns.call(word(call, "id"), word(call, "name"), &arguments(&call["args"]))?;
            }
            let mut results = blocks(&call["result"]).iter();
            results.try_for_each(|part| self.result(turns, &part["functionResponse"]))?;
        }
        Ok(true)
    }
}

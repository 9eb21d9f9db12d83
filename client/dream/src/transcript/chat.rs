//! Messages in OpenAI's form or Anthropic's. Claude Code's records hold the latter.

use memhold_client::{Result, TurnKind};
use serde_json::Value;

use super::fields::{arguments, blocks, list, text, word};
use super::turns::Turns;
use super::{answers, injected};

pub fn kind_of(role: &str) -> TurnKind {
    match &*role.to_lowercase() {
        "user" | "human" => TurnKind::User,
        "assistant" | "agent" | "model" => TurnKind::Assistant,
        _ => TurnKind::System,
    }
}

/// Text in the user's role is a person's only where no harness has marked it as its own.
pub fn speak(turns: &mut Turns<'_>, kind: TurnKind, text: &str) -> Result<()> {
    if kind != TurnKind::User {
        return turns.say(kind, text);
    }
    injected::split(text).into_iter().try_for_each(|(kind, part)| turns.say(kind, &part))
}

/// What a tool answered.
pub struct Output<'a> {
    pub call: &'a str,
    pub text: &'a str,
    pub is_error: bool,
    /// The harness's own record of it, or null.
    pub details: &'a Value,
}

impl<'a> Output<'a> {
    pub fn plain(call: &'a str, text: &'a str) -> Self {
        Self { call, text, is_error: false, details: &Value::Null }
    }

    /// A person's words and a harness's reminders in it become turns of their own.
    pub fn add_to(self, turns: &mut Turns<'_>) -> Result<()> {
        let (result, reminders) = injected::split_result(self.text);
        let (result, said) = if self.is_error {
            answers::rejection(result)
                .map_or((result, vec![]), |(notice, why)| (notice, vec![why.into()]))
        } else {
            // The rest of an answer repeats the agent's own question, which no tool found out.
            let said = answers::to_question(turns.tool_of(self.call), result, self.details);
            (if said.is_empty() { result } else { "" }, said)
        };
        turns.result(self.call, result)?;
        said.iter().try_for_each(|words| speak(turns, TurnKind::User, words))?;
        turns.say(TurnKind::System, reminders)
    }
}

/// Adds one block of a message's content. Plain text in it becomes a turn of this `kind`.
pub fn block(turns: &mut Turns<'_>, kind: TurnKind, block: &Value, details: &Value) -> Result<()> {
    match word(block, "type") {
        "thinking" | "redacted_thinking" => turns.say(TurnKind::Thinking, word(block, "thinking")),
        name if name.ends_with("tool_use") => {
            turns.call(word(block, "id"), word(block, "name"), &arguments(&block["input"]))
        }
        name if name.ends_with("tool_result") => {
            let call = word(block, "tool_use_id");
            let is_error = block["is_error"] == true;
            Output { call, text: &text(&block["content"]), is_error, details }.add_to(turns)
        }
        "compaction" => turns.say(TurnKind::System, &text(&block["content"])),
        _ => speak(turns, kind, &text(block)),
    }
}

#[derive(Default)]
pub struct Chat {
    /// The last message was an action, which the next user's turn answers.
    awaits_observation: bool,
}

impl Chat {
    pub fn add(&mut self, turns: &mut Turns<'_>, message: &Value) -> Result<()> {
        let role = &*word(message, "role").to_lowercase();
        let content = &message["content"];
        if matches!(role, "tool" | "function")
            || (std::mem::take(&mut self.awaits_observation) && role == "user")
        {
            let id = message["tool_call_id"].as_str().or(message["tool_call_ids"][0].as_str());
            return Output::plain(id.unwrap_or_default(), &text(content)).add_to(turns);
        }
        // SWE-agent shows the model a worked example in the user's role.
        let kind = if message["is_demo"] == true { TurnKind::System } else { kind_of(role) };
        turns.say(TurnKind::Thinking, word(message, "reasoning_content"))?;
        blocks(content).iter().try_for_each(|each| block(turns, kind, each, &Value::Null))?;
        let calls =
            list(&message["tool_calls"]).iter().map(|call| (word(call, "id"), &call["function"]));
        for (id, function) in calls
            .chain(message["function_call"].is_object().then(|| ("", &message["function_call"])))
        {
            turns.call(id, word(function, "name"), &arguments(&function["arguments"]))?;
        }
        // SWE-agent writes an action in this way when it has no function calling.
        if let (Some(action), []) = (message["action"].as_str(), list(&message["tool_calls"])) {
            turns.close_calls();
            turns.call("", action.split_whitespace().next().unwrap_or_default(), action)?;
            self.awaits_observation = true;
        }
        Ok(())
    }
}

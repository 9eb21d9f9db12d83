//! The messages of an opencode session, as `opencode export` and memhold's plugin write them.

use std::time::{Duration, UNIX_EPOCH};

use memhold_client::Result;
use memhold_client::TurnKind::{Assistant, System, Thinking, User};
use serde_json::Value;

use super::chat::{self, Output};
use super::fields::{arguments, list, word};
use super::turns::Turns;

pub fn is_message(record: &Value) -> bool {
    record["info"]["role"].is_string() && record["parts"].is_array()
}

/// A subagent's user is the agent that started it.
pub fn add(turns: &mut Turns<'_>, message: &Value, is_subagent: bool) -> Result<()> {
    let info = &message["info"];
    // RFC 3339 ends with the year 9999.
    if let Some(millis @ ..253_402_300_800_000) = info["time"]["created"].as_u64() {
        turns.time = humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(millis))
            .to_string();
    }
    let speaker = match word(info, "role") {
        "user" if !is_subagent => User,
        "assistant" if info["summary"] != true => Assistant,
        _ => System,
    };
    for part in list(&message["parts"]) {
        match word(part, "type") {
            "text" if part["synthetic"] == true => turns.say(System, word(part, "text"))?,
            "text" => chat::speak(turns, speaker, word(part, "text"))?,
            "reasoning" => turns.say(Thinking, word(part, "text"))?,
            "tool" => {
                let (call, state) = (word(part, "callID"), &part["state"]);
                turns.call(call, word(part, "tool"), &arguments(&state["input"]))?;
                if let Some(output) = state["output"].as_str().or(state["error"].as_str()) {
                    Output::plain(call, output).add_to(turns)?;
                }
            }
            // The other parts hold nobody's words.
            _ => {}
        }
    }
    Ok(())
}

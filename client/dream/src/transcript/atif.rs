//! Reads the steps of a trajectory in ATIF, the Agent Trajectory Interchange Format, for `records`.
//! Words that another agent relayed never count as a person's.

use memhold_client::{Result, TurnKind};
use serde_json::Value;

use super::chat::{self, Output};
use super::fields::{arguments, list, text, word};
use super::turns::Turns;

/// A run that went on in a second file after a summary is still one session.
pub fn first_session(id: &str) -> &str {
    let continued = id.rsplit_once("-cont-").filter(|(_, number)| number.parse::<u32>().is_ok());
    continued.map_or(id, |(first, _)| first)
}

pub fn add(turns: &mut Turns<'_>, step: &Value, is_subagent: bool) -> Result<()> {
    // A subagent's user is the agent that started it, and copied context is a handover between agents.
    let is_relayed = is_subagent || step["extra"]["is_sidechain"] == true;
    let kind = match chat::kind_of(word(step, "source")) {
        TurnKind::User if is_relayed || step["is_copied_context"] == true => TurnKind::System,
        kind => kind,
    };
    turns.close_calls();
    turns.say(TurnKind::Thinking, word(step, "reasoning_content"))?;
    chat::speak(turns, kind, &text(&step["message"]))?;
    let calls = list(&step["tool_calls"]);
    let results = list(&step["observation"]["results"]);
    for call in calls {
        let id = word(call, "tool_call_id");
        let tool = word(call, "function_name");
        turns.call(id, tool, &arguments(&call["arguments"]))?;
    }
    for result in results.iter().filter(|result| !result["content"].is_null()) {
        let call = word(result, "source_call_id");
        let content = text(&result["content"]);
        let is_report = !list(&result["subagent_trajectory_ref"]).is_empty();
        match calls {
            // An observation of the world, which no call asked for.
            [] if word(step, "source") == "agent" && !is_report => {
                turns.say(TurnKind::Result, &content)
            }
            [] => turns.say(TurnKind::System, &content),
            _ if is_report => {
                turns.result(call, "").and_then(|()| turns.say(TurnKind::System, &content))
            }
            _ => Output::plain(call, &content).add_to(turns),
        }?;
    }
    Ok(())
}

//! The coding agents, their hooks' events, and the ways in which they differ. `hook` answers by these,
//! and `setup` adds a hook for each of an agent's events.

use std::os::unix::process::parent_id;
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;

use self::Event::*;

/// Each variant has exactly the name that the agents give the event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "verbatim")]
pub enum Event {
    SessionStart,
    UserPromptSubmit,
    SubagentStart,
    Stop,
    SubagentStop,
    SessionEnd,
    /// Gemini CLI's name for a prompt.
    BeforeAgent,
    /// Gemini CLI has no event for a subagent, so the brief is added to the call that starts one.
    BeforeTool,
    /// Gemini CLI's name for a stop.
    AfterAgent,
}

impl Event {
    pub fn name(self) -> String {
        format!("{self:?}")
    }

    /// The others can add to the model's context.
    pub fn uploads(self) -> bool {
        matches!(self, Stop | SubagentStop | SessionEnd | AfterAgent)
    }

    pub fn is_prompt(self) -> bool {
        matches!(self, UserPromptSubmit | BeforeAgent)
    }

    pub fn starts_subagent(self) -> bool {
        matches!(self, SubagentStart | BeforeTool)
    }

    /// Codex gives a session's end 1 s, and Claude Code 1.5 s.
    pub fn timeout(self) -> Duration {
        Duration::from_millis(match self {
            SessionStart => 4000,
            SessionEnd => 800,
            _ => 2000,
        })
    }
}

/// A coding agent.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Harness {
    ClaudeCode,
    Codex,
    Gemini,
    Opencode,
}

impl Harness {
    /// The name by which the command line knows it.
    pub fn word(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::ClaudeCode => "Claude Code",
            Self::Codex => "Codex",
            Self::Gemini => "Gemini CLI",
            Self::Opencode => "opencode",
        }
    }

    pub fn events(self) -> &'static [Event] {
        match self {
            Self::Gemini => &[SessionStart, BeforeAgent, BeforeTool, AfterAgent, SessionEnd],
            _ => &[SessionStart, UserPromptSubmit, SubagentStart, Stop, SubagentStop, SessionEnd],
        }
    }

    /// Says whether a resumed session still has the brief that it began with.
    pub fn keeps_brief(self) -> bool {
        self != Self::Opencode
    }

    /// Says whether the brief must wait for the first prompt. A headless Gemini CLI joins what a session's
    /// start adds to the prompt, and drops both when it resumes. A hook that is tried by hand has no
    /// such session, and answers at once.
    pub fn defers_brief(self) -> bool {
        self == Self::Gemini && std::env::var_os("GEMINI_SESSION_ID").is_some()
    }

    /// Says whether it sets `CLAUDE_PROJECT_DIR`. The others can only have inherited that.
    pub fn names_folder(self) -> bool {
        matches!(self, Self::ClaudeCode | Self::Gemini)
    }

    /// Returns the agent's process id, if its MCP server needs to be told of the session.
    pub fn window(self) -> Option<u32> {
        let named = || std::env::var("CLAUDE_PID").ok()?.parse().ok();
        match self {
            Self::ClaudeCode => Some(named().unwrap_or_else(parent_id)),
            Self::Gemini => Some(parent_id()),
            Self::Codex | Self::Opencode => None,
        }
    }

    /// Returns the files to upload for a transcript. Gemini CLI keeps its subagents' in a folder
    /// beside it, and has no event that names them.
    pub fn transcripts(self, file: PathBuf, session: &str) -> Vec<PathBuf> {
        let is_plain = session.chars().all(|it| it.is_ascii_alphanumeric() || it == '-');
        let has_folder = self == Self::Gemini && is_plain && !session.is_empty();
        let folder = has_folder.then(|| file.with_file_name(session).read_dir().ok()).flatten();
        let others = folder.into_iter().flatten().flatten().map(|entry| entry.path());
        [file].into_iter().chain(others.filter(|it| it.is_file())).collect()
    }
}

//! The commands by which a coding agent runs memhold, and the hooks that hold them. Claude Code, Codex
//! and Gemini CLI all keep hooks in one form.

use serde_json::{Map, Value, json};

use super::json::{Fields, WrongType, array, object, prune};
use crate::Context;
use crate::commands::hook::{Event, Harness};

pub const SERVER: &str = "memhold";
pub const UPLOAD_FLAG: &str = "--upload-transcripts";
pub const RECALL_FLAG: &str = "--recall";
pub const STRICT_FLAG: &str = "--strict";
const FOR_FLAG: &str = "--for";

/// The words of a hook's command, if it runs `memhold hook`.
fn hook_words(hook: &Value) -> Option<Vec<String>> {
    let words = shlex::split(hook["command"].as_str()?)?;
    let program = words.first()?.rsplit('/').next()?;
    (program.starts_with("memhold") && words.get(1)? == "hook").then_some(words)
}

/// The words after a subcommand that `setup` does not write, and so are the user's.
fn users_words(words: &[String]) -> Vec<&str> {
    let takes_value = |flag| flag == FOR_FLAG || Context::PORTABLE_FLAGS.contains(&flag);
    let mut words = words.iter().map(String::as_str);
    let mut theirs = Vec::new();
    while let Some(word) = words.next() {
        match word {
            UPLOAD_FLAG | RECALL_FLAG | STRICT_FLAG => {}
            flag if takes_value(flag) => drop(words.next()),
            word => theirs.push(word),
        }
    }
    theirs
}

/// Returns [`hook_words`] only if the user has added nothing to the command.
fn own_words(hook: &Value) -> Option<Vec<String>> {
    hook_words(hook).filter(|words| users_words(words.get(3..).unwrap_or_default()).is_empty())
}

fn hooks_in(groups: &Value) -> impl Iterator<Item = &Value> {
    groups.as_array().into_iter().flatten().filter_map(|group| group["hooks"].as_array()).flatten()
}

/// Returns the words of all the hooks that `setup` wrote.
pub fn words_in_hooks(settings: &Fields) -> Vec<String> {
    let events = settings.get("hooks").and_then(Value::as_object).into_iter().flat_map(Map::values);
    events.flat_map(hooks_in).filter_map(own_words).flatten().collect()
}

fn remove_hook(events: &mut Fields, event: Event) {
    prune(events, &event.name(), Value::as_array_mut, |groups| {
        groups.retain_mut(|group| {
            let Some(hooks) = group.get_mut("hooks").and_then(Value::as_array_mut) else {
                return true;
            };
            let count = hooks.len();
            hooks.retain(|hook| own_words(hook).is_none());
            count == 0 || !hooks.is_empty()
        });
    });
}

pub fn remove_hooks(settings: &mut Fields, harness: Harness) {
    prune(settings, "hooks", Value::as_object_mut, |events| {
        harness.events().iter().for_each(|event| remove_hook(events, *event));
    });
}

/// How a coding agent is to run memhold.
#[derive(Clone)]
pub struct Launch {
    pub harness: Harness,
    pub program: String,
    /// These flags say where the daemon is, and who calls.
    pub flags: Vec<String>,
    pub strict: bool,
    pub uploads: bool,
    pub recalls: bool,
    /// Whether to switch the agent's own memory off or back on. With `None` it stays as it is.
    pub disables_builtin: Option<bool>,
}

impl Launch {
    /// Returns the launch that suits anyone who has memhold on the PATH.
    pub fn impersonal(&self) -> Self {
        Self { program: "memhold".into(), flags: Vec::new(), ..self.clone() }
    }

    /// Returns the server's arguments, with whatever the user had added to the earlier ones.
    pub fn server_args(&self, earlier: &[String]) -> Vec<String> {
        let args = ["mcp"].into_iter().chain(self.strict.then_some(STRICT_FLAG));
        let args = args.chain(self.flags.iter().map(String::as_str));
        args.chain(users_words(earlier.get(1..).unwrap_or_default())).map(str::to_owned).collect()
    }

    /// Returns an event's command line, or `None` if the event needs no hook.
    pub fn hook(&self, event: Event) -> Option<Vec<String>> {
        let mut words = vec![self.program.clone(), "hook".into(), event.name()];
        if self.harness != Harness::ClaudeCode {
            words.extend([FOR_FLAG.into(), self.harness.word()]);
        }
        words.extend(event.uploads().then(|| UPLOAD_FLAG.into()));
        words.extend((self.recalls && event.is_prompt()).then(|| RECALL_FLAG.into()));
        words.extend(self.flags.iter().cloned());
        (self.uploads || !event.uploads()).then_some(words)
    }

    pub fn add_hooks(&self, settings: &mut Fields) -> Result<(), WrongType> {
        let events = object(settings, "hooks")?;
        for &event in self.harness.events() {
            let (name, wanted) = (event.name(), self.hook(event));
            let present = events.get(&name).into_iter().flat_map(hooks_in);
            if present.filter_map(own_words).eq(wanted.clone()) {
                continue;
            }
            remove_hook(events, event);
            let left = events.get(&name).into_iter().flat_map(hooks_in);
            let has_theirs = left.filter_map(hook_words).next().is_some();
            if let Some(words) = wanted.filter(|_| !has_theirs) {
                let command = shlex::try_join(words.iter().map(String::as_str));
                let hook = json!({ "type": "command", "command": command.map_err(|_| "command")? });
                array(events, &name)?.push(match event {
                    Event::BeforeTool => json!({ "matcher": "^invoke_agent$", "hooks": [hook] }),
                    _ => json!({ "hooks": [hook] }),
                });
            }
        }
        Ok(())
    }
}

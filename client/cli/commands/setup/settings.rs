//! What memhold puts into Claude Code's two files, and takes out again.

use clap::ValueEnum;
use serde_json::{Map, Value, json};

use crate::Context;
use crate::commands::hook::Event;

type Fields = Map<String, Value>;
/// Views a value as an array or an object, if it is one.
type Cast<T> = fn(&mut Value) -> Option<&mut T>;
/// The key whose value is not of the kind that Claude Code expects.
pub type WrongType = String;

const SERVER: &str = "memhold";
const TOOLS: &str = "mcp__memhold";
pub const UPLOAD_FLAG: &str = "--upload-transcripts";
pub const RECALL_FLAG: &str = "--recall";
pub const STRICT_FLAG: &str = "--strict";
pub const BUILTIN_MEMORY: &str = "autoMemoryEnabled";

fn object<'a>(fields: &'a mut Fields, key: &str) -> Result<&'a mut Fields, WrongType> {
    fields.entry(key).or_insert_with(|| json!({})).as_object_mut().ok_or_else(|| key.into())
}

fn array<'a>(fields: &'a mut Fields, key: &str) -> Result<&'a mut Vec<Value>, WrongType> {
    fields.entry(key).or_insert_with(|| json!([])).as_array_mut().ok_or_else(|| key.into())
}

/// Changes a value, and drops it if that leaves it empty.
fn prune<T>(fields: &mut Fields, key: &str, cast: Cast<T>, change: impl FnOnce(&mut T)) {
    let Some(value) = fields.get_mut(key) else { return };
    let before = value.clone();
    let Some(contents) = cast(value) else { return };
    change(contents);
    if *value != before && [json!([]), json!({})].contains(value) {
        fields.shift_remove(key);
    }
}

fn add_to_list(fields: &mut Fields, key: &str, name: &str) -> Result<(), WrongType> {
    let list = array(fields, key)?;
    if !list.contains(&json!(name)) {
        list.push(json!(name));
    }
    Ok(())
}

fn remove_from_list(fields: &mut Fields, key: &str, name: &str) {
    prune(fields, key, Value::as_array_mut, |list| list.retain(|it| it != name));
}

/// The words of a hook's command, if it runs `memhold hook`.
fn hook_words(hook: &Value) -> Option<Vec<String>> {
    let words = shlex::split(hook["command"].as_str()?)?;
    let program = words.first()?.rsplit('/').next()?;
    (program.starts_with("memhold") && words.get(1)? == "hook").then_some(words)
}

/// The words after a subcommand that `setup` does not write, and so are the user's.
fn users_words(words: &[String]) -> Vec<&str> {
    let mut words = words.iter().map(String::as_str);
    let mut theirs = Vec::new();
    while let Some(word) = words.next() {
        match word {
            UPLOAD_FLAG | RECALL_FLAG | STRICT_FLAG => {}
            flag if Context::PORTABLE_FLAGS.contains(&flag) => drop(words.next()),
            word => theirs.push(word),
        }
    }
    theirs
}

/// Returns [`hook_words`] only if the user has added nothing to the command.
fn own_words(hook: &Value) -> Option<Vec<String>> {
    hook_words(hook).filter(|words| users_words(words.get(3..).unwrap_or_default()).is_empty())
}

pub fn server_args(servers: &Fields) -> Vec<String> {
    let args = servers.get("mcpServers").map(|servers| servers[SERVER]["args"].clone());
    args.and_then(|args| serde_json::from_value(args).ok()).unwrap_or_default()
}

/// The settings that would keep Claude Code from using what `setup` adds.
pub fn obstacles(settings: &Fields) -> impl Iterator<Item = &'static str> {
    let disabled = settings.get("disabledMcpjsonServers").and_then(Value::as_array);
    let has_no_server = disabled.is_some_and(|servers| servers.contains(&json!(SERVER)));
    let has_no_hooks = settings.get("disableAllHooks") == Some(&json!(true));
    [has_no_server.then_some("disabledMcpjsonServers"), has_no_hooks.then_some("disableAllHooks")]
        .into_iter()
        .flatten()
}

fn hooks_in(groups: &Value) -> impl Iterator<Item = &Value> {
    groups.as_array().into_iter().flatten().filter_map(|group| group["hooks"].as_array()).flatten()
}

/// Says whether one of the hooks that `setup` wrote has this flag.
pub fn has_flag(settings: &Fields, flag: &str) -> bool {
    let events = settings.get("hooks").and_then(Value::as_object).into_iter().flat_map(Map::values);
    events.flat_map(hooks_in).filter_map(own_words).flatten().any(|word| word == flag)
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

/// How Claude Code is to run memhold.
pub struct Launch {
    pub program: String,
    /// These flags say where the daemon is, and who calls.
    pub flags: Vec<String>,
    pub strict: bool,
    pub uploads: bool,
    pub recalls: bool,
}

impl Launch {
    pub fn add_server(&self, servers: &mut Fields) -> Result<(), WrongType> {
        let earlier = server_args(servers);
        let args = ["mcp"].into_iter().chain(self.strict.then_some(STRICT_FLAG));
        let args = args.chain(self.flags.iter().map(String::as_str));
        let args = args.chain(users_words(earlier.get(1..).unwrap_or_default()));
        object(object(servers, "mcpServers")?, SERVER)?.extend([
            ("type".into(), json!("stdio")),
            ("command".into(), json!(self.program)),
            ("args".into(), args.collect()),
        ]);
        Ok(())
    }

    pub fn add_settings(&self, settings: &mut Fields) -> Result<(), WrongType> {
        add_to_list(settings, "enabledMcpjsonServers", SERVER)?;
        add_to_list(object(settings, "permissions")?, "allow", TOOLS)?;
        let events = object(settings, "hooks")?;
        for &event in Event::value_variants() {
            let name = event.name();
            let words = [&self.program, "hook", &name].into_iter();
            let words = words.chain(event.uploads().then_some(UPLOAD_FLAG));
            let words = words
                .chain((self.recalls && event == Event::UserPromptSubmit).then_some(RECALL_FLAG));
            let words: Vec<_> = words.chain(self.flags.iter().map(String::as_str)).collect();
            let present = events.get(&name).into_iter().flat_map(hooks_in);
            let present: Vec<_> = present.filter_map(own_words).collect();
            let is_wanted = self.uploads || !event.uploads();
            if is_wanted && present == [&words[..]] {
                continue;
            }
            remove_hook(events, event);
            let left = events.get(&name).into_iter().flat_map(hooks_in);
            let has_theirs = left.filter_map(hook_words).next().is_some();
            if is_wanted && !has_theirs {
                let command = shlex::try_join(words).map_err(|_| "command")?;
                let group = json!({ "hooks": [{ "type": "command", "command": command }] });
                array(events, &name)?.push(group);
            }
        }
        Ok(())
    }
}

pub fn remove_server(servers: &mut Fields) {
    prune(servers, "mcpServers", Value::as_object_mut, |servers| _ = servers.shift_remove(SERVER));
}

pub fn remove_settings(settings: &mut Fields) {
    remove_from_list(settings, "enabledMcpjsonServers", SERVER);
    prune(settings, "permissions", Value::as_object_mut, |permissions| {
        remove_from_list(permissions, "allow", TOOLS);
    });
    prune(settings, "hooks", Value::as_object_mut, |events| {
        for &event in Event::value_variants() {
            remove_hook(events, event);
        }
    });
}

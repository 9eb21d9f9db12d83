//! opencode's files, which are the user's and hold for every repository. It has no hooks, so a plugin
//! runs them in its place.

use serde_json::{Value, json};

use super::file::File;
use super::json::{self, Fields, JsonFile, WrongType, object};
use super::launch::{Launch, SERVER};
use super::{Settings, folder_in};
use crate::Result;

const PLUGIN: &str = include_str!("opencode.mjs");
/// The plugin's line that holds each event's command line.
const HOOKS: &str = "const HOOKS = ";

pub struct Opencode {
    config: JsonFile,
    plugin: File,
}

impl Opencode {
    pub fn read() -> Result<Self> {
        let folder = folder_in("XDG_CONFIG_HOME", ".config")?.join("opencode");
        let with_comments = Some(folder.join("opencode.jsonc")).filter(|file| file.exists());
        let config = with_comments.unwrap_or_else(|| folder.join("opencode.json"));
        let plugin = File::read(folder.join("plugins/memhold.js"))?;
        Ok(Self { config: JsonFile::read_with_comments(config)?, plugin })
    }

    fn command(&self) -> Vec<String> {
        json::words(json::at(&self.config.fields, &["mcp", SERVER, "command"]))
    }

    fn add_server(&mut self, launch: &Launch) -> Result<(), WrongType> {
        let args = launch.server_args(self.command().get(1..).unwrap_or_default());
        let server = object(object(&mut self.config.fields, "mcp")?, SERVER)?;
        if server.contains_key("url") {
            return Err(SERVER.into());
        }
        let command = [vec![launch.program.clone()], args].concat();
        server.extend([("type".into(), json!("local")), ("command".into(), json!(command))]);
        Ok(())
    }
}

impl Settings for Opencode {
    fn words(&self) -> Vec<String> {
        let line = self.plugin.saved.lines().find_map(|line| line.strip_prefix(HOOKS));
        let hooks =
            line.and_then(|it| serde_json::from_str::<Fields>(it.trim_end_matches(';')).ok());
        let hooks = hooks.iter().flat_map(Fields::values).flat_map(json::words);
        self.command().into_iter().chain(hooks).collect()
    }

    fn obstacles(&self) -> Vec<String> {
        let is_off = json::at(&self.config.fields, &["mcp", SERVER, "enabled"]) == false;
        let path = self.config.file.path.display();
        Vec::from_iter(is_off.then(|| format!("mcp.{SERVER}.enabled in {path}")))
    }

    fn change(&mut self, launch: Option<&Launch>) -> Result<Vec<File>> {
        if !self.plugin.saved.is_empty() && !self.plugin.saved.contains(HOOKS) {
            return Err(self.plugin.flaw("is a plugin that setup did not write"));
        }
        let mut plugin = String::new();
        if let Some(launch) = launch {
            self.add_server(launch).map_err(|key| self.config.wrong_type(&key))?;
            let events = launch.harness.events().iter();
            let hooks = events.filter_map(|it| Some((it.name(), json!(launch.hook(*it)?))));
            let line = format!("{HOOKS}{};", Value::Object(hooks.collect()));
            plugin = PLUGIN.replacen(&format!("{HOOKS}{{}};"), &line, 1);
        } else {
            json::remove(&mut self.config.fields, &["mcp", SERVER]);
        }
        Ok(vec![self.config.changed()?, self.plugin.with_text(&plugin)])
    }
}

//! Gemini CLI's settings, which are the user's and hold for every repository.

use serde_json::json;

use super::file::File;
use super::json::{self, JsonFile, WrongType, object};
use super::launch::{self, Launch, SERVER};
use super::{Settings, folder_in};
use crate::Result;
use crate::commands::hook::Harness;
use crate::context::variable;

const TOKEN: &str = "MEMHOLD_TOKEN";

pub struct Gemini(JsonFile);

impl Gemini {
    pub fn read() -> Result<Self> {
        let file = folder_in("GEMINI_CLI_HOME", "")?.join(".gemini/settings.json");
        JsonFile::read_with_comments(file).map(Self)
    }

    fn args(&self) -> Vec<String> {
        json::words(json::at(&self.0.fields, &["mcpServers", SERVER, "args"]))
    }

    fn add(&mut self, launch: &Launch) -> Result<(), WrongType> {
        let args = launch.server_args(&self.args());
        let server = object(object(&mut self.0.fields, "mcpServers")?, SERVER)?;
        if server.contains_key("url") || server.contains_key("httpUrl") {
            return Err(SERVER.into());
        }
        server.extend([("command".into(), json!(launch.program)), ("args".into(), json!(args))]);
        // Without this a headless run is offered none of the tools.
        server.entry("trust").or_insert(json!(true));
        // Gemini CLI keeps variables with such names from its servers, unless they ask.
        if variable(TOKEN).is_some() {
            object(server, "env")?.entry(TOKEN).or_insert(json!(format!("${TOKEN}")));
        }
        launch.add_hooks(&mut self.0.fields)
    }
}

impl Settings for Gemini {
    fn words(&self) -> Vec<String> {
        [self.args(), launch::words_in_hooks(&self.0.fields)].concat()
    }

    fn obstacles(&self) -> Vec<String> {
        let has_no_hooks = json::at(&self.0.fields, &["hooksConfig", "enabled"]) == false;
        let path = self.0.file.path.display();
        Vec::from_iter(has_no_hooks.then(|| format!("hooksConfig.enabled in {path}")))
    }

    fn change(&mut self, launch: Option<&Launch>) -> Result<Vec<File>> {
        if let Some(launch) = launch {
            self.add(launch).map_err(|key| self.0.wrong_type(&key))?;
        } else {
            json::remove(&mut self.0.fields, &["mcpServers", SERVER]);
            launch::remove_hooks(&mut self.0.fields, Harness::Gemini);
        }
        Ok(vec![self.0.changed()?])
    }
}

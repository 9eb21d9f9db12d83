//! Codex's files, which are the user's and hold for every repository.

use toml_edit::{Array, DocumentMut, Item, Table, TableLike, value};

use super::file::File;
use super::json::JsonFile;
use super::launch::{self, Launch, SERVER};
use super::{Settings, folder_in};
use crate::Result;
use crate::commands::hook::Harness;

const SERVERS: &str = "mcp_servers";
/// Codex gives a server only the variables that it asks for. Without these, the server could reach
/// another store than the hooks do.
const VARIABLES: [&str; 10] = [
    "MEMHOLD_ADDR",
    "MEMHOLD_AS",
    "MEMHOLD_CA_FILE",
    "MEMHOLD_DATA",
    crate::change::FENCE_VARIABLE,
    "MEMHOLD_PROFILE",
    "MEMHOLD_SESSION",
    "MEMHOLD_TOKEN",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
];

pub struct Codex {
    file: File,
    config: DocumentMut,
    hooks: JsonFile,
}

fn table<'a>(parent: &'a mut dyn TableLike, key: &str) -> Option<&'a mut dyn TableLike> {
    let mut new = Table::new();
    new.set_implicit(true);
    if !parent.contains_key(key) {
        parent.insert(key, Item::Table(new));
    }
    parent.get_mut(key)?.as_table_like_mut()
}

impl Codex {
    pub fn read() -> Result<Self> {
        let folder = folder_in("CODEX_HOME", ".codex")?;
        let file = File::read(folder.join("config.toml"))?;
        let config =
            file.saved.parse().map_err(|error| file.flaw(&format!("is not TOML: {error}")))?;
        Ok(Self { file, config, hooks: JsonFile::read(folder.join("hooks.json"))? })
    }

    fn args(&self) -> Vec<String> {
        let args = || self.config.get(SERVERS)?.get(SERVER)?.get("args")?.as_array();
        args().into_iter().flatten().filter_map(|it| it.as_str().map(str::to_owned)).collect()
    }

    /// Returns `None` if the server is there in a form that `setup` does not write.
    fn add_server(&mut self, launch: &Launch) -> Option<()> {
        let args = launch.server_args(&self.args());
        let is_same = args == self.args();
        let server = table(table(self.config.as_table_mut(), SERVERS)?, SERVER)?;
        if server.get("command").and_then(Item::as_str) != Some(&launch.program) {
            server.insert("command", value(&launch.program));
        }
        if !is_same {
            server.insert("args", value(Array::from_iter(args)));
        }
        // Nobody is there to approve a call of `codex exec`.
        server.entry("default_tools_approval_mode").or_insert(value("approve"));
        let passed = server.entry("env_vars").or_insert(value(Array::new())).as_array_mut()?;
        for name in VARIABLES {
            if !passed.iter().any(|it| it.as_str() == Some(name)) {
                passed.push(name);
            }
        }
        (!server.contains_key("url")).then_some(())
    }
}

impl Settings for Codex {
    fn words(&self) -> Vec<String> {
        [self.args(), launch::words_in_hooks(&self.hooks.fields)].concat()
    }

    fn obstacles(&self) -> Vec<String> {
        let keys: [&[&str]; 2] = [&["features", "hooks"], &[SERVERS, SERVER, "enabled"]];
        let setting =
            |keys: &[&str]| keys.iter().try_fold(self.config.as_item(), |it, key| it.get(key));
        let off =
            keys.into_iter().filter(|keys| setting(keys).and_then(Item::as_bool) == Some(false));
        off.map(|keys| format!("{} in {}", keys.join("."), self.file.path.display())).collect()
    }

    fn next_step(&self) -> Option<&'static str> {
        Some(
            "Codex skips hooks until you trust them. Start it, and review them with /hooks: until then it has the tools and no brief.",
        )
    }

    fn change(&mut self, launch: Option<&Launch>) -> Result<Vec<File>> {
        let before = self.config.to_string();
        if let Some(launch) = launch {
            let flaw = "has a server named memhold that is not a command";
            self.add_server(launch).ok_or_else(|| self.file.flaw(flaw))?;
            launch.add_hooks(&mut self.hooks.fields).map_err(|key| self.hooks.wrong_type(&key))?;
        } else {
            if let Some(servers) = self.config.get_mut(SERVERS).and_then(Item::as_table_like_mut) {
                servers.remove(SERVER);
            }
            launch::remove_hooks(&mut self.hooks.fields, Harness::Codex);
        }
        let text = self.config.to_string();
        let config = if text == before { self.file.clone() } else { self.file.with_text(&text) };
        Ok(vec![config, self.hooks.changed()?])
    }
}

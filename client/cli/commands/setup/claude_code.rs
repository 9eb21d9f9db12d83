//! Claude Code's files for one repository.
//!
//! A team commits `.mcp.json`, so the server there names no path and no person. The user's own file has
//! the same server with the personal flags. Claude Code prefers that one, and finds it from every worktree.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::builtin::{Builtin, is_disabled};
use super::file::File;
use super::json::{self, Fields, JsonFile, WrongType, object};
use super::launch::{self, Launch, SERVER, STRICT_FLAG};
use super::{Settings, folder_in};
use crate::commands::hook::Harness;
use crate::local::repository::{Repository, git};
use crate::{Error, Result};

const SETTINGS: &str = ".claude/settings.local.json";
const EXCLUSION: &str = "# memhold: one person's hooks\n**/.claude/settings.local.json\n";
const TOOLS: &str = "mcp__memhold";

pub struct ClaudeCode {
    servers: JsonFile,
    settings: JsonFile,
    user: JsonFile,
    /// The name by which the user's file knows the repository.
    key: String,
    /// The repository's own list of what git ignores, which is never committed.
    exclude: Option<File>,
    is_ignored: bool,
    is_committed: bool,
    /// The team has committed `.mcp.json`.
    is_shared: bool,
    builtin: Builtin,
    data: PathBuf,
}

fn set_server(server: &mut Fields, launch: &Launch) {
    let args = launch.server_args(&json::words(json::at(server, &["args"])));
    server.extend([
        ("type".into(), json!("stdio")),
        ("command".into(), json!(launch.program)),
        ("args".into(), json!(args)),
        // Otherwise the model has to search for the tools before its first call.
        ("alwaysLoad".into(), json!(true)),
    ]);
}

fn add_settings(settings: &mut Fields, launch: &Launch) -> Result<(), WrongType> {
    json::add_to_list(settings, "enabledMcpjsonServers", SERVER)?;
    json::add_to_list(object(settings, "permissions")?, "allow", TOOLS)?;
    launch.add_hooks(settings)
}

/// Says whether git has the file, or the one that it is a link to in the same repository. A link to
/// another repository is the user's own way of keeping its settings.
async fn is_committed(file: &Path) -> bool {
    let Ok(real) = file.canonicalize() else { return false };
    let top = file.ancestors().find(|it| it.join(".git").exists()).unwrap_or(file);
    let tracked = ["--literal-pathspecs", "ls-files", "--error-unmatch", &real.to_string_lossy()];
    git(top, &tracked).await.is_some()
}

impl ClaudeCode {
    pub async fn read(folder: &Path, data: &Path) -> Result<Self> {
        let repository = Repository::of(folder);
        // The main worktree's settings hold in the others. Release 0.1.0 wrote them wherever
        // it was run.
        let has_main = repository.git_folder.as_ref() != Some(&repository.main);
        let is_set_up_here =
            !launch::words_in_hooks(&JsonFile::read(folder.join(SETTINGS))?.fields).is_empty();
        let top = match () {
            _ if is_set_up_here => folder,
            _ if has_main => &repository.main,
            _ => &repository.worktree,
        };
        let exclude = repository.git_folder.as_ref().map(|it| File::read(it.join("info/exclude")));
        let mut user = JsonFile::read(folder_in("CLAUDE_CONFIG_DIR", "")?.join(".claude.json"))?;
        user.file.mode = 0o600;
        Ok(Self {
            servers: JsonFile::read(folder.join(".mcp.json"))?,
            settings: JsonFile::read(top.join(SETTINGS))?,
            user,
            key: repository.main.to_string_lossy().into_owned(),
            exclude: exclude.transpose()?,
            is_ignored: git(top, &["check-ignore", "--no-index", SETTINGS]).await.is_some(),
            is_committed: is_committed(&top.join(SETTINGS)).await,
            is_shared: is_committed(&folder.join(".mcp.json")).await,
            builtin: Builtin::read(data, top)?,
            data: data.to_owned(),
        })
    }

    fn add(&mut self, launch: &Launch) -> Result<()> {
        let is_personal = launch.program != "memhold"
            || !launch.flags.is_empty()
            || launch.disables_builtin == Some(true);
        if self.is_committed && is_personal {
            let path = self.settings.file.path.display();
            let message = format!("{path} is in git, so your teammates would get your settings");
            return Err(Error::invalid(
                message,
                "take it out with `git rm --cached`, and commit that",
            ));
        }
        let shared =
            object(&mut self.servers.fields, "mcpServers").and_then(|it| object(it, SERVER));
        let shared = shared.map(|server| {
            set_server(server, &launch.impersonal());
            server.clone()
        });
        let shared = shared.map_err(|key| self.servers.wrong_type(&key))?;
        let own = ["projects", &self.key, "mcpServers", SERVER];
        let own = own.iter().try_fold(&mut self.user.fields, |fields, key| object(fields, key));
        let own = own.map(|server| {
            // It hides the shared server, so it starts with whatever the team has added to that.
            if server.is_empty() {
                *server = shared;
            }
            set_server(server, launch);
        });
        own.map_err(|key| self.user.wrong_type(&key))?;
        add_settings(&mut self.settings.fields, launch)
            .map_err(|key| self.settings.wrong_type(&key))
    }

    fn remove(&mut self) {
        json::remove(&mut self.servers.fields, &["mcpServers", SERVER]);
        json::remove(&mut self.user.fields, &["projects", &self.key, "mcpServers", SERVER]);
        let settings = &mut self.settings.fields;
        json::remove_from_list(settings, "enabledMcpjsonServers", SERVER);
        json::prune(settings, "permissions", Value::as_object_mut, |permissions| {
            json::remove_from_list(permissions, "allow", TOOLS);
        });
        launch::remove_hooks(settings, Harness::ClaudeCode);
    }

    /// Keeps the settings out of git for as long as there are any.
    fn exclusion(&self) -> Option<File> {
        let file = self.exclude.as_ref()?;
        let is_listed = file.saved.contains(EXCLUSION);
        if self.settings.fields.is_empty() {
            return is_listed.then(|| file.with_text(&file.saved.replace(EXCLUSION, "")));
        }
        let end = if file.saved.is_empty() || file.saved.ends_with('\n') { "" } else { "\n" };
        let is_needed = !(is_listed || self.is_ignored || self.words().is_empty());
        is_needed.then(|| file.with_text(&format!("{}{end}{EXCLUSION}", file.saved)))
    }
}

impl Settings for ClaudeCode {
    /// What came with a clone is another person's, so it says nothing of who calls.
    fn words(&self) -> Vec<String> {
        let own = ["projects", &self.key, "mcpServers", SERVER, "args"];
        let mut words = json::words(json::at(&self.user.fields, &own));
        let is_choice = |word: &String| {
            [launch::UPLOAD_FLAG, launch::RECALL_FLAG, STRICT_FLAG].contains(&&**word)
        };
        let hooks = launch::words_in_hooks(&self.settings.fields).into_iter();
        words.extend(hooks.filter(|word| !self.is_committed || is_choice(word)));
        let shared = json::words(json::at(&self.servers.fields, &["mcpServers", SERVER, "args"]));
        words.extend(shared.into_iter().filter(is_choice));
        words
    }

    fn has_builtin_memory(&self) -> bool {
        !is_disabled(&self.settings)
    }

    fn obstacles(&self) -> Vec<String> {
        let setting = |key| json::at(&self.settings.fields, &[key]);
        let has_no_server = json::words(setting("disabledMcpjsonServers")).contains(&SERVER.into());
        let keys = [
            ("disabledMcpjsonServers", has_no_server),
            ("disableAllHooks", setting("disableAllHooks") == true),
        ];
        let path = self.settings.file.path.display();
        keys.iter()
            .filter(|(_, is_set)| *is_set)
            .map(|(key, _)| format!("{key} in {path}"))
            .collect()
    }

    fn change(&mut self, launch: Option<&Launch>) -> Result<Vec<File>> {
        match launch {
            Some(launch) => self.add(launch)?,
            None => self.remove(),
        }
        match launch.map_or(Some(false), |launch| launch.disables_builtin) {
            Some(true) => self.builtin.disable(&mut self.settings),
            Some(false) => self.builtin.restore(&mut self.settings),
            None => {}
        }
        let files = [&self.servers, &self.settings, &self.user].into_iter().map(JsonFile::changed);
        files.chain(self.exclusion().map(Ok)).collect()
    }

    fn after_removal(&self) -> Option<&'static str> {
        let has_changed = self.servers.changed().is_ok_and(|file| file.is_changed());
        (self.is_shared && has_changed).then_some(
            "Your team shares .mcp.json. If others still use memhold, run `git restore .mcp.json`.",
        )
    }

    fn save_state(&self) -> Result<()> {
        self.builtin.save(&self.data)
    }
}

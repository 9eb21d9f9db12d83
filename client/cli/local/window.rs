//! What the hooks keep about a coding agent's session, and how the MCP server learns which one it serves.
//!
//! Claude Code tells its MCP servers the session's id only when it starts them, and `/clear` or
//! `/resume` changes it. Gemini CLI never tells them. The hooks are told each time, so they leave it
//! under the agent's process id.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use memhold_client::Sha256;
use serde::{Deserialize, Serialize};

use crate::Result;

const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);
const FOLDER: &str = "sessions";

/// How far a session has been told of what happens.
#[derive(Serialize, Deserialize)]
pub struct Notified {
    pub revision: u64,
    pub proposals: u32,
    /// The hashes of the sentences that recall has shown it.
    #[serde(default)]
    pub recalled: Vec<u64>,
}

impl Notified {
    fn file(data: &Path, session: &str) -> Result<PathBuf> {
        Ok(super::folder(data, FOLDER)?.join(Sha256::of(session).to_string()))
    }

    pub fn load(data: &Path, session: &str) -> Result<Option<Self>> {
        // This state can be made again, so a damaged file counts as none.
        Ok(super::load(&Self::file(data, session)?).unwrap_or_default())
    }

    pub fn save(&self, data: &Path, session: &str) -> Result<()> {
        super::save(&Self::file(data, session)?, self)
    }
}

#[derive(Serialize, Deserialize)]
struct Window {
    session: String,
}

/// Records, from a hook, which session the agent with this process id is in now.
pub fn enter(data: &Path, window: u32, session: &str) -> Result<()> {
    let file = super::folder(data, FOLDER)?.join(format!("window-{window}"));
    super::save(&file, &Window { session: session.to_owned() })
}

/// Finds the present session of the window that started this MCP server at `started`.
pub fn session(data: &Path, started: SystemTime) -> Option<String> {
    let given = std::env::var("CLAUDE_CODE_SESSION_ID").ok().filter(|id| !id.is_empty());
    let window = std::os::unix::process::parent_id();
    let file = data.join("local").join(FOLDER).join(format!("window-{window}"));
    // An older note may be from another process that had this id. A window's first hook can run a
    // moment before its servers start.
    let since = if given.is_some() { started } else { started - Duration::from_secs(60) };
    let is_current =
        fs::metadata(&file).and_then(|file| file.modified()).is_ok_and(|at| at >= since);
    let noted = super::load(&file).unwrap_or_default().filter(|_| is_current);
    noted.map(|window: Window| window.session).or(given)
}

/// Removes what was kept of sessions that have long been idle.
pub fn remove_idle(data: &Path) {
    for entry in fs::read_dir(data.join("local").join(FOLDER)).into_iter().flatten().flatten() {
        let age = entry.metadata().and_then(|file| file.modified()).map(|at| at.elapsed());
        if matches!(age, Ok(Ok(age)) if age > KEPT_FOR) {
            // Another hook may have been quicker.
            let _ = fs::remove_file(entry.path());
        }
    }
}

//! Finds the folders in which Claude Code keeps its own memory for a project. One setting switches all
//! of them off, so all are offered for import.

use std::path::{Path, PathBuf};

use super::folder_in;
use super::json::JsonFile;
use crate::commands::hook::in_home;
use crate::context::variable;
use crate::local::repository::Repository;

/// Claude Code cuts a longer name here, and adds a hash of the path.
const NAME_UNITS: usize = 200;

pub struct Memory {
    pub folder: PathBuf,
    /// Where it goes among the imported notes.
    pub subfolder: &'static str,
}

impl Memory {
    pub fn list(memories: &[Self]) -> String {
        memories.iter().map(|it| it.folder.to_string_lossy()).collect::<Vec<_>>().join(" and ")
    }
}

/// Returns the name that Claude Code gives a project: its path, with a dash for each UTF-16 unit that
/// is no letter or digit.
fn name_of(project: &Path) -> String {
    let units: Vec<_> = project.to_string_lossy().encode_utf16().map(u32::from).collect();
    let plain =
        |unit: &u32| char::from_u32(*unit).filter(char::is_ascii_alphanumeric).unwrap_or('-');
    let name: String = units.iter().take(NAME_UNITS).map(plain).collect();
    if units.len() <= NAME_UNITS {
        return name;
    }
    let hash =
        units.iter().fold(0_i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(*unit as i32));
    let rests =
        std::iter::successors(Some(hash.unsigned_abs()), |it| (*it >= 36).then_some(it / 36));
    let digits: Vec<_> = rests.filter_map(|rest| char::from_digit(rest % 36, 36)).collect();
    format!("{name}-{}", digits.iter().rev().collect::<String>())
}

fn holds_anything(folder: &Path) -> bool {
    folder.read_dir().is_ok_and(|mut entries| entries.next().is_some())
}

/// Returns the project's folder and then its subagents', of those that hold anything.
pub fn find(folder: &Path) -> Vec<Memory> {
    let Ok(home) = folder_in("CLAUDE_CONFIG_DIR", ".claude") else { return Vec::new() };
    let repository = Repository::of(folder);
    let settings = ["settings.local.json", "settings.json"]
        .into_iter()
        .flat_map(|name| [folder, &repository.main].map(|top| top.join(".claude").join(name)));
    let chosen = settings.chain([home.join("settings.json")]).find_map(|file| {
        let settings = JsonFile::read(file).ok()?.fields;
        Some(folder.join(in_home(Path::new(settings.get("autoMemoryDirectory")?.as_str()?))))
    });
    let named = variable("CLAUDE_CODE_PROJECT_DIR_NAME");
    let mut names = Vec::from_iter(named.into_iter().chain([name_of(&repository.main)]));
    // Claude Code follows that variable only beside the one that moves its folder.
    if variable("CLAUDE_CONFIG_DIR").is_none() {
        names.reverse();
    }
    let mut usual = names.iter().map(|name| home.join("projects").join(name).join("memory"));
    let own = chosen.or_else(|| usual.find(|it| holds_anything(it)));
    let of_subagents = [
        (folder.join(".claude/agent-memory"), "subagents/"),
        (folder.join(".claude/agent-memory-local"), "subagents-local/"),
        (home.join("agent-memory"), "subagents-user/"),
    ];
    let all = own.map(|folder| (folder, "")).into_iter().chain(of_subagents);
    let found = all.filter(|(folder, _)| holds_anything(folder));
    found.map(|(folder, subfolder)| Memory { folder, subfolder }).collect()
}

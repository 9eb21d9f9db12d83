//! The names of the files that editors, git and other sync tools leave beside the real ones.
//! Import and the mirror make no page of such a file, since it repeats another's text.

pub const EDITORS: &str = "an editor's backup or temporary file";

/// Dropbox, Nextcloud, Obsidian Sync and Seafile put these words in the brackets of a conflict
/// copy.
const BRACKETED: [&str; 3] = ["conflicted copy", "case conflict", "sfconflict "];

fn name_of(file: &str) -> &str {
    file.rsplit('/').next().unwrap_or_default()
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
}

/// Whether an editor makes the file on its way to a save. The mirror copies these neither way.
pub fn is_editors(file: &str) -> bool {
    let name = name_of(file);
    let endings = ["~", ".swp", ".swx", ".tmp", ".crswap", "___jb_tmp___", "___jb_old___"];
    endings.iter().any(|ending| name.ends_with(ending))
        || (name.starts_with('#') && name.ends_with('#'))
        || name.split_once(".tmp.").is_some_and(|(_, rest)| starts_with_digit(rest))
        || name == "4913"
}

/// `git mergetool` puts the side and its process id before the extension: `plan_LOCAL_4711.md`.
fn is_mergetools(name: &str) -> bool {
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    let sides = ["_BACKUP", "_BASE", "_LOCAL", "_REMOTE", "_LOCAL_LCONFL", "_REMOTE_RCONFL"];
    stem.rsplit_once('_').is_some_and(|(rest, id)| {
        id.parse::<u32>().is_ok() && sides.iter().any(|side| rest.ends_with(side))
    })
}

fn is_conflict_copy(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let bracketed = name.split_once(" (").and_then(|(_, rest)| rest.rsplit_once(')'));
    let is_dated = |mark| {
        let date = name.split_once(mark).and_then(|(_, rest)| rest.get(..8));
        date.is_some_and(|date| date.bytes().all(|byte| byte.is_ascii_digit()))
    };
    is_dated(".sync-conflict-")
        || is_dated("_conflict-")
        || bracketed.is_some_and(|(inside, _)| BRACKETED.iter().any(|mark| inside.contains(mark)))
}

/// Says what kind of leftover the file is, if it is one.
pub fn describe(file: &str) -> Option<&'static str> {
    let name = name_of(file);
    let extension = name.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase());
    match extension.as_deref() {
        _ if is_editors(file) => Some(EDITORS),
        _ if name.starts_with("~$") => Some("Office's lock file"),
        Some("bak" | "save" | "swo" | "swn") => Some("a backup copy"),
        Some("orig" | "rej") => Some("left over from a merge or a patch"),
        _ if name.ends_with("~HEAD") => Some("left over from a merge"),
        _ if is_mergetools(name) => Some("left over from git mergetool"),
        // These tools also copy whole folders.
        _ => file.split('/').any(is_conflict_copy).then_some("another sync tool's conflict copy"),
    }
}

//! Finds the git repository that a folder is in, and the marks by which its clones know each other.
//!
//! The layout is read from `.git` itself, so a machine without git still finds it. The marks need git.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant, UNIX_EPOCH};

use memhold_client::Sha256;
use memhold_model::markdown::cut;
use memhold_model::project::{Project, ProjectName, REMOTE_DIGITS, ROOT_DIGITS};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// A hook has two seconds in all.
const GIT_TIME: Duration = Duration::from_secs(1);
/// A first commit that took longer than this to find is remembered.
const SLOW: Duration = Duration::from_millis(100);
/// A clone of a folder on this machine takes that one's remote, through this many clones.
const CLONES: usize = 4;

/// The folder that the coding agent was started in, or else the working directory.
pub fn start_folder(given: Option<&Path>) -> Result<PathBuf> {
    let named = std::env::var_os("CLAUDE_PROJECT_DIR").filter(|folder| !folder.is_empty());
    let folder = given.or(named.as_deref().map(Path::new)).unwrap_or(Path::new("."));
    fs::canonicalize(folder).map_err(|error| {
        let message = format!("cannot find the project {}: {error}", folder.display());
        Error::usage(message, "name its folder with --project")
    })
}

/// Keeps the words of a text that are safe in a name, with dashes between them.
pub fn plain_name(text: &str) -> String {
    let words = text.split(|c: char| !(c.is_alphanumeric() || "_.".contains(c)));
    cut(&words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-"), 60).to_owned()
}

fn digits(text: &str, count: usize) -> String {
    cut(&Sha256::of(text).to_string(), count).to_owned()
}

/// Returns what git prints, or `None` if it fails, is missing or takes too long.
pub async fn git(folder: &Path, arguments: &[&str]) -> Option<String> {
    let mut git = tokio::process::Command::new("git");
    // A repository's own settings could otherwise name a program to run.
    git.args(["-c", "core.fsmonitor="]).args(arguments).current_dir(folder);
    git.stdin(Stdio::null()).kill_on_drop(true);
    let output = tokio::time::timeout(GIT_TIME, git.output()).await.ok()?.ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Gives the host and the path of a remote, which are the same over SSH and HTTPS. Gives `None` for
/// a folder on this machine.
fn hosted(url: &str) -> Option<String> {
    let (host, path) = match url.split_once("://") {
        Some((_, rest)) => rest.split_once('/'),
        None => url.split_once(':').filter(|(host, _)| !host.contains('/')),
    }?;
    let host = host.rsplit('@').next()?.split(':').next().filter(|host| !host.is_empty())?;
    Some(format!("{host}/{}", path.trim_matches('/').trim_end_matches(".git")).to_lowercase())
}

/// The first commit that a long search found, or nothing if it ran out of time.
#[derive(Serialize, Deserialize)]
struct SavedRoot {
    root: String,
}

/// A repository with all its worktrees, or else a folder that is in none.
pub struct Repository {
    /// The top of the worktree that the folder is in.
    pub worktree: PathBuf,
    /// The main worktree or, where there is none, the bare repository.
    pub main: PathBuf,
    /// The `.git` folder that all worktrees share.
    pub git_folder: Option<PathBuf>,
}

impl Repository {
    pub fn of(folder: &Path) -> Self {
        let Some(top) = folder.ancestors().find(|folder| folder.join(".git").exists()) else {
            return Self { worktree: folder.into(), main: folder.into(), git_folder: None };
        };
        let named_in = |file: PathBuf, prefix| {
            let text = fs::read_to_string(&file).ok()?;
            fs::canonicalize(file.parent()?.join(text.strip_prefix(prefix)?.trim())).ok()
        };
        let own = named_in(top.join(".git"), "gitdir:").unwrap_or_else(|| top.join(".git"));
        let common = named_in(own.join("commondir"), "");
        let main = match &common {
            Some(common) => common.parent().filter(|_| common.ends_with(".git")).unwrap_or(common),
            None => top,
        };
        Self { worktree: top.into(), main: main.into(), git_folder: Some(common.unwrap_or(own)) }
    }

    /// The folder that a person would call the project, which is the one around a hidden bare repository.
    pub fn top(&self) -> &Path {
        let is_hidden = self.main.file_name().is_some_and(|it| it.as_encoded_bytes()[0] == b'.');
        let is_bare = self.git_folder.as_ref() == Some(&self.main);
        self.main.parent().filter(|_| is_hidden && is_bare).unwrap_or(&self.main)
    }

    /// Tells the folder from every other, and stays the same when it is moved. An inode alone would
    /// not do, since the next folder that is made often gets a removed one's.
    pub fn birth(&self) -> Option<String> {
        let folder = fs::metadata(self.top()).ok()?;
        let made = folder.created().ok()?.duration_since(UNIX_EPOCH).ok()?;
        Some(digits(&format!("{} {}", folder.ino(), made.as_nanos()), 16))
    }

    fn title(&self) -> String {
        let name = self.top().file_name().unwrap_or_default().to_string_lossy();
        plain_name(name.trim_end_matches(".git"))
    }

    /// Returns the name that all clones agree on, if git knows of a commit or a remote.
    pub async fn name(&self, data: &Path) -> Option<ProjectName> {
        let mut name = ProjectName { title: self.title(), root: "".into(), remote: "".into() };
        let (mut git_folder, mut top) = (self.git_folder.clone()?, self.top().to_owned());
        for _ in 0..CLONES {
            let wanted = r"^(memhold\.project|remote\..*\.url)$";
            let listed = git(&git_folder, &["--git-dir=.", "config", "--get-regexp", wanted]).await;
            let settings =
                listed.iter().flat_map(|it| it.lines()).filter_map(|it| it.split_once(' '));
            let setting = |key| settings.clone().rfind(|it| it.0 == key).map(|it| it.1);
            if let Some(title) = setting("memhold.project").map(plain_name) {
                let root = digits(&title.to_lowercase(), ROOT_DIGITS);
                return ProjectName::parse(&title).or(Some(ProjectName { title, root, ..name }));
            }
            if name.root.is_empty() {
                name.root = self.root(&git_folder, data).await;
            }
            let first = || settings.clone().next().map(|it| it.1);
            let Some(url) = setting("remote.origin.url").or_else(first) else { break };
            if let Some(address) = hosted(url) {
                name.title = plain_name(address.rsplit('/').next().unwrap_or_default());
                name.remote = digits(&address, REMOTE_DIGITS);
                break;
            }
            top = top.join(url.trim_start_matches("file://"));
            git_folder = Some(top.join(".git")).filter(|it| it.is_dir()).unwrap_or(top.clone());
        }
        Some(name).filter(|name| !(name.root.is_empty() && name.remote.is_empty()))
    }

    /// Finds the first commit of the main line, so that a merged or an orphan branch changes nothing.
    async fn root(&self, git_folder: &Path, data: &Path) -> String {
        if git_folder.join("shallow").exists() {
            return String::new();
        }
        let birth = self.birth().unwrap_or_else(|| digits(&git_folder.to_string_lossy(), 16));
        if let Ok(Some(SavedRoot { root })) = super::load(&data.join("local/roots").join(&birth)) {
            return root;
        }
        let (started, mut found) = (Instant::now(), None);
        for tip in ["refs/remotes/origin/HEAD", "HEAD"] {
            let search =
                ["--git-dir=.", "rev-list", "--first-parent", "--max-parents=0", tip, "--"];
            if found.is_none() && started.elapsed() < GIT_TIME {
                found = git(git_folder, &search).await;
            }
        }
        let root = cut(found.as_deref().unwrap_or_default().trim(), ROOT_DIGITS).to_owned();
        if started.elapsed() > if root.is_empty() { GIT_TIME } else { SLOW } {
            // It can be found again, so a failure to save it is ignored.
            let saved = SavedRoot { root: root.clone() };
            let _ =
                super::folder(data, "roots").and_then(|it| super::save(&it.join(birth), &saved));
        }
        root
    }

    /// Returns the names of the project's folders in memory. The last is this folder's own, which is
    /// all that a repository has before its first commit.
    pub async fn project(&self, data: &Path) -> Project {
        let own = self.git_folder.as_ref().map(|folder| {
            let mark = self.birth().unwrap_or_else(|| folder.to_string_lossy().into());
            ProjectName { title: self.title(), root: digits(&mark, ROOT_DIGITS), remote: "".into() }
        });
        Project(self.name(data).await.into_iter().chain(own).collect())
    }
}

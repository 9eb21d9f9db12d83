//! The name of a repository's folders in memory, and when two names are of one repository.
//!
//! A name is a title and the repository's marks, as in `shop.1a2b3c4d-9e8f`. Each client works it out
//! from its own clone, so nobody has to register a project. Clones can differ in what they know: a
//! shallow one lacks the first commit, and a fork has another remote. So names are matched by their
//! marks, in the daemon for the brief and in the hooks for what they tell.

use std::fmt;

use crate::{AgentName, Path, Refusal, fold};

pub const ROOT_DIGITS: usize = 8;
pub const REMOTE_DIGITS: usize = 4;
/// A caller gives at most this many names for its project.
pub const NAMES: usize = 4;
const FOLDER: &str = "projects/";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProjectName {
    pub title: String,
    /// The start of the first commit's id, or empty.
    pub root: String,
    /// The start of the hash of the remote's address, or empty.
    pub remote: String,
}

impl ProjectName {
    /// Returns `None` for a name without marks, which is an ordinary folder's.
    pub fn parse(name: &str) -> Option<Self> {
        let (title, marks) = name.rsplit_once('.').filter(|_| !name.contains('/'))?;
        let (root, remote) = marks.split_once('-').unwrap_or((marks, ""));
        let is_mark = |mark: &str, digits| {
            mark.is_empty()
                || (mark.len() == digits && mark.bytes().all(|it| it.is_ascii_hexdigit()))
        };
        let name = Self { title: title.into(), root: fold(root), remote: fold(remote) };
        let is_valid = is_mark(root, ROOT_DIGITS) && is_mark(remote, REMOTE_DIGITS);
        (is_valid && !(root.is_empty() && remote.is_empty())).then_some(name)
    }

    /// Returns the project in whose shared or private folder a path is.
    fn of_path(path: &str) -> Option<Self> {
        let path = fold(path);
        let in_scratchpad = || Some(path.strip_prefix("agents/")?.split_once('/')?.1);
        Self::parse(in_scratchpad().unwrap_or(&path).strip_prefix(FOLDER)?.split_once('/')?.0)
    }

    /// Says whether both are clones of one repository. Two that were started from one template share
    /// their first commit, and are told apart by the titles of their remotes.
    pub fn is_same(&self, other: &Self) -> bool {
        let has_same_title = fold(&self.title) == fold(&other.title);
        let has_same_root = !self.root.is_empty() && self.root == other.root;
        if self.remote.is_empty() || other.remote.is_empty() {
            return has_same_root;
        }
        has_same_title && (has_same_root || self.remote == other.remote)
    }

    /// Returns the folder of the pages that the project's team shares.
    pub fn shared_folder(&self) -> Result<Path, Refusal> {
        Path::parse(&format!("{FOLDER}{self}/"))
    }

    /// Returns the folder of one agent's own notes on the project.
    pub fn notes_folder(&self, agent: &AgentName) -> Result<Path, Refusal> {
        Path::parse(&format!("{}{FOLDER}{self}/", agent.scratchpad()))
    }
}

impl fmt::Display for ProjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dash = if self.remote.is_empty() { "" } else { "-" };
        write!(f, "{}.{}{dash}{}", self.title, self.root, self.remote)
    }
}

/// The names by which a caller knows the repository that it works in, the best first. A caller that
/// works in none has no names.
#[derive(Clone, Debug, Default)]
pub struct Project(pub Vec<ProjectName>);

impl Project {
    pub fn parse(names: &[String]) -> Result<Self, Refusal> {
        crate::limits::check("the project", names.len(), NAMES, "names")?;
        let parse = |name: &String| {
            AgentName::parse(name).ok().and_then(|_| ProjectName::parse(name)).ok_or_else(|| {
                Refusal::invalid("a project's name has the form shop.1a2b3c4d-9e8f")
                    .with_hint("`memhold brief --json` in its repository gives it")
            })
        };
        names.iter().map(parse).collect::<Result<_, _>>().map(Self)
    }

    /// Returns the folder that holds every project's shared folder.
    pub fn shared_parent() -> Path {
        Path::checked(FOLDER)
    }

    /// Returns the folder that holds an agent's notes on every project.
    pub fn notes_parent(agent: &AgentName) -> Path {
        Path::checked(&format!("{}{FOLDER}", agent.scratchpad()))
    }

    /// Returns the folder of what holds for all of a team's projects.
    pub fn team_folder() -> Path {
        Path::checked("team/")
    }

    pub fn is_named(&self, name: &ProjectName) -> bool {
        self.0.iter().any(|own| own.is_same(name))
    }

    /// Says whether a path is in one of this project's folders.
    pub fn holds(&self, path: &str) -> bool {
        ProjectName::of_path(path).is_some_and(|name| self.is_named(&name))
    }

    /// Says whether a path is in another project's folder. Outside a repository, none is.
    pub fn excludes(&self, path: &str) -> bool {
        !self.0.is_empty() && ProjectName::of_path(path).is_some_and(|name| !self.is_named(&name))
    }
}

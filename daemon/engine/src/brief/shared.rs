//! Finds the pages of the brief's sections on the team and on the caller's project.
//!
//! Only a member, or a caller that names a project, gets them. So a fleet's brief holds no words of
//! another agent's unless a manager has promoted them.

use memhold_core::Result;
use memhold_core::events::Page;
use memhold_core::tables::Span;
use memhold_model::project::{Project, ProjectName};
use memhold_model::{Level, Path};

use super::COUNTED_PAGES;
use crate::read::{Next, View, walk_pages};

/// The folders whose pages have sections of their own.
#[derive(Default)]
pub struct Shared {
    pub team: Vec<Path>,
    pub project: Vec<Path>,
    /// The name under which the project's new pages go.
    pub name: Option<ProjectName>,
}

/// Returns the subfolders that are the project's, with their names.
fn project_folders(
    view: &View,
    parent: &Path,
    project: &Project,
) -> Result<Vec<(ProjectName, Path)>> {
    let mut found = Vec::new();
    walk_pages(view, parent, "", |_, subfolder| {
        let Some(folder) = subfolder else { return Ok(Next::Page) };
        let name = folder.as_str().rsplit('/').nth(1).and_then(ProjectName::parse);
        found.extend(name.filter(|it| project.is_named(it)).map(|it| (it, folder.clone())));
        Ok(Next::SkipSubfolder)
    })?;
    Ok(found)
}

/// Returns `team/` and the folders that accept appends, none inside another. A rule on the root or
/// on the folders of projects and agents says nothing about what their pages are.
fn team_folders(view: &View) -> Result<Vec<Path>> {
    let mut folders = view.state().folders.accepting_appends()?;
    let is_apart = |key: &str| ["projects/", "agents/"].iter().any(|it| key.starts_with(it));
    folders.retain(|folder| !folder.key().is_empty() && !is_apart(folder.key()));
    folders.push(Project::team_folder());
    folders.sort();
    folders.dedup_by(|inner, outer| outer.covers(inner));
    Ok(folders)
}

impl Shared {
    pub fn find(view: &View, project: &Project) -> Result<Self> {
        let me = view.rights()?.agent;
        let Some(best) = project.0.first() else {
            let team = if me.is_member() { team_folders(view)? } else { Vec::new() };
            return Ok(Self { team, ..Self::default() });
        };
        let shared = project_folders(view, &Project::shared_parent(), project)?;
        let notes = project_folders(view, &Project::notes_parent(&me.name), project)?;
        // New pages go under a name with both marks if one is known, since every kind of clone finds
        // that. A name from before the first commit is left behind, since no other clone has it.
        let begun = shared.iter().chain(&notes).map(|(name, _)| name);
        let names = begun.filter(|name| name.is_same(best)).chain([best]);
        let name = names.min_by_key(|it| it.root.is_empty() || it.remote.is_empty()).cloned();
        let project = shared.into_iter().chain(notes).map(|(_, folder)| folder).collect();
        Ok(Self { team: team_folders(view)?, project, name })
    }

    pub fn covers(&self, path: &Path) -> bool {
        self.team.iter().chain(&self.project).any(|folder| folder.covers(path))
    }

    /// Says where the caller should put what it learns about the project.
    pub fn directions(&self, view: &View) -> Result<Option<String>> {
        let Some(name) = &self.name else { return Ok(None) };
        let rights = view.rights()?;
        let (shared, notes) = (name.shared_folder()?, name.notes_folder(rights.name())?);
        let mut places = Vec::new();
        if rights.level(&shared)? >= Level::Write || rights.owns(&shared)? {
            places.push(format!("what teammates should know in {shared}"));
        }
        if rights.owns(&notes)? {
            let is_private = view.state().folders.private_above(&notes).is_some();
            let whose = if is_private { "private" } else { "own" };
            places.push(format!("your {whose} notes in {notes}"));
        }
        Ok((!places.is_empty()).then(|| format!("Put {}", places.join(" and "))))
    }
}

/// Gives the readable pages that are in one of the folders and `within` the brief's, and whether
/// there are more.
pub fn pages_in(view: &View, folders: &[Path], within: &Path) -> Result<(Vec<Page>, bool)> {
    let mut pages = Vec::new();
    for folder in folders.iter().filter(|it| it.covers(within) || within.covers(it)) {
        let inner = if folder.covers(within) { within } else { folder };
        for page in view.readable_pages(Span::at(inner))? {
            if pages.len() == COUNTED_PAGES {
                return Ok((pages, true));
            }
            pages.push(Page::clone(&*page?));
        }
    }
    Ok((pages, false))
}

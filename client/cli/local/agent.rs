//! Who `mcp`, `hook` and `setup` are when they are given no token: an agent named after the user and
//! the project. The admin token is used only to add it.

use std::fs;
use std::path::{Path, PathBuf};

use memhold_client::{Client, Level, NewAgent, Reason, Refusal, Token};
use memhold_model::project::{Project, ProjectName};
use memhold_model::{AgentName, fold};
use serde::{Deserialize, Serialize};

use super::background;
use super::repository::{Repository, plain_name};
use crate::{Context, Error, Result};

/// How many projects with one name can be told apart.
const MOST_WITH_ONE_NAME: usize = 200;

/// Release 0.1.0 saved only the project's path and the token.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct SavedAgent {
    project: String,
    token: String,
    name: Option<String>,
    /// What [`Repository::birth`] gave.
    birth: Option<String>,
    /// What [`Repository::name`] gave.
    repository: Option<String>,
}

impl SavedAgent {
    fn file(folder: &Path, name: &str) -> PathBuf {
        folder.join(format!("{}.json", fold(name)))
    }

    fn repository(&self) -> Option<ProjectName> {
        ProjectName::parse(self.repository.as_ref()?)
    }
}

fn name_for(project: &Path) -> String {
    let user = whoami::username().unwrap_or_else(|_| "user".into());
    let project = project.file_name().map_or("root".into(), |name| name.to_string_lossy());
    format!("{}-{}", plain_name(&user), plain_name(&project))
}

/// Reads every project's file, in the order of their names. A damaged one is an error only for the
/// projects that might be its own.
fn saved_agents(folder: &Path, own_name: &str) -> Result<Vec<(String, SavedAgent)>> {
    let mut agents = Vec::new();
    for file in fs::read_dir(folder).into_iter().flatten().flatten() {
        let file_name = file.file_name().to_string_lossy().into_owned();
        let Some(folded) = file_name.strip_suffix(".json") else { continue };
        let saved = match super::load::<SavedAgent>(&file.path()) {
            Err(why) if folded.starts_with(&fold(own_name)) => return Err(why),
            saved => saved.unwrap_or_default(),
        };
        agents.extend(saved.map(|saved| {
            let first = name_for(Path::new(&saved.project));
            let number = folded.strip_prefix(&fold(&first));
            let respelled = number.map_or(folded.to_owned(), |number| first.clone() + number);
            (saved.name.clone().unwrap_or(respelled), saved)
        }));
    }
    agents.sort_by(|one, other| one.0.cmp(&other.0));
    Ok(agents)
}

/// The project's agent, with what its file should now hold and what it does hold.
struct Place {
    name: String,
    wanted: SavedAgent,
    saved: Option<SavedAgent>,
}

/// Finds the agent of this very folder, even if it has moved, or else that of another clone. Any
/// other project of the same name gets a number.
async fn place(data: &Path, repository: &Repository) -> Result<Place> {
    let (first, folder) = (name_for(repository.top()), data.join("local/agents"));
    let (birth, marks) = (repository.birth(), repository.name(data).await);
    let project = repository.main.to_string_lossy().into_owned();
    let is_gone = |saved: &SavedAgent| !Path::new(&saved.project).exists();
    let mut agents = saved_agents(&folder, &first)?;
    let is_old_namesake = |saved: &SavedAgent| {
        saved.name.is_none() && fold(&name_for(Path::new(&saved.project))) == fold(&first)
    };
    for (_, saved) in agents.iter_mut().filter(|(_, saved)| is_old_namesake(saved)) {
        if saved.project != project && !is_gone(saved) {
            let name = Repository::of(Path::new(&saved.project)).name(data).await;
            saved.repository = name.map(|name| name.to_string());
        }
    }

    let is_this_folder = |saved: &SavedAgent| birth.is_some() && saved.birth == birth;
    let is_clone = |saved: &SavedAgent| {
        saved.repository().zip(marks.as_ref()).is_some_and(|(its, ours)| its.is_same(ours))
    };
    let tests: [&dyn Fn(&SavedAgent) -> bool; 4] = [
        &|it| {
            it.project == project && (it.repository.is_none() || is_this_folder(it) || is_clone(it))
        },
        &is_this_folder,
        &is_clone,
        // Of these there is nothing but the name to go by.
        &|it| {
            it.birth.is_none()
                && it.repository.is_none()
                && is_gone(it)
                && name_for(Path::new(&it.project)) == first
        },
    ];
    let found = tests.iter().find_map(|test| agents.iter().find(|(_, saved)| test(saved))).cloned();
    let numbered = (2..=MOST_WITH_ONE_NAME).map(|number| format!("{first}-{number}"));
    let mut names = [first.clone()].into_iter().chain(numbered);
    let free = || names.find(|name| !SavedAgent::file(&folder, name).exists());
    let (name, saved) = found.unzip();
    let name = name.or_else(free).ok_or_else(|| {
        Refusal::new(Reason::Exists, format!("{MOST_WITH_ONE_NAME} projects are named {first}"))
    })?;
    let wanted = match &saved {
        // A second clone leaves the file to the first.
        Some(saved) if saved.project != project && !is_gone(saved) => saved.clone(),
        _ => SavedAgent {
            project,
            token: String::new(),
            name: Some(name.clone()),
            birth,
            repository: marks
                .or(saved.as_ref().and_then(SavedAgent::repository))
                .map(|it| it.to_string()),
        },
    };
    Ok(Place { name, wanted, saved })
}

/// The name that the project's agent has or will have.
pub async fn name(data: &Path, folder: &Path) -> Result<String> {
    Ok(place(data, &Repository::of(folder)).await?.name)
}

async fn token(context: &Context, folder: &Path) -> Result<Token> {
    let data = context.data()?;
    let agents = super::folder(&data, "agents")?;
    let _turn = super::lock(agents.join("lock")).await?;
    let Place { name, mut wanted, saved } = place(&data, &Repository::of(folder)).await?;
    let saved_token = saved.as_ref().and_then(|saved| Token::parse(&saved.token).ok());
    let token = match saved_token {
        Some(token) if works(context, &token).await? => token,
        _ => {
            let admin = context.client()?;
            match admin.add_agent(NewAgent::new(&name).grant("/", Level::Write)).await {
                // A restore ends every token, and keeps the agents.
                Err(why) if why.reason == Reason::Exists => admin.add_token(&name, None).await?,
                added => added?,
            }
        }
    };
    wanted.token = token.expose().to_owned();
    if saved.as_ref() != Some(&wanted) {
        super::save(&SavedAgent::file(&agents, &name), &wanted)?;
    }
    Ok(token)
}

/// Says whether the caller is the agent of a project, and not one that the user has named.
pub fn is_local(context: &Context) -> bool {
    context.uses_admin_token() && context.acts_as().is_none()
}

/// Returns the project whose folders the caller uses. A local agent has none, since it is the
/// project's own.
pub async fn project(context: &Context, folder: &Path) -> Result<Project> {
    if is_local(context) {
        return Ok(Project::default());
    }
    Ok(Repository::of(folder).project(&context.data()?).await)
}

async fn works(context: &Context, token: &Token) -> Result<bool> {
    match context.with_token(token.clone()).client()?.status().await {
        Err(why) if why.reason == Reason::Unauthenticated => Ok(false),
        status => Ok(status.map(|_| true)?),
    }
}

/// Starts the daemon if the caller would otherwise be its admin.
pub async fn ensure_daemon(context: &Context) -> Result<()> {
    if context.uses_admin_token() && context.address().is_none() {
        background::ensure(&context.data()?).await?;
    }
    Ok(())
}

/// Returns the caller that the flags name, or else the agent of the project that `folder` is in.
/// Either way, the caller is never admin by default.
pub async fn identify(context: &Context, folder: &Path) -> Result<(Context, Client)> {
    ensure_daemon(context).await?;
    let context = match context.acts_as() {
        _ if !context.uses_admin_token() => context.clone(),
        Some(name) if AgentName::parse(&name)?.is_admin() => {
            return Err(Error::usage("a model does not work as admin", "name another agent"));
        }
        Some(_) => match context.client()?.status().await {
            Err(why) if why.reason == Reason::NotFound => {
                let hint = "add it with `memhold agent add`";
                return Err(Error::refused(Reason::Unauthenticated, &why.message, hint));
            }
            known => known.map(|_| context.clone())?,
        },
        None => context.with_token(token(context, folder).await?),
    };
    let client = context.client()?;
    Ok((context, client))
}

#[cfg(test)]
mod tests {
    use memhold_model::state_file;
    use serde_json::{Value, from_slice};

    use super::*;

    #[test]
    fn every_field_of_a_released_file_is_read() {
        let file = std::fs::read("tests/released/client-files/agent.json").unwrap();
        let read: SavedAgent = state_file::decode("agent.json", &file).unwrap().unwrap();
        let [now, then] =
            [state_file::encode(&read), file].map(|it| from_slice::<Value>(&it).unwrap());
        assert_json_diff::assert_json_include!(actual: now, expected: then);
    }
}

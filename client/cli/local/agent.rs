//! Who `mcp`, `hook` and `setup` are when they are given no token: an agent named after the user and
//! the project. The admin token is used only to add it.

use std::fs;
use std::path::{Path, PathBuf};

use memhold_client::{Client, Level, NewAgent, Reason, Refusal, Token};
use memhold_model::{AgentName, fold, markdown::cut};
use serde::{Deserialize, Serialize};

use super::background;
use crate::{Context, Error, Result};

/// How many projects with one name can be told apart.
const MOST_WITH_ONE_NAME: usize = 200;

#[derive(Serialize, Deserialize)]
struct SavedAgent {
    project: String,
    token: String,
}

/// The folder that Claude Code was started in, or else the working directory.
pub fn start_folder(given: Option<&Path>) -> Result<PathBuf> {
    let named = std::env::var_os("CLAUDE_PROJECT_DIR").filter(|folder| !folder.is_empty());
    let folder = given.or(named.as_deref().map(Path::new)).unwrap_or(Path::new("."));
    fs::canonicalize(folder).map_err(|error| {
        let message = format!("cannot find the project {}: {error}", folder.display());
        Error::usage(message, "name its folder with --project")
    })
}

/// The repository that a folder is in, which for a git worktree is the main one. Or else the folder.
pub fn project_of(folder: &Path) -> PathBuf {
    let Some(top) = folder.ancestors().find(|folder| folder.join(".git").exists()) else {
        return folder.to_owned();
    };
    let main = || {
        let link = fs::read_to_string(top.join(".git")).ok()?;
        let own = top.join(link.strip_prefix("gitdir:")?.trim());
        let common = own.join(fs::read_to_string(own.join("commondir")).ok()?.trim());
        let common = fs::canonicalize(common).ok()?;
        Some(if common.ends_with(".git") { common.parent()?.to_owned() } else { common })
    };
    main().unwrap_or_else(|| top.to_owned())
}

fn name_for(project: &Path) -> String {
    let user = whoami::username().unwrap_or_else(|_| "user".into());
    let project = project.file_name().map_or("root".into(), |name| name.to_string_lossy());
    let plain = |text: &str| {
        let words = text.split(|c: char| !(c.is_alphanumeric() || "_.".contains(c)));
        cut(&words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-"), 60).to_owned()
    };
    format!("{}-{}", plain(&user), plain(&project))
}

/// The project's name and file. Another project of the same name gets a number, unless the first is
/// no longer where it was: then this is taken for it, moved.
fn place(folder: &Path, project: &str) -> Result<(String, PathBuf, Option<SavedAgent>)> {
    let first = name_for(Path::new(project));
    let mut moved = None;
    let mut free = None;
    // All are looked at, since a deleted file can leave a gap before this project's.
    for number in 1..=MOST_WITH_ONE_NAME {
        let name = if number == 1 { first.clone() } else { format!("{first}-{number}") };
        let file = folder.join(format!("{}.json", fold(&name)));
        match super::load::<SavedAgent>(&file)? {
            Some(saved) if saved.project == project => return Ok((name, file, Some(saved))),
            Some(saved) if Path::new(&saved.project).exists() => {}
            Some(saved) => drop(moved.get_or_insert((name, file, Some(saved)))),
            None => drop(free.get_or_insert((name, file, None))),
        }
    }
    let too_many =
        || Refusal::new(Reason::Exists, format!("{MOST_WITH_ONE_NAME} projects are named {first}"));
    Ok(moved.or(free).ok_or_else(too_many)?)
}

/// The name that the project's agent has or will have. It changes nothing.
pub fn name(data: &Path, folder: &Path) -> Result<String> {
    Ok(place(&data.join("local/agents"), &project_of(folder).to_string_lossy())?.0)
}

async fn token(context: &Context, folder: &Path) -> Result<Token> {
    let agents = super::folder(&context.data()?, "agents")?;
    let _turn = super::lock(agents.join("lock")).await?;
    let project = project_of(folder).to_string_lossy().into_owned();
    let (name, file, saved) = place(&agents, &project)?;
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
    if saved.is_none_or(|saved| saved.project != project || saved.token != token.expose()) {
        super::save(&file, &SavedAgent { project, token: token.expose().to_owned() })?;
    }
    Ok(token)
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

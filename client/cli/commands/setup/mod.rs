//! `memhold setup`: connects a coding agent to memhold by editing its settings. It shows every change
//! first, and running it again changes nothing more.

mod builtin;
mod choices;
mod claude_code;
mod codex;
mod file;
mod gemini;
mod import;
mod json;
mod launch;
mod memory;
mod opencode;

use std::path::{Path, PathBuf};

use memhold_client::Reason;
use serde_json::json;

use self::choices::{Choices, Offers};
use self::file::File;
use self::launch::{Launch, RECALL_FLAG, STRICT_FLAG, UPLOAD_FLAG};
use self::memory::Memory;
use super::hook::Harness;
use crate::context::variable;
use crate::local::{agent, repository};
use crate::{Context, Error, Result, output};

/// Connect a coding agent to memhold
///
/// It shows what it changes and keeps the rest. Running it again keeps the choices that are not given.
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Give Claude Code the tools and the hooks, in this repository
    ClaudeCode {
        #[command(flatten)]
        choices: Choices,
        /// Switch Claude Code's own memory off for the project, so that there is one way to write
        #[arg(long, value_name = "BOOL", conflicts_with = "remove", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
        disable_builtin: Option<bool>,
    },
    /// Give Codex the tools and the hooks, in all your repositories
    Codex(Choices),
    /// Give Gemini CLI the tools and the hooks, in all your repositories
    Gemini(Choices),
    /// Give opencode the tools and a plugin, in all your repositories
    Opencode(Choices),
}

/// One coding agent's files, as they were read.
trait Settings {
    /// Returns the words of the commands that an earlier `setup` wrote.
    fn words(&self) -> Vec<String>;

    /// Names the user's settings that keep the agent from using what `setup` adds.
    fn obstacles(&self) -> Vec<String>;

    /// Returns the files with memhold in them or, given no launch, taken out of them.
    fn change(&mut self, launch: Option<&Launch>) -> Result<Vec<File>>;

    fn has_builtin_memory(&self) -> bool {
        false
    }

    /// Says what only the user can do.
    fn next_step(&self) -> Option<&'static str> {
        None
    }

    fn after_removal(&self) -> Option<&'static str> {
        None
    }

    /// Keeps what `--remove` will need to know.
    fn save_state(&self) -> Result<()> {
        Ok(())
    }
}

async fn read(harness: Harness, folder: &Path, data: &Path) -> Result<Box<dyn Settings>> {
    Ok(match harness {
        Harness::ClaudeCode => Box::new(claude_code::ClaudeCode::read(folder, data).await?),
        Harness::Codex => Box::new(codex::Codex::read()?),
        Harness::Gemini => Box::new(gemini::Gemini::read()?),
        Harness::Opencode => Box::new(opencode::Opencode::read()?),
    })
}

/// Returns the folder that a variable names, or else the usual one in the home folder.
fn folder_in(name: &str, usual: &str) -> Result<PathBuf> {
    let in_home = || Some(std::env::home_dir()?.join(usual));
    let folder = variable(name).map(PathBuf::from).or_else(in_home);
    folder.ok_or_else(|| Error::usage("there is no home folder", format!("set HOME or {name}")))
}

/// `memhold` if that finds this program, so that the settings outlast an upgrade.
fn program() -> Result<String> {
    let own = std::env::current_exe().map_err(Error::io("find memhold"))?;
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path).find_map(|it| it.join("memhold").canonicalize().ok());
    Ok(if found.as_ref() == Some(&own) { "memhold".into() } else { own.to_string_lossy().into() })
}

/// Finds out now what would otherwise show only in a session.
async fn check(
    context: &Context,
    choices: &Choices,
    folder: &Path,
    settings: &dyn Settings,
) -> Result<()> {
    for setting in settings.obstacles() {
        output::warn(context.json, &format!("{setting} switches part of memhold off"));
    }
    if choices.dry_run || agent::is_local(context) {
        return Ok(());
    }
    match async { Ok(agent::identify(context, folder).await?.1.status().await?) }.await {
        Err(Error::Refused(why)) if why.reason == Reason::Unavailable => {
            output::warn(context.json, &format!("the agent could not be checked: {}", why.message));
            Ok(())
        }
        checked => checked.map(drop),
    }
}

fn show(context: &Context, file: &File) -> Result<()> {
    let (path, diff) = (file.path.to_string_lossy(), file.diff());
    if context.json {
        return output::json(&json!({ "file": path, "diff": diff }));
    }
    output::line(&format!("{}\n{}", output::inline(&path), output::lines(&diff.replace('\r', ""))))
}

pub async fn run(context: &Context, Args { command }: Args) -> Result<()> {
    let (harness, choices, mut disables_builtin) = match command {
        Command::ClaudeCode { choices, disable_builtin } => {
            (Harness::ClaudeCode, choices, disable_builtin)
        }
        Command::Codex(choices) => (Harness::Codex, choices, None),
        Command::Gemini(choices) => (Harness::Gemini, choices, None),
        Command::Opencode(choices) => (Harness::Opencode, choices, None),
    };
    let folder = repository::start_folder(choices.project.as_deref().or(Some(Path::new("."))))?;
    let earlier = read(harness, &folder, &context.data()?).await?.words();
    let context = &context.or_flags(&earlier);
    let data = context.data()?;
    let mut settings = read(harness, &folder, &data).await?;
    let mut offers = Offers { context, choices: &choices, left: Vec::new() };
    let (mut launch, mut import) = (None, None);
    if !choices.remove {
        check(context, &choices, &folder, &*settings).await?;
        let has_builtin = settings.has_builtin_memory();
        import = offers.import(&folder, memory::find(&folder), has_builtin).await?;
        let question =
            "Switch Claude Code's own memory off here, so that there is one way to write?";
        if has_builtin
            && disables_builtin.is_none()
            && offers.is_taken(question, "--disable-builtin")?
        {
            disables_builtin = Some(true);
        }
        let had = |flag| earlier.iter().any(|word| word == flag);
        launch = Some(Launch {
            harness,
            program: program()?,
            flags: context.portable_flags()?,
            strict: choices.strict.unwrap_or(had(STRICT_FLAG)),
            uploads: choices.upload_transcripts.unwrap_or(had(UPLOAD_FLAG)),
            recalls: choices.recall.unwrap_or(had(RECALL_FLAG)),
            disables_builtin,
        });
    }

    let mut changed = settings.change(launch.as_ref())?;
    changed.retain(File::is_changed);
    changed.iter().try_for_each(|file| show(context, file))?;
    let readers = import.as_ref().map(|(_, destination)| destination.readers());
    readers.iter().try_for_each(|readers| output::sentence(context.json, readers))?;
    let is_declined =
        !changed.is_empty() && choices.ask(context, "Make these changes?")? == Some(false);
    let applies = !(choices.dry_run || is_declined);
    if applies {
        // The import comes first, so that the built-in memory is never switched off with part of it
        // left behind.
        if let Some((memories, destination)) = &import {
            for memory in memories {
                import::import(context, &folder, memory, destination).await?;
            }
        }
        // A running agent may have written its settings meanwhile, so they are read again.
        settings = read(harness, &folder, &data).await?;
        let files = settings.change(launch.as_ref())?;
        settings.save_state()?;
        files.iter().filter(|file| file.is_changed()).try_for_each(File::write)?;
    }

    let name = match context.acts_as() {
        _ if choices.remove => None,
        _ if !context.uses_admin_token() => context.profile()?.map(|profile| profile.agent),
        None => Some(agent::name(&data, &folder).await?),
        given => given,
    };
    let who =
        name.as_ref().map_or(String::new(), |name| format!(" Here it works as the agent {name}."));
    let (title, here) =
        (harness.title(), if harness == Harness::ClaudeCode { " here" } else { "" });
    let sentence = match &import {
        Some((memories, _)) if choices.dry_run => {
            format!("Nothing was changed. It would also import {}.", Memory::list(memories))
        }
        _ if !applies => "Nothing was changed.".into(),
        _ if choices.remove && changed.is_empty() => format!("There is nothing to remove{here}."),
        _ if choices.remove => format!("{title} no longer uses memhold{here}. The pages are kept."),
        _ if changed.is_empty() => format!("{title} was already set up.{who}"),
        _ => format!("{title} uses memhold from its next start.{who}"),
    };
    let next_step = if choices.remove { settings.after_removal() } else { settings.next_step() };
    let next_step = next_step.filter(|_| applies);
    let fields = json!({
        "project": folder.to_string_lossy(), "agent": name, "applied": applies, "offers": offers.left,
        "import_readers": readers, "next_step": next_step,
    });
    output::result(context.json, &fields, &sentence)?;
    let mut lines = offers.left.iter().map(String::as_str).chain(next_step);
    lines.try_for_each(|line| output::sentence(context.json, line))
}

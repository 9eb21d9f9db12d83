//! `memhold setup`: connects Claude Code to memhold by editing two of a project's files. It shows
//! every change first, and running it again changes nothing more.

mod builtin;
mod file;
mod memory;
mod settings;

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use memhold_client::Reason;
use serde_json::json;

use self::builtin::{Builtin, is_disabled};
use self::file::JsonFile;
use self::settings::Launch;
use crate::local::agent;
use crate::{Context, Error, Result, output};

/// Connect an agent's harness to memhold
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    harness: Harness,
}

#[derive(clap::Subcommand)]
enum Harness {
    /// Add the MCP server to a project's .mcp.json, and the hooks to its .claude/settings.local.json
    ///
    /// It shows what it changes and keeps the rest. Running it again keeps the choices that are not given.
    ClaudeCode(Choices),
}

#[derive(clap::Args)]
struct Choices {
    /// [default: the working directory]
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
    /// Import the project's memory folder, or DIR, as the agent's own pages
    #[arg(long, value_name = "DIR", num_args = 0..=1)]
    import: Option<Option<PathBuf>>,
    /// Switch Claude Code's own memory off for the project, so that there is one way to write
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    disable_builtin: Option<bool>,
    /// Upload each session's transcript as a source, for evidence and dreaming
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    upload_transcripts: Option<bool>,
    /// Add to each prompt the few passages of memory that bear on it
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    recall: Option<bool>,
    /// For weaker models: also tell them to read first, and to test what they note
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    strict: Option<bool>,
    /// Ask nothing, and take both offers: the import, and switching the built-in memory off
    #[arg(short, long)]
    yes: bool,
    /// Only show what would change
    #[arg(long)]
    dry_run: bool,
    /// Take out what was added. The pages stay in memhold
    #[arg(long, conflicts_with_all = ["import", "disable_builtin", "upload_transcripts", "recall", "strict"])]
    remove: bool,
}

impl Choices {
    /// `None` if there is nobody to ask.
    fn ask(&self, context: &Context, question: &str) -> Result<Option<bool>> {
        if self.yes {
            return Ok(Some(true));
        }
        if context.json || self.dry_run || !io::stdin().is_terminal() {
            return Ok(None);
        }
        loop {
            let mut answer = String::new();
            let asked = write!(io::stderr(), "{} [Y/n] ", output::inline(question));
            let read = asked.and_then(|()| io::stdin().read_line(&mut answer));
            match (read.map_err(Error::io("ask"))?, &*answer.trim().to_lowercase()) {
                (0, _) | (_, "n" | "no") => return Ok(Some(false)),
                (_, "" | "y" | "yes") => return Ok(Some(true)),
                _ => {}
            }
        }
    }
}

/// `memhold` if that finds this program, so that the file suits a teammate's machine too.
fn program() -> Result<String> {
    let own = std::env::current_exe().map_err(Error::io("find memhold"))?;
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path).find_map(|it| it.join("memhold").canonicalize().ok());
    Ok(if found.as_ref() == Some(&own) { "memhold".into() } else { own.to_string_lossy().into() })
}

fn wrong_type(file: &JsonFile, key: &str) -> Error {
    let path = file.path.display();
    let message = format!("in {path}, {key:?} is not the kind of value that Claude Code expects");
    Error::invalid(message, "correct the file; nothing was changed")
}

/// Finds out now what would otherwise show only in a session.
async fn check(
    context: &Context,
    choices: &Choices,
    folder: &Path,
    settings: &JsonFile,
) -> Result<()> {
    for key in settings::obstacles(&settings.fields) {
        let path = settings.path.display();
        output::warn(context.json, &format!("{key} in {path} switches part of memhold off"));
    }
    if choices.dry_run || (context.uses_admin_token() && context.acts_as().is_none()) {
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

/// The folder to import, and what is left to offer when nobody could be asked.
fn choose(
    context: &Context,
    choices: &Choices,
    folder: &Path,
    settings: &JsonFile,
) -> Result<(Option<PathBuf>, Option<bool>, Vec<String>)> {
    let mut offers = Vec::new();
    let found = memory::find(folder);
    let mut offer = |question: String, flag: &str| {
        let answer = choices.ask(context, &question)?;
        if answer.is_none() {
            offers.push(format!("{question} Add {flag}."));
        }
        Ok::<_, Error>(answer.filter(|yes| *yes))
    };
    let import = match (&choices.import, found) {
        (Some(Some(given)), _) if given.is_dir() => Some(given.clone()),
        (Some(Some(given)), _) => {
            let message = format!("{} is not a directory", given.display());
            return Err(Error::usage(message, "name the folder that holds MEMORY.md"));
        }
        (Some(None), None) => {
            let message = "no memory folder of Claude Code's was found for this project";
            return Err(Error::usage(message, "name it: --import DIR"));
        }
        (Some(None), found) => found,
        (None, Some(found)) if !is_disabled(settings) => {
            let question = format!("Import {} as this agent's pages?", found.display());
            offer(question, "--import")?.map(|_| found)
        }
        (None, _) => None,
    };
    let disable = match choices.disable_builtin {
        None if !is_disabled(settings) => offer(
            "Switch Claude Code's own memory off here, so that there is one way to write?".into(),
            "--disable-builtin",
        )?,
        given => given,
    };
    Ok((import, disable, offers))
}

pub async fn run(context: &Context, Args { harness }: Args) -> Result<()> {
    let Harness::ClaudeCode(choices) = harness;
    let folder = agent::start_folder(choices.project.as_deref().or(Some(Path::new("."))))?;
    let mut servers = JsonFile::read(folder.join(".mcp.json"))?;
    let earlier = settings::server_args(&servers.fields);
    let context = &context.or_flags(&earlier);
    let data = context.data()?;
    let mut settings = JsonFile::read(folder.join(".claude/settings.local.json"))?;
    let mut builtin = Builtin::read(&data, &folder)?;
    let (import, disable, offers) = if choices.remove {
        settings::remove_server(&mut servers.fields);
        settings::remove_settings(&mut settings.fields);
        (None, Some(false), Vec::new())
    } else {
        let was_strict = earlier.iter().any(|word| word == settings::STRICT_FLAG);
        let launch = Launch {
            program: program()?,
            flags: context.portable_flags()?,
            strict: choices.strict.unwrap_or(was_strict),
            uploads: choices
                .upload_transcripts
                .unwrap_or(settings::has_flag(&settings.fields, settings::UPLOAD_FLAG)),
            recalls: choices
                .recall
                .unwrap_or(settings::has_flag(&settings.fields, settings::RECALL_FLAG)),
        };
        launch.add_server(&mut servers.fields).map_err(|key| wrong_type(&servers, &key))?;
        launch.add_settings(&mut settings.fields).map_err(|key| wrong_type(&settings, &key))?;
        check(context, &choices, &folder, &settings).await?;
        choose(context, &choices, &folder, &settings)?
    };
    match disable {
        Some(true) => builtin.disable(&mut settings),
        Some(false) => builtin.restore(&mut settings),
        None => {}
    }

    let changed: Vec<_> = [&servers, &settings].into_iter().filter(|it| it.is_changed()).collect();
    for file in &changed {
        let path = file.path.to_string_lossy();
        let diff = file.diff();
        if context.json {
            output::json(&json!({ "file": path, "diff": diff }))?;
        } else {
            let diff = diff.replace('\r', "");
            output::line(&format!("{}\n{}", output::inline(&path), output::lines(&diff)))?;
        }
    }
    let is_declined =
        !changed.is_empty() && choices.ask(context, "Make these changes?")? == Some(false);
    let applies = !(choices.dry_run || is_declined);
    if applies {
        // The import comes first, so that the built-in memory is never switched off with part of it
        // left behind.
        if let Some(memory) = &import {
            memory::import(context, &folder, memory).await?;
        }
        builtin.save(&data)?;
        changed.iter().try_for_each(|file| file.write())?;
    }

    let is_local = context.uses_admin_token() && !choices.remove;
    let name = match context.acts_as() {
        _ if !is_local => None,
        None => Some(agent::name(&data, &folder)?),
        given => given,
    };
    let who = name.as_ref().map_or(String::new(), |name| format!(" It works as the agent {name}."));
    let sentence = match &import {
        Some(memory) if choices.dry_run => {
            format!("Nothing was changed. It would also import {}.", memory.display())
        }
        _ if !applies => "Nothing was changed.".into(),
        _ if choices.remove && changed.is_empty() => "There is nothing to remove here.".into(),
        _ if choices.remove => {
            "Claude Code no longer uses memhold here. The pages are kept.".into()
        }
        _ if changed.is_empty() => format!("Claude Code was already set up here.{who}"),
        _ => format!("Claude Code uses memhold here from its next start.{who}"),
    };
    let fields = json!({ "project": folder.to_string_lossy(), "agent": name, "applied": applies, "offers": offers });
    output::result(context.json, &fields, &sentence)?;
    for offer in &offers {
        output::sentence(context.json, offer)?;
    }
    Ok(())
}

//! Claude Code's own memory folder: finding it, and bringing it into memhold.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use memhold_client::{Client, PromoteOptions, Reason};
use memhold_model::markdown::one_line;
use memhold_model::{fold, limits};
use memhold_sync::Outcome;
use percent_encoding::percent_decode_str;
use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::json;

use super::file::JsonFile;
use crate::commands::hook::in_home;
use crate::file_reporter::FileReporter;
use crate::local::agent;
use crate::{Context, Result, output};

const INDEX: &str = "MEMORY.md";

/// The project's folder, if it holds anything.
pub fn find(folder: &Path) -> Option<PathBuf> {
    let named = std::env::var_os("CLAUDE_CONFIG_DIR").map(PathBuf::from);
    let home = named.or_else(|| Some(std::env::home_dir()?.join(".claude")))?;
    let settings =
        [".claude/settings.local.json", ".claude/settings.json"].map(|it| folder.join(it));
    let chosen = settings.into_iter().chain([home.join("settings.json")]).find_map(|file| {
        let settings = JsonFile::read(file).ok()?.fields;
        Some(folder.join(in_home(Path::new(settings.get("autoMemoryDirectory")?.as_str()?))))
    });
    // Claude Code names a project by its path, with a dash for each other UTF-16 unit.
    let unit = |unit| char::from_u32(u32::from(unit)).filter(char::is_ascii_alphanumeric);
    let project = agent::project_of(folder);
    let name: String =
        project.to_string_lossy().encode_utf16().map(|it| unit(it).unwrap_or('-')).collect();
    let memory = chosen.unwrap_or_else(|| home.join("projects").join(name).join("memory"));
    memory.read_dir().ok()?.next().map(|_| memory)
}

/// The index's entries, as the file that each links to first and what it says. The brief adds the path.
fn entries(index: &str) -> Vec<(Option<String>, String)> {
    let lines = index.trim_start_matches('\u{feff}').split(['\n', '\r']).map(str::trim);
    let entry = |line: &str| {
        let mut events = Parser::new_ext(line, Options::ENABLE_WIKILINKS).into_offset_iter();
        let start = match events.next()? {
            (Event::Start(Tag::List(_)), _) => events.nth(1)?.1.start,
            (Event::Start(Tag::Paragraph), _) => 0,
            _ => return None,
        };
        let line = &line[start..];
        let mut events = Parser::new_ext(line, Options::ENABLE_WIKILINKS).into_offset_iter();
        let link = events.find_map(|(event, span)| match event {
            Event::Start(Tag::Link { dest_url, .. }) => Some((dest_url, span)),
            _ => None,
        });
        let Some((target, span)) = link else { return Some((None, line.to_owned())) };
        let target = target.split('#').next().unwrap_or_default().trim_start_matches("./");
        let file = percent_decode_str(target).decode_utf8_lossy().into_owned();
        let title = match events.next() {
            Some((Event::Text(title) | Event::Code(title), _)) if !title.ends_with(&*file) => title,
            _ => "".into(),
        };
        let said = format!("{}{title}{}", &line[..span.start], &line[span.end..]);
        let said = said.trim_start_matches(|it: char| it.is_whitespace() || "-–—:".contains(it));
        Some((Some(file), if said.is_empty() { line } else { said }.to_owned()))
    };
    lines.filter_map(entry).collect()
}

/// Promotes the index's lines for the owner alone, so that other projects' briefs stay their own.
/// Returns how many pages got a line, and how many lines name no page.
async fn promote(manager: &Client, folder: &str) -> Result<(usize, usize)> {
    let index = match manager.get(&format!("{folder}{INDEX}")).await {
        Err(why) if why.reason == Reason::NotFound => return Ok((0, 0)),
        index => index?,
    };
    let pages = manager.list_bare(folder).await?.collect().await?;
    let pages: HashMap<_, _> = pages.iter().map(|page| (fold(&page.path), &page.path)).collect();
    let mut lines = HashMap::<&str, Vec<String>>::new();
    let mut loose = 0;
    for (file, said) in entries(&index.content) {
        let named = |ending| pages.get(&fold(&format!("{folder}{}{ending}", file.as_ref()?)));
        match named("").or_else(|| named(".md")) {
            Some(path) => lines.entry(path).or_default().push(said),
            None => loose += 1,
        }
    }
    if loose > 0 {
        let pointer =
            format!("The earlier index, with {} of its own", output::counted(loose, "note"));
        lines.entry(&index.path).or_default().push(pointer);
    }
    // A line that is there may be a manager's later choice.
    for present in manager.promotions(folder).await?.collect().await? {
        lines.remove(present.page.path.as_str());
    }
    for (path, said) in &lines {
        let line = one_line(&said.join("; "), limits::PROMOTED_LINE_BYTES);
        manager.promote(path, &line, PromoteOptions::default().owner_only(true)).await?;
    }
    Ok((lines.len(), loose))
}

/// Copies the folder into the agent's own. A page that differs from its file is kept.
pub async fn import(context: &Context, project: &Path, memory: &Path) -> Result<()> {
    let context = context.with_default_session("import");
    let (_, client) = agent::identify(&context, project).await?;
    let name = client.status().await?.agent.name;
    let folder = format!("agents/{name}/");
    let mut files = FileReporter::new(context.json, false);
    files.expect_conflicts();
    let message = "imported from Claude Code's memory";
    memhold_sync::import(&client, memory, Some(&folder), false, message, &mut files)
        .await
        .map_err(|why| files.failed(why))?;
    if files.count(Outcome::Conflict) > 0 {
        let hint = format!(
            "to let the files win: memhold --as {name} import DIR --into {folder} --replace"
        );
        output::warn(context.json, &hint);
    }
    let manager = context.without_as().0.client()?;
    let (promoted, loose) = match promote(&manager, &folder).await {
        Err(crate::Error::Refused(why)) if why.reason == Reason::Forbidden => {
            let warning = format!("the lines of {INDEX} were not promoted: that needs a manager");
            output::warn(context.json, &warning);
            (0, 0)
        }
        counts => counts?,
    };
    files.finish(
        &format!("Imported into {folder}, with {} promoted", output::counted(promoted, "line")),
        json!({ "folder": folder, "promoted": promoted, "lines_without_page": loose }),
        "the lines above say why",
    )
}

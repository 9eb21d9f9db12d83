//! Brings a coding agent's own memory folders into memhold, as the caller's notes on the project.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use memhold_client::{BriefOptions, Client, PromoteOptions, Reason};
use memhold_model::markdown::one_line;
use memhold_model::{fold, limits};
use memhold_sync::Outcome;
use percent_encoding::percent_decode_str;
use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::json;

use super::memory::Memory;
use crate::file_reporter::FileReporter;
use crate::local::agent;
use crate::{Context, Error, Result, output};

const INDEX: &str = "MEMORY.md";

/// Where an import goes.
pub struct Destination {
    agent: String,
    pub folder: String,
    pub is_private: bool,
    /// The brief lists a project's notes by itself, so they do not need promoted lines.
    is_in_project: bool,
}

impl Destination {
    /// It starts no daemon and adds no agent, since the user has yet to agree.
    pub async fn find(context: &Context, project: &Path) -> Result<Self> {
        let client = context.client()?;
        if agent::is_local(context) {
            let agent = agent::name(&context.data()?, project).await?;
            let folder = format!("agents/{agent}/");
            let known = client.with_retry_for(Duration::ZERO).folder(&folder).await;
            let is_private = known.is_ok_and(|it| it.effective.private == Some(true));
            return Ok(Self { agent, folder, is_private, is_in_project: false });
        }
        agent::ensure_daemon(context).await?;
        let names = agent::project(context, project).await?.0;
        let options = BriefOptions::default().max_lines(1);
        let options = names.iter().fold(options, |it, name| it.project(name.to_string()));
        let (agent, name) =
            (client.status().await?.agent.name, client.brief(options).await?.project);
        let within = name.as_ref().map_or(String::new(), |name| format!("projects/{name}/"));
        let folder = format!("agents/{agent}/{within}");
        let is_private =
            client.folder(&folder).await.is_ok_and(|it| it.effective.private == Some(true));
        Ok(Self { agent, folder, is_private, is_in_project: name.is_some() })
    }

    /// Says who will be able to read the import.
    pub fn readers(&self) -> String {
        let Self { agent, folder, .. } = self;
        if self.is_private {
            return format!("Only {agent}, its own agents and admin can read {folder}.");
        }
        format!(
            "Every agent can read {folder}, unless its grants hide it. To keep it to {agent} and \
             admin, run `memhold folder set agents/{agent}/ --private`."
        )
    }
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

/// Copies a folder into the agent's own. A page that differs from its file is kept.
pub async fn import(
    context: &Context,
    project: &Path,
    memory: &Memory,
    destination: &Destination,
) -> Result<()> {
    let context = context.with_default_session("import");
    let (_, client) = agent::identify(&context, project).await?;
    let folder = format!("{}{}", destination.folder, memory.subfolder);
    let mut files = FileReporter::new(context.json, false);
    files.expect_conflicts();
    let message = "imported from a coding agent's own memory";
    memhold_sync::import(&client, &memory.folder, Some(&folder), false, message, &mut files)
        .await
        .map_err(|why| files.failed(why))?;
    if files.count(Outcome::Conflict) > 0 {
        let acts_as = format!(" --as {}", destination.agent);
        let who = if context.uses_admin_token() { &acts_as } else { "" };
        let hint =
            format!("to let the files win: memhold{who} import DIR --into {folder} --replace");
        output::warn(context.json, &hint);
    }
    let (promoted, loose) = match promote(&context.without_as().0.client()?, &folder).await {
        Err(Error::Refused(why)) if why.reason == Reason::Forbidden => {
            if !destination.is_in_project {
                let warning =
                    format!("the lines of {INDEX} were not promoted: that needs a manager");
                output::warn(context.json, &warning);
            }
            (0, 0)
        }
        counts => counts?,
    };
    let lines = output::counted(promoted, "line");
    let with = if promoted > 0 { format!(", with {lines} promoted") } else { String::new() };
    files.finish(
        &format!("Imported into {folder}{with}"),
        json!({ "folder": folder, "promoted": promoted, "lines_without_page": loose }),
        "the lines above say why",
    )
}

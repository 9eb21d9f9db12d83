//! The brief, which is the small index that a session starts with.
//!
//! Nobody writes it. The server has it made on each request from the promoted lines, the pages of the
//! caller's team and project, its own pages and a count of the other folders. It holds only what the
//! caller may read.

mod layout;
mod promoted;
mod shared;

use std::array;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use memhold_core::Result;
use memhold_core::events::Page;
use memhold_core::tables::Span;
use memhold_model::markdown::{one_line, split_front_matter};
use memhold_model::project::{Project, ProjectName};
use memhold_model::{Path, ReadBy, Refusal, Revision, limits};

pub use self::layout::BriefBudget;
use self::layout::{Line, Section, lay_out};
pub use self::promoted::{PromotedLine, list_promotions};
use self::shared::{Shared, pages_in};
use crate::base::unless_lost;
use crate::proposal::{list_decisions, waiting_proposals};
use crate::read::{Described, Next, View, describe_page, walk_pages};

/// Counting stops here, so that a brief costs much the same in a store of any size.
const COUNTED_PAGES: usize = 10_000;
const COUNTED_IN_ALL: usize = 100_000;
const COUNTED_AT_LEAST: usize = 100;
const DESCRIPTION_BYTES: usize = 200;
const OPENING_BYTES: usize = 400;
/// A larger page is not read for the sake of its opening.
const OPENED_PAGE_BYTES: u32 = 32 << 10;

pub struct Brief {
    pub text: String,
    pub revision: Revision,
    /// How many promoted lines, pages and folders did not fit.
    pub left_out: [usize; 3],
    pub project: Option<ProjectName>,
}

fn own_line(Described { page, about, .. }: &Described) -> String {
    let mut line = format!("- {}", page.page.path);
    if let Some(description) = &about.description {
        line += &format!(": {}", one_line(description, DESCRIPTION_BYTES));
    }
    if let Some(date) = &about.verified {
        line += &format!(" (verified {})", one_line(date, 40));
    }
    line
}

/// A page without a description is shown by its opening, so that a short list of conventions is
/// there whole.
fn shared_line(view: &View, described: &Described) -> Result<String> {
    let page = &described.page.page;
    let opens = described.about.description.is_none() && page.content.size <= OPENED_PAGE_BYTES;
    let text = if opens { unless_lost(view.text(page))? } else { None };
    Ok(match text.map(|text| one_line(split_front_matter(&text).1, OPENING_BYTES)) {
        Some(opening) if !opening.is_empty() => format!("{}: {opening}", own_line(described)),
        _ => own_line(described),
    })
}

/// Lists pages, the latest changed first, and writes out at most `most` of the lines.
fn page_section(
    view: &View,
    (mut pages, has_more): (Vec<Page>, bool),
    most: usize,
    line: fn(&View, &Described) -> Result<String>,
) -> Result<Section> {
    pages.sort_by_key(|page| Reverse(page.revision));
    let mut section = Section { lines: Vec::new(), total: pages.len(), has_more };
    for page in pages {
        if section.lines.len() >= most {
            break;
        }
        let (rights, version) = (view.rights()?, Some((page.id, page.revision)));
        let has_line = rights.promotion(&page.path)?.is_some_and(|line| line.owner_only)
            && rights.owns(&page.path)?;
        let page = describe_page(view, view.owned(page)?)?;
        if page.is_outdated || has_line {
            section.total -= 1;
        } else {
            section.lines.push(Line { text: line(view, &page)?, version });
        }
    }
    Ok(section)
}

/// The readable pages in one subfolder, or directly in the folder.
#[derive(Default)]
struct Tally {
    pages: usize,
    /// Some of the pages are not the caller's own.
    has_others: bool,
    has_more: bool,
}

/// Gives the caller's pages in a folder, and whether there are more.
fn own_pages(view: &View, folder: &Path) -> Result<(Vec<Page>, bool)> {
    let (state, me) = (view.state(), &view.caller.actor.agent);
    let whole = (state.owner(folder)?.as_ref() == Some(me)).then(|| Ok(folder.clone().into()));
    let (mut pages, mut covered) = (Vec::new(), None::<Path>);
    for scope in whole.into_iter().chain(state.owners.assigned_to(me, folder)) {
        let scope = scope?;
        if covered.as_ref().is_some_and(|outer| outer.covers(&scope)) {
            continue;
        }
        covered = Some(Path::clone(&scope));
        if !scope.is_folder() {
            pages.extend(state.pages.get(&*scope)?.map(|page| Page::clone(&page)));
        } else {
            for page in state.pages.rows(&Span::prefix(&*scope)) {
                let page = page?;
                if state.owner(&page.path)?.as_ref() == Some(me) {
                    pages.push(Page::clone(&page));
                }
                if pages.len() > COUNTED_PAGES {
                    break;
                }
            }
        }
        if pages.len() > COUNTED_PAGES {
            break;
        }
    }
    let has_more = pages.len() > COUNTED_PAGES;
    Ok((pages, has_more))
}

/// Counts the readable pages by subfolder. Also returns whether it stopped before the last
/// subfolder.
fn count_pages(view: &View, folder: &Path) -> Result<(BTreeMap<Path, Tally>, bool)> {
    let (state, rights) = (view.state(), view.rights()?);
    let (mut tallies, mut counted) = (BTreeMap::<Path, Tally>::new(), 0);
    let is_cut = walk_pages(view, folder, "", |page, subfolder| {
        let tally = tallies.entry(subfolder.unwrap_or(folder).clone()).or_default();
        let most = if counted < COUNTED_IN_ALL { COUNTED_PAGES } else { COUNTED_AT_LEAST };
        if tally.pages >= most && subfolder.is_some() {
            tally.has_more = true;
            return Ok(Next::SkipSubfolder);
        }
        tally.pages += 1;
        counted += 1;
        tally.has_others =
            tally.has_others || state.owner(&page.path)?.as_ref() != Some(rights.name());
        if counted >= 2 * COUNTED_IN_ALL {
            tally.has_more = true;
            return Ok(Next::Stop);
        }
        Ok(Next::Page)
    })?;
    Ok((tallies, is_cut))
}

/// The lines about proposals that open a brief. They leave most of the budget to the index.
fn proposal_notice(view: &View, budget: BriefBudget) -> Result<String> {
    let waiting = waiting_proposals(view)?;
    let notice = format!("Proposals that wait for your review: {waiting}.\n");
    let has_room = waiting > 0 && budget.lines > 1 && budget.bytes > 4 * notice.len();
    let notice = if has_room { notice } else { String::new() };
    Ok(notice + &list_decisions(view, None)?.describe(budget.lines / 4, budget.bytes / 4))
}

pub fn make_brief(
    view: &View,
    folder: &Path,
    project: &Project,
    budget: BriefBudget,
) -> Result<Brief> {
    limits::check("the budget", budget.lines, limits::BRIEF_LINES_MAX, "lines")?;
    limits::check("the budget", budget.bytes, limits::BRIEF_BYTES_MAX, "bytes")?;
    if budget.lines == 0 || budget.bytes == 0 {
        return Err(Refusal::invalid("a budget is at least one line and one byte"));
    }
    let notice = proposal_notice(view, budget)?;
    let budget = BriefBudget {
        lines: budget.lines - notice.lines().count(),
        bytes: budget.bytes - notice.len(),
    };
    let promoted = promoted::section(view, folder, project, budget.lines)?;
    let shared = Shared::find(view, project)?;
    let section = |pages, line| page_section(view, pages, budget.lines, line);
    let team = section(pages_in(view, &shared.team, folder)?, shared_line)?;
    let mut of_project = section(pages_in(view, &shared.project, folder)?, shared_line)?;
    if let Some(text) = shared.directions(view)?.filter(|_| folder.key().is_empty()) {
        of_project.lines.insert(0, Line { text, version: None });
        of_project.total += 1;
    }
    let (mut pages, has_more) = own_pages(view, folder)?;
    pages.retain(|page| !shared.covers(&page.path) && !project.excludes(page.path.key()));
    let own = section((pages, has_more), |_, page| Ok(own_line(page)))?;

    let (tallies, has_more) = count_pages(view, folder)?;
    let with_folders = |all: bool| {
        let listed = tallies.iter().filter(|(_, tally)| all || tally.has_others || tally.has_more);
        let line = |(path, Tally { pages, has_more, .. }): (&Path, &Tally)| {
            let more = if *has_more { "+" } else { "" };
            let plural = if *pages == 1 { "" } else { "s" };
            let directly = if path == folder { " directly in it" } else { "" };
            Line { text: format!("- {path} ({pages}{more} page{plural}{directly})"), version: None }
        };
        let lines: Vec<_> = listed.map(line).collect();
        let folders = Section { total: lines.len(), lines, has_more };
        let sections = [&promoted, &team, &of_project, &own, &folders];
        let (text, shown) = lay_out(sections, budget);
        (text, shown, array::from_fn(|at| sections[at].total - shown[at]))
    };
    // The caller's own folders are only worth a line if their pages did not all get one.
    let (text, shown, [promotions, of_team, others, own_pages, folders]) = match with_folders(false)
    {
        (_, _, [_, _, _, own_pages, _]) if own_pages > 0 => with_folders(true),
        whole => whole,
    };
    for (section, shown) in [&promoted, &team, &of_project, &own].into_iter().zip(shown) {
        for (page, revision) in section.lines[..shown].iter().filter_map(|line| line.version) {
            view.leave_receipt(page, revision, ReadBy::Brief);
        }
    }
    let left_out = [promotions, of_team + others + own_pages, folders];
    Ok(Brief { text: notice + &text, revision: view.revision(), left_out, project: shared.name })
}

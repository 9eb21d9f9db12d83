//! The brief, which is the small index that a session starts with.
//!
//! Nobody writes it. The server has it made on each request from the promoted lines, the caller's
//! own pages and a count of the other folders. It holds only what the caller may read.

mod layout;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use memhold_core::Result;
use memhold_core::events::{Header, Page, Text, Vouched};
use memhold_core::state::Promoted;
use memhold_core::tables::Span;
use memhold_model::markdown::one_line;
use memhold_model::{Path, ReadBy, Refusal, Revision, limits};

pub use self::layout::BriefBudget;
use self::layout::{Section, lay_out};
use crate::base::unless_erased;
use crate::proposal::{list_decisions, waiting_proposals};
use crate::read::{Cursor, Described, Next, Paging, Part, Size, View, describe_page, walk_pages};

/// Counting stops here, so that a brief costs much the same in a store of any size.
const COUNTED_PAGES: usize = 10_000;
const COUNTED_IN_ALL: usize = 100_000;
const COUNTED_AT_LEAST: usize = 100;
const DESCRIPTION_BYTES: usize = 200;

pub struct Brief {
    pub text: String,
    pub revision: Revision,
    /// How many promoted lines, own pages and folders did not fit.
    pub left_out: [usize; 3],
}

pub struct PromotedLine {
    pub page: Described,
    pub line: Text,
    pub vouched: Vouched,
    pub promoted: Header,
    /// The page has changed or moved since.
    pub needs_review: bool,
    pub owner_only: bool,
}

impl PromotedLine {
    /// Writes the line with the path that the manager saw, since a page's owner can move it to any
    /// name.
    fn for_brief(&self) -> String {
        let page = &self.page.page.page;
        let flag = match self.needs_review {
            false => "",
            true if page.path == self.vouched.path => "; changed since, needs review",
            true => "; moved since, needs review",
        };
        let line = self.line.strip_prefix("- ").unwrap_or(&self.line);
        format!("- {line} ({}{flag})", self.vouched.path)
    }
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

/// The readable pages in one subfolder, or directly in the folder.
#[derive(Default)]
struct Tally {
    pages: usize,
    /// Some of the pages are not the caller's own.
    has_others: bool,
    has_more: bool,
}

/// The promotions of a span whose pages the caller may read.
fn readable_promotions(
    view: &View,
    span: Span<Path>,
) -> Result<impl Iterator<Item = Result<&Promoted>>> {
    let scan = |span: &_| view.state().promotions.by_path.rows(span).map(Ok);
    Ok(view.rights()?.readable(span, scan, |row| &row.path))
}

/// Gives `None` if the line is erased, or was chosen at a path that the caller may not read.
fn readable_line(view: &View, row: &Promoted) -> Result<Option<PromotedLine>> {
    let (state, rights) = (view.state(), view.rights()?);
    let id = row.promotion.line;
    let vouched = row.promotion.vouched.clone();
    if !rights.reads(&vouched.path)? {
        return Ok(None);
    }
    let (page, entry) = (state.pages.get(&row.path)?, state.history.entry(id)?);
    let (Some(page), Some(entry), Some(line)) = (page, entry, unless_erased(view.stored(id))?)
    else {
        return Ok(None);
    };
    let needs_review = !vouched.still_holds(&page);
    let promoted = entry.header.clone();
    let page = describe_page(view, view.owned(Page::clone(&page))?)?;
    let owner_only = row.promotion.owner_only;
    Ok(Some(PromotedLine { page, line, vouched, promoted, needs_review, owner_only }))
}

pub fn list_promotions(
    view: &View,
    folder: &Path,
    paging: &Paging,
    size: Size<PromotedLine>,
) -> Result<Part<PromotedLine>> {
    let rows = readable_promotions(view, paging.cursor.rest_of(Span::prefix(folder)))?;
    let lines = rows.filter_map(|row| row.and_then(|row| readable_line(view, row)).transpose());
    let cursor = |last: &PromotedLine| Cursor::after_key(last.page.page.page.path.key());
    Part::collect(lines, paging.limit(), size, cursor)
}

/// Gives the caller's pages in a folder, most recently changed first, and whether there are more.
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
    pages.sort_by_key(|page| Reverse(page.revision));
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

pub fn make_brief(view: &View, folder: &Path, budget: BriefBudget) -> Result<Brief> {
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
    let mut sections: [Section; 3] = Default::default();
    // These are the versions that the first two sections' lines show, for the read receipts.
    let mut versions = [Vec::new(), Vec::new()];

    for row in readable_promotions(view, Span::prefix(folder))? {
        let row = row?;
        if row.promotion.owner_only
            && view.state().owner(&row.path)?.as_ref() != Some(&view.caller.actor.agent)
        {
            continue;
        }
        if sections[0].lines.len() >= budget.lines {
            sections[0].total += usize::from(view.rights()?.promotion(&row.path)?.is_some());
        } else if let Some(line) = readable_line(view, row)?.filter(|line| !line.page.is_outdated) {
            sections[0].lines.push(line.for_brief());
            sections[0].total += 1;
            versions[0].push((line.page.page.page.id, line.vouched.revision));
        }
    }

    let own;
    (own, sections[1].has_more) = own_pages(view, folder)?;
    sections[1].total = own.len();
    for page in own {
        if sections[1].lines.len() >= budget.lines {
            break;
        }
        let has_line = view.rights()?.promotion(&page.path)?.is_some_and(|line| line.owner_only);
        let page = describe_page(view, view.owned(page)?)?;
        if page.is_outdated || has_line {
            sections[1].total -= 1;
        } else {
            sections[1].lines.push(own_line(&page));
            versions[1].push((page.page.page.id, page.page.page.revision));
        }
    }

    let tallies;
    (tallies, sections[2].has_more) = count_pages(view, folder)?;
    let mut with_folders = |all: bool| {
        let listed = tallies.iter().filter(|(_, tally)| all || tally.has_others || tally.has_more);
        let line = |(path, Tally { pages, has_more, .. }): (&Path, &Tally)| {
            let more = if *has_more { "+" } else { "" };
            let plural = if *pages == 1 { "" } else { "s" };
            let directly = if path == folder { " directly in it" } else { "" };
            format!("- {path} ({pages}{more} page{plural}{directly})")
        };
        sections[2].lines = listed.map(line).collect();
        sections[2].total = sections[2].lines.len();
        let (text, shown) = lay_out(&sections, budget);
        (text, shown, [0, 1, 2].map(|at| sections[at].total - shown[at]))
    };
    // The caller's own folders are only worth a line if their pages did not all get one.
    let (text, shown, left_out) = match with_folders(false) {
        (_, _, [_, own_pages, _]) if own_pages > 0 => with_folders(true),
        whole => whole,
    };
    for (versions, shown) in versions.iter().zip(shown) {
        for (page, revision) in &versions[..shown] {
            view.leave_receipt(*page, *revision, ReadBy::Brief);
        }
    }
    Ok(Brief { text: notice + &text, revision: view.revision(), left_out })
}

//! The lines that managers have promoted, as far as the caller may read their pages.

use memhold_core::Result;
use memhold_core::events::{Header, Page, Text, Vouched};
use memhold_core::state::Promoted;
use memhold_core::tables::Span;
use memhold_model::Path;
use memhold_model::project::Project;

use super::layout::{Line, Section};
use crate::base::unless_erased;
use crate::read::{Cursor, Described, Paging, Part, Size, View, describe_page};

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

/// Makes the brief's first section, and writes out at most `most` of its lines.
pub fn section(view: &View, folder: &Path, project: &Project, most: usize) -> Result<Section> {
    let mut section = Section::default();
    for row in readable_promotions(view, Span::prefix(folder))? {
        let row = row?;
        let is_anothers = row.promotion.owner_only && !view.rights()?.owns(&row.path)?;
        if is_anothers || project.excludes(row.path.key()) {
            continue;
        }
        if section.lines.len() >= most {
            section.total += usize::from(view.rights()?.promotion(&row.path)?.is_some());
        } else if let Some(line) = readable_line(view, row)?.filter(|line| !line.page.is_outdated) {
            let version = Some((line.page.page.page.id, line.vouched.revision));
            section.lines.push(Line { text: line.for_brief(), version });
            section.total += 1;
        }
    }
    Ok(section)
}

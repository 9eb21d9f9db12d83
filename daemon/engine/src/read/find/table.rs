//! A folder as a table, with a row for each page. The rows are made from the pages' text on each
//! request, so nobody has to keep a shared table up to date.

use memhold_core::Result;
use memhold_model::{Path, ReadBy, Revision, limits};

use crate::read::page::OwnedPage;
use crate::read::paging::{Paging, Part, Size};
use crate::read::view::View;

pub struct PageRow {
    pub page: OwnedPage,
    /// Each cell is a column's name and its text.
    pub cells: Vec<(String, String)>,
}

pub fn list_rows(
    view: &View,
    folder: &Path,
    paging: &Paging,
    size: Size<PageRow>,
) -> Result<(Part<PageRow>, Revision)> {
    let (part, revision) = view.map_pages(folder, paging, size, |page| {
        let cells = memhold_search::cells(&view.text(&page.page)?);
        let row = PageRow { page, cells };
        limits::check("the row", size(&row), limits::REPLY_BYTES, "bytes")
            .map_err(|why| why.with_path(&row.page.page.path))?;
        Ok(Some(row))
    })?;
    for PageRow { page: OwnedPage { page, .. }, .. } in &part.items {
        view.leave_receipt(page.id, page.revision, ReadBy::Table);
    }
    Ok((part, revision))
}

//! The table that nobody has to write: a row for each page.

use memhold_core::Result;
use memhold_model::{Path, ReadBy, Revision, limits};

use super::{Owned, Paging, Part, View};

pub struct Row {
    pub page: Owned,
    /// Columns and their texts.
    pub cells: Vec<(String, String)>,
}

impl View {
    pub fn rows(&self, folder: &Path, paging: &Paging) -> Result<(Part<Row>, Revision)> {
        let (part, revision) = self.map_pages(folder, paging, |page| {
            let cells = memhold_search::cells(&self.text(&page.page)?);
            let bytes: usize =
                cells.iter().map(|(column, text)| column.len() + text.len() + 12).sum();
            limits::check("the row", bytes, limits::REPLY_BYTES, "bytes")
                .map_err(|why| why.with_path(&page.page.path))?;
            let bytes = bytes + page.bytes();
            Ok((Some(Row { page, cells }), bytes))
        })?;
        for Row { page: Owned { page, .. }, .. } in &part.items {
            self.leave_receipt(page.id, page.revision, ReadBy::Table);
        }
        Ok((part, revision))
    }
}

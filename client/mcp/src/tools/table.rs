//! The tool `memory_table`. The more rows there are, the less of each cell is shown.

use std::collections::BTreeMap;

use memhold_client::Result;
use memhold_model::fold;
use memhold_model::markdown::one_line;
use memhold_proto::v1;

use super::{Call, NOT_YOURS};
use crate::reply::{BODY_BYTES, fit};

/// No more rows than this could fit in a reply.
const ROWS: u32 = 400;
/// The bytes of a cell that are shown. The first width with which all rows fit is taken.
const WIDTHS: [usize; 3] = [1000, 300, 120];
const ROW_BYTES: usize = 4000;
const COLUMNS_BYTES: usize = 1000;

/// `wanted` are folded names. With none, every column is.
fn describe(row: &v1::Row, wanted: &[String], width: usize) -> String {
    let cells =
        row.cells.iter().filter(|cell| wanted.is_empty() || wanted.contains(&fold(&cell.column)));
    let cells = cells.map(|cell| format!(" | {}: {}", cell.column, one_line(&cell.text, width)));
    let path = row.page.as_ref().map_or("", |page| &page.path);
    format!("- {path} {}", one_line(&String::from_iter(cells), ROW_BYTES)).trim_end().to_owned()
}

impl Call {
    pub(super) async fn table(&self) -> Result<String> {
        let columns = self.arguments.text("columns");
        // A column's own name may have a comma.
        let names = columns.split(',').chain([columns]).map(|name| fold(name.trim()));
        let wanted: Vec<_> = names.filter(|name| !name.is_empty()).collect();
        let mut request = v1::ListRowsRequest {
            folder: self.arguments.folder().to_owned(),
            limit: ROWS,
            cursor: self.arguments.text("cursor").trim().to_owned(),
        };
        let (list, part) = loop {
            let part = self
                .client
                .table_part(request.clone())
                .await
                .map_err(|why| self.with_cursor(why))?;
            let mut fitting = (String::new(), 0);
            for width in WIDTHS {
                let rows =
                    part.rows.iter().map(|row| self.style.stored(&describe(row, &wanted, width)));
                fitting = fit(rows, BODY_BYTES - COLUMNS_BYTES);
                if fitting.1 == part.rows.len() {
                    break;
                }
            }
            match fitting {
                (list, shown) if shown == part.rows.len() => break (list, part),
                // The daemon's cursor is for the end of a part, so a part that does not fit is asked again.
                (_, shown) => request.limit = shown.max(1) as u32,
            }
        };
        if part.rows.is_empty() && part.next_cursor.is_empty() {
            return Ok("There are no pages in that folder. memory_search lists the pages.".into());
        }
        let cells = part.rows.iter().flat_map(|row| &row.cells);
        let mut others: BTreeMap<_, _> =
            cells.map(|cell| (fold(&cell.column), cell.column.as_str())).collect();
        others.retain(|name, _| !wanted.is_empty() && !wanted.contains(name));
        let others = one_line(&Vec::from_iter(others.into_values()).join(", "), COLUMNS_BYTES);
        let others = if others.is_empty() { others } else { format!("Other columns: {others}\n") };
        let mut lines = vec![self.style.tagged("table", &[], &(list + &others)), NOT_YOURS.into()];
        if !part.next_cursor.is_empty() {
            let what = "more rows follow, of which memory_grep finds those with some text";
            lines.push(self.style.cut(what, &part.next_cursor));
        }
        Ok(lines.join("\n"))
    }
}

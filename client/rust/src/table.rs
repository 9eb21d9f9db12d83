//! The call that reads a folder as a table. Its row is written by hand, since its JSON is not that
//! of its message.

use memhold_model::Revision;
use memhold_proto::v1::{self, table_service_client::TableServiceClient};
use serde::Serialize;

use crate::listing::list;
use crate::{Client, Listing, Result};

/// One page, as a row of a table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TableRow {
    pub path: String,
    pub revision: Revision,
    /// Columns and their texts, in the page's order. Compare columns without regard to case.
    #[serde(serialize_with = "as_map")]
    pub cells: Vec<(String, String)>,
}

fn as_map<S: serde::Serializer>(
    cells: &[(String, String)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(cells.iter().map(|(column, text)| (column, text)))
}

#[doc(hidden)]
impl From<v1::Row> for TableRow {
    fn from(row: v1::Row) -> Self {
        let page = row.page.unwrap_or_default();
        let cells = row.cells.into_iter().map(|cell| (cell.column, cell.text)).collect();
        Self { path: page.path, revision: Revision(page.revision), cells }
    }
}

impl Client {
    /// A row for each page below a folder, with cells from its front matter and second-level headings.
    pub async fn table(&self, folder: &str) -> Result<Listing<TableRow>> {
        let request = v1::ListRowsRequest { folder: folder.to_owned(), ..Default::default() };
        list!(self, TableServiceClient::list_rows(request).rows, revision)
    }
}

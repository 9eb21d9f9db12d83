//! `TableService`.

use memhold_model::Path;
use memhold_proto::v1::{self, table_service_server::TableService};
use tonic::Request;

use super::call::Reply;
use super::{Api, page, wire};

#[tonic::async_trait]
impl TableService for Api {
    async fn list_rows(
        &self,
        request: Request<v1::ListRowsRequest>,
    ) -> Reply<v1::ListRowsResponse> {
        self.read(request, |view, query| {
            let folder = Path::parse_folder(&query.folder)?;
            let (part, revision) = view.rows(&folder, &wire::paging(query.limit, query.cursor))?;
            let rows = part.items.into_iter().map(|row| v1::Row {
                page: Some(page::page(&row.page)),
                cells: row
                    .cells
                    .into_iter()
                    .map(|(column, text)| v1::Cell { column, text })
                    .collect(),
            });
            Ok(v1::ListRowsResponse {
                rows: rows.collect(),
                revision: revision.0,
                next_cursor: part.next_cursor,
            })
        })
        .await
    }
}

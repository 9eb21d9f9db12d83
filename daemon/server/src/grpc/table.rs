//! `TableService` lists a folder as a table, with one row for each page.

use memhold_engine::read::list_rows;
use memhold_model::Path;
use memhold_proto::v1;
use memhold_proto::v1::table_service_server::TableService;

use super::Api;
use super::call::{Call, Reply};
use crate::wire;

#[tonic::async_trait]
impl TableService for Api {
    async fn list_rows(&self, call: Call<v1::ListRowsRequest>) -> Reply<v1::ListRowsResponse> {
        self.read(call, |view, query| {
            let folder = Path::parse_folder(&query.folder)?;
            let paging = wire::paging(query.limit, query.cursor);
            let (part, revision) = list_rows(view, &folder, &paging, wire::size)?;
            let (rows, next_cursor) = wire::list(part);
            Ok(v1::ListRowsResponse { rows, next_cursor, revision: revision.0 })
        })
        .await
    }
}

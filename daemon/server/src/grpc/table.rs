//! `TableService`.

use memhold_engine::read::list_rows;
use memhold_model::Path;
use memhold_proto::v1;
use memhold_proto::v1::table_service_server::TableService;
use tonic::Request;

use super::Api;
use super::call::Reply;
use crate::wire;

#[tonic::async_trait]
impl TableService for Api {
    async fn list_rows(
        &self,
        request: Request<v1::ListRowsRequest>,
    ) -> Reply<v1::ListRowsResponse> {
        self.read(request, |view, query| {
            let folder = Path::parse_folder(&query.folder)?;
            let (part, revision) =
                list_rows(view, &folder, &wire::paging(query.limit, query.cursor), wire::size)?;
            Ok(v1::ListRowsResponse {
                rows: wire::all(&part.items),
                revision: revision.0,
                next_cursor: part.next_cursor.to_string(),
            })
        })
        .await
    }
}

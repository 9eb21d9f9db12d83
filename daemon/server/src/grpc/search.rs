//! `SearchService`.

use memhold_engine::read::{Grep, grep_pages, search_pages, search_warning};
use memhold_model::Path;
use memhold_proto::v1;
use memhold_proto::v1::search_service_server::SearchService;
use tonic::Request;

use super::Api;
use super::call::Reply;
use crate::wire;

#[tonic::async_trait]
impl SearchService for Api {
    async fn search(&self, request: Request<v1::SearchRequest>) -> Reply<v1::SearchResponse> {
        self.read_indexed(request, |view, index, query| {
            let folder = Path::parse_folder(&query.folder)?;
            let hits =
                search_pages(view, index, &query.query, &folder, query.limit as usize, wire::size)?;
            let warning = search_warning(view, index, &folder)?.unwrap_or_default();
            Ok(v1::SearchResponse { hits: wire::all(&hits), warning })
        })
        .await
    }

    async fn grep(&self, request: Request<v1::GrepRequest>) -> Reply<v1::GrepResponse> {
        self.read(request, |view, query| {
            let grep = Grep {
                text: query.text,
                path: wire::scope(&query.path)?,
                ignores_case: query.ignore_case,
                in_history: query.history,
            };
            let part =
                grep_pages(view, &grep, &wire::paging(query.limit, query.cursor), wire::size)?;
            Ok(v1::GrepResponse {
                matches: wire::all(&part.items),
                next_cursor: part.next_cursor.to_string(),
            })
        })
        .await
    }
}

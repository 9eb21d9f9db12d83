//! `SearchService` finds pages by their words, through the search index, or by exact text, through
//! a scan.

use memhold_engine::read::{Grep, grep_pages, search_pages, search_warning};
use memhold_model::Path;
use memhold_proto::v1;
use memhold_proto::v1::search_service_server::SearchService;

use super::Api;
use super::call::{Call, Reply};
use crate::wire;

#[tonic::async_trait]
impl SearchService for Api {
    async fn search(&self, call: Call<v1::SearchRequest>) -> Reply<v1::SearchResponse> {
        let needs = |query: &v1::SearchRequest| {
            let within = wire::read_duration("`within`", query.within)?;
            Ok((Path::parse_folder(&query.folder)?, within))
        };
        self.read_indexed(call, needs, |view, index, query| {
            let folder = Path::parse_folder(&query.folder)?;
            let hits =
                search_pages(view, index, &query.query, &folder, query.limit as usize, wire::size)?;
            let warning = search_warning(view, index, &folder)?.unwrap_or_default();
            Ok(v1::SearchResponse {
                hits: wire::all(&hits),
                warning,
                incomplete: !index.is_complete,
            })
        })
        .await
    }

    async fn grep(&self, call: Call<v1::GrepRequest>) -> Reply<v1::GrepResponse> {
        self.read(call, |view, query| {
            let grep = Grep {
                text: query.text,
                path: wire::scope(&query.path)?,
                ignores_case: query.ignore_case,
                in_history: query.history,
            };
            let paging = wire::paging(query.limit, query.cursor);
            let part = grep_pages(view, &grep, &paging, wire::size)?;
            let (matches, next_cursor) = wire::list(part);
            Ok(v1::GrepResponse { matches, next_cursor })
        })
        .await
    }
}

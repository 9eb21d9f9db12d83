//! `SearchService`.

use memhold_engine::read::Grep;
use memhold_model::Path;
use memhold_proto::v1::{self, search_service_server::SearchService};
use tonic::Request;

use super::call::Reply;
use super::{Api, event, page, wire};

#[tonic::async_trait]
impl SearchService for Api {
    async fn search(&self, request: Request<v1::SearchRequest>) -> Reply<v1::SearchResponse> {
        self.read_indexed(request, |view, index, query| {
            let folder = Path::parse_folder(&query.folder)?;
            let hits = view.hits(index, &query.query, &folder, query.limit as usize)?;
            let hits = hits.into_iter().map(|hit| v1::Hit {
                page: Some(page::described(hit.page)),
                score: hit.score,
                snippet: hit.snippet.text,
                line: hit.snippet.line as u32,
            });
            let warning = view.search_warning(index, &folder)?.unwrap_or_default();
            Ok(v1::SearchResponse { hits: hits.collect(), warning })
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
            let part = view.grep(&grep, &wire::paging(query.limit, query.cursor))?;
            let matches = part.items.into_iter().map(|found| v1::Match {
                path: found.path.to_string(),
                revision: found.revision.0,
                line: found.line as u32,
                text: found.text,
                event: found.event.as_ref().map(event::one),
                may_be_older: found.may_be_older,
            });
            Ok(v1::GrepResponse { matches: matches.collect(), next_cursor: part.next_cursor })
        })
        .await
    }
}

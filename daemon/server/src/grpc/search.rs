//! `SearchService` finds pages by their words, through the search index, or by exact text, through
//! a scan.

use memhold_engine::read::{Grep, Search, grep_pages, search_pages};
use memhold_model::AgentName;
use memhold_proto::v1;
use memhold_proto::v1::search_service_server::SearchService;

use super::Api;
use super::audit::read_moment;
use super::call::{Call, Reply};
use crate::wire;

#[tonic::async_trait]
impl SearchService for Api {
    async fn search(&self, call: Call<v1::SearchRequest>) -> Reply<v1::SearchResponse> {
        let needs = |query: &v1::SearchRequest| {
            let within = wire::read_duration("`within`", query.within)?;
            Ok((wire::scope(&query.folder)?, within))
        };
        self.read_indexed(call, needs, |view, index, query| {
            let search = Search {
                query: query.query,
                path: Some(wire::scope(&query.folder)?),
                limit: query.limit as usize,
                max_bytes: query.max_bytes.map(|bytes| bytes as usize),
                skip: query.skip as usize,
                tags: query.tags,
                kind: Some(query.r#type).filter(|kind| !kind.is_empty()),
                owner: wire::optional(&query.owner, AgentName::parse)?,
                since: read_moment(query.since),
                only_close: query.only_close,
            };
            let found = search_pages(view, index, &search, wire::size)?;
            Ok(v1::SearchResponse {
                hits: wire::all(&found.hits),
                warning: found.warning.unwrap_or_default(),
                matching: found.matching as u32,
                more_match: found.has_more,
                guessed: found.query.guessed,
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
                is_regex: query.regex,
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

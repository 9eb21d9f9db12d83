//! `PageService`.

use memhold_core::table::Order;
use memhold_engine::read::{Described, Owned};
use memhold_model::{Path, Revision};
use memhold_proto::v1::{self, page_service_server::PageService};
use tonic::{Request, Streaming};

use super::call::{Replies, Reply, answer};
use super::{Api, commit, event, wire};

pub fn page(Owned { page, owner }: &Owned) -> v1::Page {
    v1::Page {
        path: page.path.to_string(),
        id: page.id.to_string(),
        revision: page.revision.0,
        sha256: page.content.sha256.to_string(),
        size: page.content.size,
        owner: wire::text(owner.as_ref()),
        about: None,
    }
}

pub fn described(Described { page: owned, about, is_outdated }: Described) -> v1::Page {
    let about = v1::About {
        name: about.name.unwrap_or_default(),
        description: about.description.unwrap_or_default(),
        r#type: about.kind.unwrap_or_default(),
        tags: about.tags,
        aliases: about.aliases,
        verified: about.verified.unwrap_or_default(),
        superseded_by: about.superseded_by.unwrap_or_default(),
        expires: about.expires.unwrap_or_default(),
        outdated: is_outdated,
        warning: about.warning.unwrap_or_default(),
    };
    v1::Page { about: Some(about), ..page(&owned) }
}

pub fn order(newest_first: bool) -> Order {
    if newest_first { Order::Descending } else { Order::Ascending }
}

#[tonic::async_trait]
impl PageService for Api {
    async fn get_page(&self, request: Request<v1::GetPageRequest>) -> Reply<v1::GetPageResponse> {
        answer(request, async |caller, query| {
            let view = self.engine.view(&caller)?;
            let found = view.page(&Path::parse_page(&query.path)?, query.at.map(Revision))?;
            let content = view.content(&found.page).await?;
            Ok(v1::GetPageResponse { page: Some(page(&found)), content: String::clone(&content) })
        })
        .await
    }

    async fn list_pages(
        &self,
        request: Request<v1::ListPagesRequest>,
    ) -> Reply<v1::ListPagesResponse> {
        self.read(request, |view, query| {
            let folder = Path::parse_folder(&query.folder)?;
            let paging = wire::paging(query.limit, query.cursor);
            let (pages, next_cursor, revision) = if query.bare {
                let (part, revision) = view.pages(&folder, &paging)?;
                (part.items.iter().map(page).collect(), part.next_cursor, revision)
            } else {
                let (part, revision) = view.described_pages(&folder, &paging)?;
                (part.items.into_iter().map(described).collect(), part.next_cursor, revision)
            };
            Ok(v1::ListPagesResponse { pages, revision: revision.0, next_cursor })
        })
        .await
    }

    async fn commit(&self, request: Request<v1::CommitRequest>) -> Reply<v1::CommitResponse> {
        answer(request, async |caller, request| {
            Ok(commit::committed(&*self.submit_commit(caller, request).await?.await?))
        })
        .await
    }

    type CommitStreamStream = Replies<v1::CommitStreamResponse>;

    async fn commit_stream(
        &self,
        request: Request<Streaming<v1::CommitStreamRequest>>,
    ) -> Reply<Self::CommitStreamStream> {
        answer(request, async |caller, requests| Ok(self.pipeline(caller, requests))).await
    }

    async fn list_history(
        &self,
        request: Request<v1::ListHistoryRequest>,
    ) -> Reply<v1::ListHistoryResponse> {
        self.read(request, |view, query| {
            let (path, paging) =
                (Path::parse_page(&query.path)?, wire::paging(query.limit, query.cursor));
            let part =
                view.history(&path, order(query.newest_first), query.until.map(Revision), &paging)?;
            Ok(v1::ListHistoryResponse {
                events: event::all(&part.items),
                next_cursor: part.next_cursor,
            })
        })
        .await
    }

    async fn blame(&self, request: Request<v1::BlameRequest>) -> Reply<v1::BlameResponse> {
        self.read(request, |view, query| {
            let blame = view.blame(
                &Path::parse_page(&query.path)?,
                query.at.map(Revision),
                query.first_line,
            )?;
            let ranges = blame.ranges.iter().map(|range| v1::BlameRange {
                first_line: range.first_line,
                line_count: range.line_count,
                event: Some(event::one(&range.event)),
                approximate: range.is_approximate,
                written: range.written.as_ref().map(event::one),
            });
            Ok(v1::BlameResponse {
                page: Some(page(&blame.page)),
                ranges: ranges.collect(),
                next_line: blame.next_line,
            })
        })
        .await
    }
}

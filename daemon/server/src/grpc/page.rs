//! `PageService`.

use memhold_core::tables::Order;
use memhold_engine::read::{blame_page, described_pages};
use memhold_model::{Path, Revision};
use memhold_proto::v1;
use memhold_proto::v1::page_service_server::PageService;
use tonic::{Request, Streaming};

use super::call::{Replies, Reply, answer};
use super::{Api, commit};
use crate::wire::{self, ToWire};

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
            Ok(v1::GetPageResponse {
                page: Some(found.to_wire()),
                content: String::clone(&content),
            })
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
                (wire::all(&part.items), part.next_cursor, revision)
            } else {
                let (part, revision) = described_pages(view, &folder, &paging, wire::size)?;
                (wire::all(&part.items), part.next_cursor, revision)
            };
            Ok(v1::ListPagesResponse {
                pages,
                revision: revision.0,
                next_cursor: next_cursor.to_string(),
            })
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
            let part = view.history(
                &path,
                order(query.newest_first),
                query.until.map(Revision),
                &paging,
                wire::size,
            )?;
            Ok(v1::ListHistoryResponse {
                events: wire::all(&part.items),
                next_cursor: part.next_cursor.to_string(),
            })
        })
        .await
    }

    async fn blame(&self, request: Request<v1::BlameRequest>) -> Reply<v1::BlameResponse> {
        self.read(request, |view, query| {
            let blame = blame_page(
                view,
                &Path::parse_page(&query.path)?,
                query.at.map(Revision),
                query.first_line,
                wire::size,
            )?;
            Ok(v1::BlameResponse {
                page: Some(blame.page.to_wire()),
                ranges: wire::all(&blame.ranges),
                next_line: blame.next_line,
            })
        })
        .await
    }
}

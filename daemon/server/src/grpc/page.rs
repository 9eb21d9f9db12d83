//! `PageService` reads, lists and changes pages, and gives their history. `commit.rs` does the work
//! of its two commit methods.

use memhold_core::tables::Order;
use memhold_engine::read::{Wanted, blame_page, described_pages, list_changes, read_excerpt};
use memhold_model::markdown::Lines;
use memhold_model::{Path, Revision};
use memhold_proto::v1;
use memhold_proto::v1::get_excerpt_request::Part;
use memhold_proto::v1::page_service_server::PageService;
use tonic::{Status, Streaming};

use super::audit::read_moment;
use super::call::{Call, Replies, Reply, answer, answer_with_stream};
use super::meter::Streamed;
use super::{Api, commit};
use crate::wire::{self, ToWire};

pub fn order(newest_first: bool) -> Order {
    if newest_first { Order::Descending } else { Order::Ascending }
}

#[tonic::async_trait]
impl PageService for Api {
    async fn get_page(&self, call: Call<v1::GetPageRequest>) -> Reply<v1::GetPageResponse> {
        answer(call, async |caller, query| {
            let path = Path::parse_page(&query.path)?;
            let (found, content) = self.engine.get(&caller, path, query.at.map(Revision)).await?;
            Ok(v1::GetPageResponse { page: Some(found.to_wire()), content })
        })
        .await
    }

    async fn get_excerpt(
        &self,
        call: Call<v1::GetExcerptRequest>,
    ) -> Reply<v1::GetExcerptResponse> {
        self.read(call, |view, query| {
            let path = Path::parse_page(&query.path)?;
            let wanted = match query.part {
                Some(Part::Lines(lines)) => Wanted::Lines(Lines::new(lines.first, lines.last)?),
                Some(Part::Section(heading)) => Wanted::Section(heading),
                Some(Part::Outline(true)) => Wanted::Outline,
                _ => return Err(wire::unknown("the part to read")),
            };
            Ok(read_excerpt(view, &path, query.at.map(Revision), &wanted)?.to_wire())
        })
        .await
    }

    async fn list_pages(&self, call: Call<v1::ListPagesRequest>) -> Reply<v1::ListPagesResponse> {
        self.read(call, |view, query| {
            let folder = Path::parse_folder(&query.folder)?;
            let paging = wire::paging(query.limit, query.cursor);
            let ((pages, next_cursor), revision) = if query.bare {
                let (part, revision) = view.pages(&folder, &paging)?;
                (wire::list(part), revision)
            } else {
                let (part, revision) = described_pages(view, &folder, &paging, wire::size)?;
                (wire::list(part), revision)
            };
            Ok(v1::ListPagesResponse { pages, next_cursor, revision: revision.0 })
        })
        .await
    }

    async fn commit(&self, call: Call<v1::CommitRequest>) -> Reply<v1::CommitResponse> {
        answer(call, async |caller, request| {
            Ok(commit::committed(&*self.submit_commit(caller, request, None).await?.await?))
        })
        .await
    }

    type CommitStreamStream = Replies<v1::CommitStreamResponse>;

    async fn commit_stream(
        &self,
        call: Call<Streaming<v1::CommitStreamRequest>>,
    ) -> Reply<Self::CommitStreamStream> {
        let messages = call.extensions().get::<Streamed>().and_then(|it| it.lock().take());
        let messages = messages.ok_or_else(|| Status::internal("the stream was not metered"))?;
        answer_with_stream(call, async |caller, _| Ok(self.pipeline(caller, messages))).await
    }

    async fn list_history(
        &self,
        call: Call<v1::ListHistoryRequest>,
    ) -> Reply<v1::ListHistoryResponse> {
        self.read(call, |view, query| {
            let path = Path::parse_page(&query.path)?;
            let paging = wire::paging(query.limit, query.cursor);
            let until = query.until.map(Revision);
            let part =
                view.history(&path, order(query.newest_first), until, &paging, wire::size)?;
            let (events, next_cursor) = wire::list(part);
            Ok(v1::ListHistoryResponse { events, next_cursor })
        })
        .await
    }

    async fn list_changes(
        &self,
        call: Call<v1::ListChangesRequest>,
    ) -> Reply<v1::ListChangesResponse> {
        self.read(call, |view, query| {
            let which = (wire::scope(&query.path)?, read_moment(query.since));
            let paging = wire::paging(query.limit, query.cursor);
            let (part, revision) = list_changes(
                view,
                which,
                order(query.newest_first),
                query.with_messages,
                &paging,
                wire::size,
            )?;
            let (events, next_cursor) = wire::list(part);
            Ok(v1::ListChangesResponse { events, next_cursor, revision: revision.0 })
        })
        .await
    }

    async fn blame(&self, call: Call<v1::BlameRequest>) -> Reply<v1::BlameResponse> {
        self.read(call, |view, query| {
            let path = Path::parse_page(&query.path)?;
            let at = query.at.map(Revision);
            let blame = blame_page(view, &path, at, query.first_line, wire::size)?;
            Ok(v1::BlameResponse {
                page: Some(blame.page.to_wire()),
                ranges: wire::all(&blame.ranges),
                next_line: blame.next_line,
            })
        })
        .await
    }
}

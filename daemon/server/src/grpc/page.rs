//! `PageService` reads, lists and changes pages, and gives their history. `commit.rs` does the work
//! of its commit methods.

use memhold_core::tables::Order;
use memhold_engine::read::{
    PageAndText, Wanted, blame_page, described_pages, list_changes, read_excerpt,
};
use memhold_model::markdown::Lines;
use memhold_model::{Path, Revision, limits};
use memhold_proto::v1;
use memhold_proto::v1::get_excerpt_request::Part;
use memhold_proto::v1::page_outcome::Outcome;
use memhold_proto::v1::page_service_server::PageService;
use tonic::Streaming;

use super::audit::read_moment;
use super::call::{Call, Replies, Reply, answer, answer_with_stream};
use super::meter::streamed;
use super::{Api, commit};
use crate::connection::Arrival;
use crate::wire::{self, ToWire, refusal};

/// Reading this many pages where the call is served takes about as long as the call itself.
const PAGES_PER_CALL: usize = 8;

fn page_reply((found, content): PageAndText) -> v1::GetPageResponse {
    v1::GetPageResponse { page: Some(found.to_wire()), content }
}

pub fn order(newest_first: bool) -> Order {
    if newest_first { Order::Descending } else { Order::Ascending }
}

#[tonic::async_trait]
impl PageService for Api {
    async fn get_page(&self, call: Call<v1::GetPageRequest>) -> Reply<v1::GetPageResponse> {
        answer(call, async |caller, query| {
            let path = Path::parse_page(&query.path)?;
            self.engine.get(&caller, path, query.at.map(Revision)).await.map(page_reply)
        })
        .await
    }

    async fn get_pages(&self, call: Call<v1::GetPagesRequest>) -> Reply<v1::GetPagesResponse> {
        if let Some(Arrival { payer, .. }) = call.extensions().get() {
            let pages = call.get_ref().paths.len().min(limits::SHARED_GETS);
            payer.charge_calls(pages / PAGES_PER_CALL);
        }
        answer(call, async |caller, query| {
            let paths = wire::read_bulk(&query.paths, |path| Ok(Path::parse_page(path)))?;
            let (pages, revision) =
                self.engine.get_each(&caller, paths, query.at.map(Revision)).await?;
            let outcomes = pages.into_iter().map(|page| v1::PageOutcome {
                outcome: Some(match page {
                    Ok(page) => Outcome::Found(page_reply(page)),
                    Err(why) => Outcome::Refusal(refusal::message(&why)),
                }),
            });
            Ok(v1::GetPagesResponse { outcomes: outcomes.collect(), revision: revision.0 })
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

    async fn commit_each(
        &self,
        call: Call<v1::CommitEachRequest>,
    ) -> Reply<v1::CommitEachResponse> {
        answer(call, |caller, request| self.commit_all(caller, request.commits)).await
    }

    type CommitStreamStream = Replies<v1::CommitStreamResponse>;

    async fn commit_stream(
        &self,
        call: Call<Streaming<v1::CommitStreamRequest>>,
    ) -> Reply<Self::CommitStreamStream> {
        let messages = streamed(call.extensions())?;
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

    async fn get_last_changes(
        &self,
        call: Call<v1::GetLastChangesRequest>,
    ) -> Reply<v1::GetLastChangesResponse> {
        self.read(call, |view, query| {
            let changes = wire::read_bulk(&query.paths, |path| {
                let last = view.last_change(&Path::parse_page(path)?)?;
                Ok(v1::LastChange { event: last.as_ref().map(ToWire::to_wire) })
            })?;
            Ok(v1::GetLastChangesResponse { changes })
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

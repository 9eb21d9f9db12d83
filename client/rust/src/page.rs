//! The calls that read pages, their lists and their histories. Those that change pages are in
//! `change`.

use std::sync::Arc;

use memhold_model::{Revision, limits};
use memhold_proto::record::read::non_empty;
use memhold_proto::v1::get_excerpt_request::Part;
use memhold_proto::v1::{self, page_service_client::PageServiceClient};

use crate::listing::list;
use crate::retry::call;
use crate::{Client, Event, Excerpt, Listing, Moment, Order, Page, PageInfo, Result, wire};

/// A line of a page, and the version that brought it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BlameLine {
    /// The text has no line ending.
    pub text: String,
    pub event: Arc<Event>,
    /// If `event` is a revert or an undo that put the line back, the version that first brought it.
    pub written: Option<Arc<Event>>,
    /// The version is a guess: text before it is erased, or equal lines could not be told apart.
    pub approximate: bool,
}

/// Which part of a page [`Client::excerpt`] reads.
#[derive(Clone, Debug)]
pub struct PagePart(Part);

impl PagePart {
    /// Lines are counted from 1, and both ends are read. The last may lie past the end of the page.
    pub fn lines(first: u32, last: u32) -> Self {
        Self(Part::Lines(v1::LineRange { first, last }))
    }

    /// A heading with all below it. It is found as an append's is, or by a passage's `heading`.
    pub fn section(heading: impl Into<String>) -> Self {
        Self(Part::Section(heading.into()))
    }

    /// The page's headings, and no text.
    pub fn outline() -> Self {
        Self(Part::Outline(true))
    }
}

fn whole_page(reply: v1::GetPageResponse) -> Result<Page> {
    wire::required(reply.page.as_ref())?;
    Ok(reply.into())
}

impl Client {
    /// Reads a page as it is now. Gets that are made at the same time share calls.
    pub async fn get(&self, path: &str) -> Result<Page> {
        self.get_at(path, None).await
    }

    /// Reads what stood at the path at a revision or, if nothing did, the version that today's page
    /// had then under an earlier path.
    pub async fn get_at(&self, path: &str, at: impl Into<Option<Revision>>) -> Result<Page> {
        let Some(at) = at.into() else {
            return whole_page(self.read(|service| self.shared.gets.get(service, path)).await?);
        };
        let request = v1::GetPageRequest { path: path.to_owned(), at: Some(at.0) };
        whole_page(call!(self, read PageServiceClient::get_page(request))?)
    }

    /// Reads any number of pages as of one revision: the given one, or else the latest. There is an
    /// outcome for each path, in order, so a page that is missing or forbidden fails no other.
    pub async fn get_each(
        &self,
        paths: impl IntoIterator<Item = impl Into<String>>,
        at: impl Into<Option<Revision>>,
    ) -> Result<Vec<Result<Page>>> {
        let paths = Vec::from_iter(paths.into_iter().map(Into::into));
        let mut request = v1::GetPagesRequest { paths: Vec::new(), at: at.into().map(|at| at.0) };
        let mut pages = Vec::new();
        while pages.len() < paths.len() {
            request.paths = paths[pages.len()..].iter().take(limits::BULK_PATHS).cloned().collect();
            let reply = call!(self, read PageServiceClient::get_pages(request))?;
            wire::required(reply.outcomes.first())?;
            pages.extend(reply.outcomes.into_iter().map(|it| whole_page(wire::page(it)?)));
            request.at = Some(reply.revision);
        }
        Ok(pages)
    }

    /// Reads a part of a page, as it is or as it was at a revision.
    pub async fn excerpt(
        &self,
        path: &str,
        part: PagePart,
        at: Option<Revision>,
    ) -> Result<Excerpt> {
        let (path, at) = (path.to_owned(), at.map(|at| at.0));
        let request = v1::GetExcerptRequest { path, at, part: Some(part.0) };
        call!(self, read PageServiceClient::get_excerpt(request)).map(Excerpt::from)
    }

    /// Every page below a folder, by path, as of one revision.
    pub async fn list(&self, folder: &str) -> Result<Listing<PageInfo>> {
        self.list_pages(folder, false).await
    }

    /// Gets at most `limit` pages of a list, up to 1,000, and the cursor of the rest if there is
    /// any. The first cursor is empty.
    #[doc(hidden)]
    pub async fn list_part(
        &self,
        folder: &str,
        cursor: &str,
        limit: u32,
    ) -> Result<(Vec<PageInfo>, Option<String>)> {
        let folder = folder.to_owned();
        let cursor = cursor.to_owned();
        let request = v1::ListPagesRequest { folder, cursor, limit, bare: false };
        let reply = call!(self, read PageServiceClient::list_pages(request))?;
        Ok((wire::records(reply.pages), non_empty(reply.next_cursor)))
    }

    /// [`Self::list`] without each page's [`About`](crate::About), which is quicker.
    pub async fn list_bare(&self, folder: &str) -> Result<Listing<PageInfo>> {
        self.list_pages(folder, true).await
    }

    async fn list_pages(&self, folder: &str, bare: bool) -> Result<Listing<PageInfo>> {
        let request =
            v1::ListPagesRequest { folder: folder.to_owned(), bare, ..Default::default() };
        list!(self, PageServiceClient::list_pages(request).pages, revision)
    }

    /// A page's versions through its moves, up to `until` if that is given.
    pub async fn history(
        &self,
        path: &str,
        order: Order,
        until: Option<Revision>,
    ) -> Result<Listing<Event>> {
        let request = v1::ListHistoryRequest {
            path: path.to_owned(),
            newest_first: order == Order::NewestFirst,
            until: until.map(|until| until.0),
            ..Default::default()
        };
        list!(self, PageServiceClient::list_history(request).events)
    }

    /// The changes to the pages of a folder, or to one page, after a revision or from a time on.
    pub async fn changes(
        &self,
        path: &str,
        since: Option<Moment>,
        order: Order,
    ) -> Result<Listing<Event>> {
        let request = v1::ListChangesRequest {
            path: path.to_owned(),
            since: since.and_then(Moment::to_wire),
            newest_first: order == Order::NewestFirst,
            ..Default::default()
        };
        list!(self, PageServiceClient::list_changes(request).events, revision)
    }

    /// [`Self::changes`], oldest first and with their commits' messages.
    pub async fn changes_with_messages(
        &self,
        path: &str,
        since: Option<Moment>,
    ) -> Result<Listing<Event>> {
        let request = v1::ListChangesRequest {
            path: path.to_owned(),
            since: since.and_then(Moment::to_wire),
            with_messages: true,
            ..Default::default()
        };
        list!(self, PageServiceClient::list_changes(request).events, revision)
    }

    /// The last entry of a page's history. Unlike [`Self::get`], it does not count as a read.
    pub async fn last_change(&self, path: &str) -> Result<Option<Event>> {
        let request = v1::ListHistoryRequest {
            path: path.to_owned(),
            newest_first: true,
            limit: 1,
            ..Default::default()
        };
        let mut reply = call!(self, read PageServiceClient::list_history(request))?;
        Ok(reply.events.pop().map(Event::from))
    }

    /// Does as [`Self::last_change`] for up to 1,000 pages in one call, and leaves out the messages.
    /// A page that never was, or that the caller may not read, has none.
    pub async fn last_changes(
        &self,
        paths: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Vec<Option<Event>>> {
        let request =
            v1::GetLastChangesRequest { paths: paths.into_iter().map(Into::into).collect() };
        let reply = call!(self, read PageServiceClient::get_last_changes(request))?;
        Ok(reply.changes.into_iter().map(|change| change.event.map(Event::from)).collect())
    }

    /// Says which version brought each line of a page, at a revision or now.
    pub async fn blame(&self, path: &str, at: Option<Revision>) -> Result<Vec<BlameLine>> {
        let page = self.get_at(path, at).await?;
        let mut request =
            v1::BlameRequest { path: page.path.clone(), at: Some(page.revision.0), first_line: 1 };
        let mut texts = page.content.lines();
        let mut lines = Vec::new();
        while request.first_line != 0 {
            let reply = call!(self, read PageServiceClient::blame(request))?;
            request.first_line = reply.next_line;
            for range in reply.ranges {
                let event = Arc::new(Event::from(wire::required(range.event)?));
                let texts = texts.by_ref().take(range.line_count as usize);
                let written = range.written.map(|event| Arc::new(Event::from(event)));
                lines.extend(texts.map(|text| BlameLine {
                    text: text.to_owned(),
                    event: event.clone(),
                    written: written.clone(),
                    approximate: range.approximate,
                }));
            }
        }
        Ok(lines)
    }
}

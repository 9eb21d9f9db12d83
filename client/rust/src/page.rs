//! Reading pages.

use std::sync::Arc;

use memhold_model::{Revision, Sha256};
use memhold_proto::v1::{self, page_service_client::PageServiceClient};
use serde::Serialize;

use crate::listing::Part;
use crate::retry::call;
use crate::{Client, Event, Listing, Order, Result, wire};

/// One version of a page, without its text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PageInfo {
    pub path: String,
    /// Give it as the base of a change.
    pub revision: Revision,
    /// Who owns the path now.
    pub owner: Option<String>,
    /// In bytes.
    pub size: u32,
    pub sha256: Sha256,
    /// Opaque. It survives a move.
    pub id: String,
    /// Lists and hits have it. It is empty in a page that comes with its text.
    #[serde(flatten)]
    pub about: About,
}

/// What a page's front matter says. Each value is on one line, and a long one is cut.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct About {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verified: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub superseded_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<String>,
    /// It is superseded or expired, so it is in no brief and ranks last.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub outdated: bool,
    /// What is wrong with the front matter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

impl About {
    fn read(about: v1::About) -> Self {
        Self {
            name: wire::text(about.name),
            description: wire::text(about.description),
            kind: wire::text(about.r#type),
            tags: about.tags,
            aliases: about.aliases,
            verified: wire::text(about.verified),
            superseded_by: wire::text(about.superseded_by),
            expires: wire::text(about.expires),
            outdated: about.outdated,
            warning: wire::text(about.warning),
        }
    }
}

impl PageInfo {
    pub(crate) fn read(page: v1::Page) -> Self {
        Self {
            path: page.path,
            revision: Revision(page.revision),
            owner: wire::text(page.owner),
            size: page.size,
            sha256: page.sha256.parse().unwrap_or_default(),
            id: page.id,
            about: page.about.map(About::read).unwrap_or_default(),
        }
    }
}

/// One version of a page. It also has the fields of [`PageInfo`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Page {
    #[serde(flatten)]
    pub info: PageInfo,
    pub content: String,
}

impl std::ops::Deref for Page {
    type Target = PageInfo;

    fn deref(&self) -> &PageInfo {
        &self.info
    }
}

/// A line of a page, and the version that brought it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BlameLine {
    /// Without its line ending.
    pub text: String,
    pub event: Arc<Event>,
    /// If `event` is a revert or an undo that put the line back, the version that first brought it.
    pub written: Option<Arc<Event>>,
    /// The version is a guess: text before it is erased, or equal lines could not be told apart.
    pub approximate: bool,
}

impl Client {
    pub async fn get(&self, path: &str) -> Result<Page> {
        self.get_at(path, None).await
    }

    /// Reads what stood at the path at a revision or, if nothing did, the version that today's page
    /// had then under an earlier path.
    pub async fn get_at(&self, path: &str, at: impl Into<Option<Revision>>) -> Result<Page> {
        let request = v1::GetPageRequest { path: path.to_owned(), at: at.into().map(|at| at.0) };
        let reply = call!(self, read PageServiceClient::get_page(request))?;
        Ok(Page { info: PageInfo::read(wire::required(reply.page)?), content: reply.content })
    }

    /// Every page below a folder, by path, as of one revision.
    pub async fn list(&self, folder: &str) -> Result<Listing<PageInfo>> {
        self.list_pages(folder, false).await
    }

    /// At most `limit` pages of a list, up to 1,000, and the cursor of the rest if there is any.
    /// The first cursor is empty.
    #[doc(hidden)]
    pub async fn list_part(
        &self,
        folder: &str,
        cursor: &str,
        limit: u32,
    ) -> Result<(Vec<PageInfo>, Option<String>)> {
        let (folder, cursor) = (folder.to_owned(), cursor.to_owned());
        let request = v1::ListPagesRequest { folder, cursor, limit, bare: false };
        let reply = call!(self, read PageServiceClient::list_pages(request))?;
        Ok((reply.pages.into_iter().map(PageInfo::read).collect(), wire::text(reply.next_cursor)))
    }

    /// [`Self::list`] without each page's [`About`], which is quicker.
    pub async fn list_bare(&self, folder: &str) -> Result<Listing<PageInfo>> {
        self.list_pages(folder, true).await
    }

    async fn list_pages(&self, folder: &str, bare: bool) -> Result<Listing<PageInfo>> {
        let request =
            v1::ListPagesRequest { folder: folder.to_owned(), bare, ..Default::default() };
        Listing::start(self, request, async |client, request, cursor| {
            let reply = call!(client, read PageServiceClient::list_pages(v1::ListPagesRequest { cursor, ..request }))?;
            Part::read(reply.pages, PageInfo::read, reply.next_cursor, reply.revision)
        })
        .await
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
        Listing::start(self, request, async |client, request, cursor| {
            let reply = call!(client, read PageServiceClient::list_history(v1::ListHistoryRequest { cursor, ..request }))?;
            Part::read(reply.events, Event::read, reply.next_cursor, 0)
        })
        .await
    }

    /// The last entry of a page's history. Unlike [`Self::get`], it does not count as a read.
    pub async fn last_change(&self, path: &str) -> Result<Option<Event>> {
        let request = v1::ListHistoryRequest {
            path: path.to_owned(),
            newest_first: true,
            limit: 1,
            ..Default::default()
        };
        Ok(call!(self, read PageServiceClient::list_history(request))?
            .events
            .pop()
            .map(Event::read))
    }

    /// Each line of a page, at a revision or now.
    pub async fn blame(&self, path: &str, at: Option<Revision>) -> Result<Vec<BlameLine>> {
        let page = self.get_at(path, at).await?;
        let mut request =
            v1::BlameRequest { path: page.path.clone(), at: Some(page.revision.0), first_line: 1 };
        let (mut texts, mut lines) = (page.content.lines(), Vec::new());
        while request.first_line != 0 {
            let reply = call!(self, read PageServiceClient::blame(request))?;
            request.first_line = reply.next_line;
            for range in reply.ranges {
                let event = Arc::new(Event::read(wire::required(range.event)?));
                let texts = texts.by_ref().take(range.line_count as usize);
                let written = range.written.map(|event| Arc::new(Event::read(event)));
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

//! Links between pages.

use memhold_proto::v1::{self, link_service_client::LinkServiceClient};
use serde::Serialize;

use crate::listing::Part;
use crate::retry::call;
use crate::{Client, Listing, PageInfo, Result, wire};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Link {
    /// The page that it is in.
    pub from: String,
    /// Counted from 1.
    pub line: u32,
    /// As it is written, without its label or heading.
    pub target: String,
    /// The page that it leads to. `None` if it is dead.
    pub to: Option<String>,
    /// Whether it is written in double brackets.
    pub wiki: bool,
}

impl Link {
    fn read(v1::Link { from, line, target, to, wiki }: v1::Link) -> Self {
        Self { from, line, target, to: wire::text(to), wiki }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum LinkFilter {
    /// Those in a folder's pages, or those in a page and those that lead to it.
    #[default]
    All,
    /// Only those in the page.
    Out,
    /// Only those that lead to the page.
    Back,
    /// Only those that lead to no page.
    Dead,
}

impl Client {
    /// The links of a page or a folder, by the page that they are in.
    pub async fn links(&self, path: &str, filter: LinkFilter) -> Result<Listing<Link>> {
        let direction = match filter {
            LinkFilter::All | LinkFilter::Dead => v1::Direction::Unspecified,
            LinkFilter::Out => v1::Direction::Out,
            LinkFilter::Back => v1::Direction::In,
        };
        let (path, direction, dead) =
            (path.to_owned(), direction.into(), filter == LinkFilter::Dead);
        let request = v1::ListLinksRequest { path, direction, dead, ..Default::default() };
        Listing::start(self, request, async |client, request, cursor| {
            let reply = call!(client, read LinkServiceClient::list_links(v1::ListLinksRequest { cursor, ..request }))?;
            Part::read(reply.links, Link::read, reply.next_cursor, 0)
        })
        .await
    }

    /// The pages in a folder to which no other page links.
    pub async fn orphans(&self, folder: &str) -> Result<Listing<PageInfo>> {
        let request = v1::ListOrphansRequest { folder: folder.to_owned(), ..Default::default() };
        Listing::start(self, request, async |client, request, cursor| {
            let reply = call!(client, read LinkServiceClient::list_orphans(v1::ListOrphansRequest { cursor, ..request }))?;
            Part::read(reply.pages, PageInfo::read, reply.next_cursor, 0)
        })
        .await
    }
}

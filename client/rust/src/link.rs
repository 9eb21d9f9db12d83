//! The calls that list the links between pages, and the pages that nothing links to.

use memhold_proto::v1::{self, link_service_client::LinkServiceClient};

use crate::listing::list;
use crate::{Client, Link, Listing, PageInfo, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum LinkFilter {
    /// The links in a folder's pages, or the links in a page and those that lead to it.
    #[default]
    All,
    /// Only the links in the page.
    Out,
    /// Only the links that lead to the page.
    Back,
    /// Only the links that lead to no page.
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
        let path = path.to_owned();
        let direction = direction.into();
        let dead = filter == LinkFilter::Dead;
        let request = v1::ListLinksRequest { path, direction, dead, ..Default::default() };
        list!(self, LinkServiceClient::list_links(request).links)
    }

    /// The pages in a folder to which no other page links.
    pub async fn orphans(&self, folder: &str) -> Result<Listing<PageInfo>> {
        let request = v1::ListOrphansRequest { folder: folder.to_owned(), ..Default::default() };
        list!(self, LinkServiceClient::list_orphans(request).pages)
    }
}

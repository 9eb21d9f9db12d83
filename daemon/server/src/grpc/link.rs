//! `LinkService` lists the links between pages, and the pages that nothing links to. Both come from
//! the search index.

use std::time::Duration;

use memhold_core::Result;
use memhold_engine::read::{Direction, list_links, list_orphans};
use memhold_model::Path;
use memhold_proto::v1;
use memhold_proto::v1::link_service_server::LinkService;

use super::Api;
use super::call::{Call, Reply};
use crate::wire;

/// A link can come from any page that the caller may read, and lead to any by its name.
fn everywhere<Q>(_: &Q) -> Result<(Path, Option<Duration>)> {
    Ok((Path::root(), None))
}

#[tonic::async_trait]
impl LinkService for Api {
    async fn list_links(&self, call: Call<v1::ListLinksRequest>) -> Reply<v1::ListLinksResponse> {
        self.read_indexed(call, everywhere, |view, index, query| {
            let index = index.whole()?;
            let direction =
                match query.direction.try_into().map_err(|_| wire::unknown("the direction"))? {
                    v1::Direction::Unspecified => Direction::Both,
                    v1::Direction::Out => Direction::Out,
                    v1::Direction::In => Direction::In,
                };
            let path = wire::scope(&query.path)?;
            let paging = wire::paging(query.limit, query.cursor);
            let part = list_links(view, index, &path, direction, query.dead, &paging, wire::size)?;
            let (links, next_cursor) = wire::list(part);
            Ok(v1::ListLinksResponse { links, next_cursor })
        })
        .await
    }

    async fn list_orphans(
        &self,
        call: Call<v1::ListOrphansRequest>,
    ) -> Reply<v1::ListOrphansResponse> {
        self.read_indexed(call, everywhere, |view, index, query| {
            let index = index.whole()?;
            let folder = Path::parse_folder(&query.folder)?;
            let paging = wire::paging(query.limit, query.cursor);
            let part = list_orphans(view, index, &folder, &paging, wire::size)?;
            let (pages, next_cursor) = wire::list(part);
            Ok(v1::ListOrphansResponse { pages, next_cursor })
        })
        .await
    }
}

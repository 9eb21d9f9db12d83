//! `LinkService`.

use memhold_engine::read::{Direction, Resolved};
use memhold_model::Path;
use memhold_proto::v1::{self, link_service_server::LinkService};
use tonic::Request;

use super::call::Reply;
use super::{Api, page, wire};

#[tonic::async_trait]
impl LinkService for Api {
    async fn list_links(
        &self,
        request: Request<v1::ListLinksRequest>,
    ) -> Reply<v1::ListLinksResponse> {
        self.read_indexed(request, |view, index, query| {
            let direction =
                match query.direction.try_into().map_err(|_| wire::unknown("the direction"))? {
                    v1::Direction::Unspecified => Direction::Both,
                    v1::Direction::Out => Direction::Out,
                    v1::Direction::In => Direction::In,
                };
            let (path, paging) =
                (wire::scope(&query.path)?, wire::paging(query.limit, query.cursor));
            let part = view.links(index, &path, direction, query.dead, &paging)?;
            let links = part.items.into_iter().map(|Resolved { from, link, to }| v1::Link {
                from: from.to_string(),
                line: link.line,
                target: link.target,
                to: wire::text(to),
                wiki: link.is_wiki,
            });
            Ok(v1::ListLinksResponse { links: links.collect(), next_cursor: part.next_cursor })
        })
        .await
    }

    async fn list_orphans(
        &self,
        request: Request<v1::ListOrphansRequest>,
    ) -> Reply<v1::ListOrphansResponse> {
        self.read_indexed(request, |view, index, query| {
            let folder = Path::parse_folder(&query.folder)?;
            let part = view.orphans(index, &folder, &wire::paging(query.limit, query.cursor))?;
            let pages = part.items.into_iter().map(page::described).collect();
            Ok(v1::ListOrphansResponse { pages, next_cursor: part.next_cursor })
        })
        .await
    }
}

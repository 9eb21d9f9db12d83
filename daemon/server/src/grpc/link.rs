//! `LinkService`.

use memhold_engine::read::{Direction, list_links, list_orphans};
use memhold_model::Path;
use memhold_proto::v1;
use memhold_proto::v1::link_service_server::LinkService;
use tonic::Request;

use super::Api;
use super::call::Reply;
use crate::wire;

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
            let part = list_links(view, index, &path, direction, query.dead, &paging, wire::size)?;
            Ok(v1::ListLinksResponse {
                links: wire::all(&part.items),
                next_cursor: part.next_cursor.to_string(),
            })
        })
        .await
    }

    async fn list_orphans(
        &self,
        request: Request<v1::ListOrphansRequest>,
    ) -> Reply<v1::ListOrphansResponse> {
        self.read_indexed(request, |view, index, query| {
            let folder = Path::parse_folder(&query.folder)?;
            let part = list_orphans(
                view,
                index,
                &folder,
                &wire::paging(query.limit, query.cursor),
                wire::size,
            )?;
            let pages = wire::all(&part.items);
            Ok(v1::ListOrphansResponse { pages, next_cursor: part.next_cursor.to_string() })
        })
        .await
    }
}

//! `BriefService`.

use memhold_core::Result;
use memhold_core::rules::{Command, Commit, PromotionChange, promoted_line};
use memhold_engine::brief::{BriefBudget, list_promotions, make_brief};
use memhold_engine::read::list_usage;
use memhold_model::{Base, Path, Revision, limits};
use memhold_proto::v1;
use memhold_proto::v1::brief_service_server::BriefService;
use tonic::Request;

use super::Api;
use super::call::{Envelope, Reply, answer, logged};
use crate::wire;

fn command(
    path: &str,
    line: Option<&str>,
    base: Option<u64>,
    owner_only: bool,
    message: String,
) -> Result<Command> {
    let change = PromotionChange {
        path: Path::parse_page(path)?,
        line: line.map(promoted_line).transpose()?,
        base: base.map(|base| Base::Revision(Revision(base))),
        vouched: None,
        owner_only,
    };
    Ok(Command::Commit(Commit::of(Vec::new(), vec![change], message, None)?))
}

#[tonic::async_trait]
impl BriefService for Api {
    async fn get_brief(
        &self,
        request: Request<v1::GetBriefRequest>,
    ) -> Reply<v1::GetBriefResponse> {
        self.read(request, |view, query| {
            let budget = BriefBudget {
                lines: query.max_lines.map_or(limits::BRIEF_LINES_DEFAULT, |lines| lines as usize),
                bytes: query.max_bytes.map_or(limits::BRIEF_BYTES_DEFAULT, |bytes| bytes as usize),
            };
            let brief = make_brief(view, &Path::parse_folder(&query.folder)?, budget)?;
            let [left_out_promotions, left_out_pages, left_out_folders] =
                brief.left_out.map(|count| count as u32);
            Ok(v1::GetBriefResponse {
                text: brief.text,
                revision: brief.revision.0,
                left_out_promotions,
                left_out_pages,
                left_out_folders,
            })
        })
        .await
    }

    async fn promote(&self, request: Request<v1::PromoteRequest>) -> Reply<v1::PromoteResponse> {
        answer(request, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "Promote", &request)?;
            let command = command(
                &request.path,
                Some(&request.line),
                request.base_revision,
                request.owner_only,
                request.message,
            )
            .or_else(|why| logged("promote", why))?;
            Ok(v1::PromoteResponse {
                revision: self.run(caller, envelope, command).await?.header.revision.0,
            })
        })
        .await
    }

    async fn demote(&self, request: Request<v1::DemoteRequest>) -> Reply<v1::DemoteResponse> {
        answer(request, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "Demote", &request)?;
            let command = command(&request.path, None, None, false, request.message)?;
            Ok(v1::DemoteResponse {
                revision: self.run(caller, envelope, command).await?.header.revision.0,
            })
        })
        .await
    }

    async fn list_usage(
        &self,
        request: Request<v1::ListUsageRequest>,
    ) -> Reply<v1::ListUsageResponse> {
        self.read(request, |view, query| {
            let folder = Path::parse_folder(&query.folder)?;
            let (part, known_from, now) =
                list_usage(view, &folder, &wire::paging(query.limit, query.cursor))?;
            let pages = part.items.into_iter().map(|usage| v1::Usage {
                path: usage.page.page.path.to_string(),
                unchanged_for: wire::duration(now.since(usage.changed)),
                sessions: usage.sessions as u32,
                unread_for: wire::duration(now.since(usage.last_read.unwrap_or(known_from))),
            });
            Ok(v1::ListUsageResponse {
                pages: pages.collect(),
                next_cursor: part.next_cursor.to_string(),
            })
        })
        .await
    }

    async fn list_promotions(
        &self,
        request: Request<v1::ListPromotionsRequest>,
    ) -> Reply<v1::ListPromotionsResponse> {
        self.read(request, |view, query| {
            let folder = Path::parse_folder(&query.folder)?;
            let part = list_promotions(
                view,
                &folder,
                &wire::paging(query.limit, query.cursor),
                wire::size,
            )?;
            Ok(v1::ListPromotionsResponse {
                promotions: wire::all(&part.items),
                next_cursor: part.next_cursor.to_string(),
            })
        })
        .await
    }
}

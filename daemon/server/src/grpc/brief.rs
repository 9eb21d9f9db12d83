//! `BriefService` makes a folder's brief, promotes lines into it, and reports which pages are read.
//!
//! A promotion is a commit that changes no page.

use memhold_core::Result;
use memhold_core::rules::{Command, Commit, PromotionChange, promoted_line};
use memhold_engine::brief::{BriefBudget, list_promotions, make_brief};
use memhold_engine::read::list_usage;
use memhold_model::project::Project;
use memhold_model::{Base, Path, Revision, limits};
use memhold_proto::v1;
use memhold_proto::v1::brief_service_server::BriefService;

use super::Api;
use super::call::{Call, Envelope, Reply, answer, logged};
use crate::wire;

/// Makes the commit that promotes a page with `line`, or demotes the page if there is no line.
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
    async fn get_brief(&self, call: Call<v1::GetBriefRequest>) -> Reply<v1::GetBriefResponse> {
        self.read(call, |view, query| {
            let budget = BriefBudget {
                lines: query.max_lines.map_or(limits::BRIEF_LINES_DEFAULT, |lines| lines as usize),
                bytes: query.max_bytes.map_or(limits::BRIEF_BYTES_DEFAULT, |bytes| bytes as usize),
            };
            let project = Project::parse(&query.project_names)?;
            let brief = make_brief(view, &Path::parse_folder(&query.folder)?, &project, budget)?;
            let [left_out_promotions, left_out_pages, left_out_folders] =
                brief.left_out.map(|count| count as u32);
            Ok(v1::GetBriefResponse {
                text: brief.text,
                revision: brief.revision.0,
                left_out_promotions,
                left_out_pages,
                left_out_folders,
                project: brief.project.map(|name| name.to_string()).unwrap_or_default(),
            })
        })
        .await
    }

    async fn promote(&self, call: Call<v1::PromoteRequest>) -> Reply<v1::PromoteResponse> {
        answer(call, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "Promote", &request)?;
            let v1::PromoteRequest { path, line, base_revision, owner_only, message, .. } = request;
            let command = command(&path, Some(&line), base_revision, owner_only, message);
            let command = command.or_else(|why| logged("promote", why))?;
            let record = self.run(caller, envelope, command).await?;
            Ok(v1::PromoteResponse { revision: record.header.revision.0 })
        })
        .await
    }

    async fn demote(&self, call: Call<v1::DemoteRequest>) -> Reply<v1::DemoteResponse> {
        answer(call, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "Demote", &request)?;
            let command = command(&request.path, None, None, false, request.message)?;
            let record = self.run(caller, envelope, command).await?;
            Ok(v1::DemoteResponse { revision: record.header.revision.0 })
        })
        .await
    }

    async fn list_usage(&self, call: Call<v1::ListUsageRequest>) -> Reply<v1::ListUsageResponse> {
        self.read(call, |view, query| {
            let folder = Path::parse_folder(&query.folder)?;
            let paging = wire::paging(query.limit, query.cursor);
            let (part, known_from, now) = list_usage(view, &folder, &paging)?;
            let pages = part.items.into_iter().map(|usage| v1::Usage {
                path: usage.page.page.path.to_string(),
                unchanged_for: wire::duration(now.since(usage.changed)),
                sessions: usage.sessions as u32,
                unread_for: wire::duration(now.since(usage.last_read.unwrap_or(known_from))),
            });
            let next_cursor = part.next_cursor.to_string();
            Ok(v1::ListUsageResponse { pages: pages.collect(), next_cursor })
        })
        .await
    }

    async fn list_promotions(
        &self,
        call: Call<v1::ListPromotionsRequest>,
    ) -> Reply<v1::ListPromotionsResponse> {
        self.read(call, |view, query| {
            let folder = Path::parse_folder(&query.folder)?;
            let paging = wire::paging(query.limit, query.cursor);
            let part = list_promotions(view, &folder, &paging, wire::size)?;
            let (promotions, next_cursor) = wire::list(part);
            Ok(v1::ListPromotionsResponse { promotions, next_cursor })
        })
        .await
    }
}

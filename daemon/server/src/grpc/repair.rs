//! `RepairService`.

use memhold_core::Result;
use memhold_core::events::Event;
use memhold_core::rules::{Command, PurgeTarget};
use memhold_engine::read::{Reader, trace_readers};
use memhold_engine::undo::{Selection, Undo};
use memhold_model::{Path, Refusal, Revision, limits};
use memhold_proto::v1;
use memhold_proto::v1::repair_service_server::RepairService;
use tonic::Request;

use super::call::{Envelope, Reply, answer};
use super::{Api, audit};
use crate::wire::{self, ToWire};

fn read_undo(selection: Option<v1::UndoSelection>, cursor: String) -> Result<Undo> {
    let v1::UndoSelection { path, agent, session, commits, since, until, pin } =
        selection.unwrap_or_default();
    let filter = v1::EventFilter { path, agent, session, kinds: Vec::new(), since, until };
    let (filter, commits) =
        (audit::read_filter(Some(filter))?, commits.into_iter().map(Revision).collect());
    Ok(Undo {
        selection: Selection { filter, commits },
        pin: pin.map(Revision),
        cursor: cursor.into(),
        size: wire::size,
    })
}

#[tonic::async_trait]
impl RepairService for Api {
    async fn trace(&self, request: Request<v1::TraceRequest>) -> Reply<v1::TraceResponse> {
        self.read(request, |view, query| {
            let trace = trace_readers(
                view,
                &Path::parse_page(&query.path)?,
                query.at.map(Revision),
                wire::size,
            )?;
            let readers = trace.readers.into_iter().map(|Reader { receipt, wrote }| v1::Reader {
                agent: receipt.agent.to_string(),
                session: wire::text(receipt.session),
                revision: receipt.revision.0,
                read_by: receipt.by.to_wire(),
                time: wire::time(receipt.time),
                wrote: wire::all(&wrote),
            });
            Ok(v1::TraceResponse {
                page: Some(trace.page.to_wire()),
                readers: readers.collect(),
                truncated: trace.is_cut,
            })
        })
        .await
    }

    async fn preview_undo(
        &self,
        request: Request<v1::PreviewUndoRequest>,
    ) -> Reply<v1::PreviewUndoResponse> {
        self.read(request, |view, query| {
            let undone =
                read_undo(query.selection, query.cursor)?.preview(view, limits::COMMIT_CHANGES)?;
            Ok(v1::PreviewUndoResponse {
                steps: wire::all(&undone.items),
                pin: undone.as_of.0,
                next_cursor: undone.next_cursor.to_string(),
            })
        })
        .await
    }

    async fn apply_undo(
        &self,
        request: Request<v1::ApplyUndoRequest>,
    ) -> Reply<v1::ApplyUndoResponse> {
        answer(request, async |caller, mut request| {
            let Envelope { id, age, .. } =
                Envelope::new(request.request_id.take(), "ApplyUndo", &request)?;
            let undo = read_undo(request.selection, request.cursor)?;
            let undone = undo.apply(&self.engine, caller, request.message, id, age).await?;
            Ok(v1::ApplyUndoResponse {
                steps: wire::all(&undone.items),
                revision: undone.commit.unwrap_or_default().0,
                next_cursor: undone.next_cursor.to_string(),
            })
        })
        .await
    }

    async fn purge(&self, request: Request<v1::PurgeRequest>) -> Reply<v1::PurgeResponse> {
        answer(request, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "Purge", &request)?;
            let target = match request.target {
                Some(v1::purge_request::Target::Path(path)) => {
                    PurgeTarget::Page(Path::parse_page(&path)?)
                }
                Some(v1::purge_request::Target::Source(id)) => PurgeTarget::Source(Revision(id)),
                Some(v1::purge_request::Target::Proposal(id)) => {
                    PurgeTarget::Proposal(Revision(id))
                }
                None => return Err(Refusal::invalid("a purge names one page, source or proposal")),
            };
            let record = self.run(caller, envelope, Command::Purge(target)).await?;
            self.engine.erased(record.header.revision).await?;
            let keeps =
                |event: &Event| matches!(event, Event::Purged(purge) if purge.kept.is_some());
            Ok(v1::PurgeResponse {
                revision: record.header.revision.0,
                kept: record.events.iter().any(keeps),
            })
        })
        .await
    }
}

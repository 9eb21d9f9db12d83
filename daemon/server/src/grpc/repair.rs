//! `RepairService` deals with a bad write: it traces who read it, undoes it, or purges it.
//!
//! A purge is answered only once its text has been erased.

use memhold_core::Result;
use memhold_core::events::Event;
use memhold_core::rules::{Command, PurgeTarget};
use memhold_engine::read::{Reader, trace_readers};
use memhold_engine::undo::{Selection, Undo};
use memhold_model::{Path, Refusal, Revision, limits};
use memhold_proto::v1;
use memhold_proto::v1::purge_request::Target;
use memhold_proto::v1::repair_service_server::RepairService;

use super::call::{Call, Envelope, Reply, answer};
use super::{Api, audit};
use crate::wire::{self, ToWire};

fn read_undo(selection: Option<v1::UndoSelection>, cursor: String) -> Result<Undo> {
    let v1::UndoSelection { path, agent, session, commits, since, until, pin } =
        selection.unwrap_or_default();
    let filter = v1::EventFilter { path, agent, session, kinds: Vec::new(), since, until };
    let filter = audit::read_filter(Some(filter))?;
    let commits = commits.into_iter().map(Revision).collect();
    let selection = Selection { filter, commits };
    Ok(Undo { selection, pin: pin.map(Revision), cursor: cursor.into(), size: wire::size })
}

#[tonic::async_trait]
impl RepairService for Api {
    async fn trace(&self, call: Call<v1::TraceRequest>) -> Reply<v1::TraceResponse> {
        self.read(call, |view, query| {
            let path = Path::parse_page(&query.path)?;
            let trace = trace_readers(view, &path, query.at.map(Revision), wire::size)?;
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
        call: Call<v1::PreviewUndoRequest>,
    ) -> Reply<v1::PreviewUndoResponse> {
        self.read(call, |view, query| {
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

    async fn apply_undo(&self, call: Call<v1::ApplyUndoRequest>) -> Reply<v1::ApplyUndoResponse> {
        answer(call, async |caller, mut request| {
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

    async fn purge(&self, call: Call<v1::PurgeRequest>) -> Reply<v1::PurgeResponse> {
        answer(call, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "Purge", &request)?;
            let target = match request.target {
                Some(Target::Path(path)) => PurgeTarget::Page(Path::parse_page(&path)?),
                Some(Target::Source(id)) => PurgeTarget::Source(Revision(id)),
                Some(Target::Proposal(id)) => PurgeTarget::Proposal(Revision(id)),
                None => return Err(Refusal::invalid("a purge names one page, source or proposal")),
            };
            let record = self.run(caller, envelope, Command::Purge(target)).await?;
            self.engine.erased(record.header.revision).await?;
            let keeps =
                |event: &Event| matches!(event, Event::Purged(purge) if purge.kept.is_some());
            let kept = record.events.iter().any(keeps);
            Ok(v1::PurgeResponse { revision: record.header.revision.0, kept })
        })
        .await
    }
}

//! `SourceService`.

use memhold_core::Result;
use memhold_core::events::{Event, Record};
use memhold_core::rules::{Command, SourceCommand};
use memhold_engine::source::{
    ListedSource, encode_chunk, get_source, list_sources, list_turns, search_sources,
};
use memhold_model::turn::{Turn, TurnKind};
use memhold_model::{AgentName, Revision};
use memhold_proto::v1;
use memhold_proto::v1::source_service_server::SourceService;
use tonic::Request;

use super::Api;
use super::call::{Envelope, Reply, answer};
use crate::wire::{self, ToWire};

fn changed(record: &Record) -> Option<v1::Source> {
    let Event::Source(event) = record.events.first()? else { return None };
    Some(ListedSource { source: event.source.clone(), is_purged: false }.to_wire())
}

fn read_turn(v1::Turn { kind, text, tool, call, time, continues }: v1::Turn) -> Result<Turn> {
    let mut turn =
        Turn::new(TurnKind::from_wire(kind).ok_or_else(|| wire::unknown("a turn's kind"))?, text);
    (turn.tool, turn.call, turn.time, turn.continues) = (tool, call, time, continues);
    Ok(turn)
}

#[tonic::async_trait]
impl SourceService for Api {
    async fn append_source(
        &self,
        request: Request<v1::AppendSourceRequest>,
    ) -> Reply<v1::AppendSourceResponse> {
        answer(request, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "AppendSource", &request)?;
            let v1::AppendSourceRequest { name, format, session, previous_digest, turns, .. } =
                request;
            let turns = turns.into_iter().map(read_turn).collect::<Result<_>>()?;
            let append = self
                .engine
                .view(&caller)?
                .off_thread(move |_| encode_chunk([name, format, session], previous_digest, turns))
                .await?;
            let record =
                self.run(caller, envelope, Command::Source(SourceCommand::Append(append))).await?;
            Ok(v1::AppendSourceResponse { source: changed(&record) })
        })
        .await
    }

    async fn share_source(
        &self,
        request: Request<v1::ShareSourceRequest>,
    ) -> Reply<v1::ShareSourceResponse> {
        answer(request, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "ShareSource", &request)?;
            let readers = wire::read_bulk(&request.readers, |name| AgentName::parse(name))?;
            let share = SourceCommand::Share {
                id: Revision(request.id),
                readers,
                is_public: request.public,
            };
            Ok(v1::ShareSourceResponse {
                source: changed(&*self.run(caller, envelope, Command::Source(share)).await?),
            })
        })
        .await
    }

    async fn get_source(
        &self,
        request: Request<v1::GetSourceRequest>,
    ) -> Reply<v1::GetSourceResponse> {
        self.read(request, |view, query| {
            Ok(v1::GetSourceResponse {
                source: Some(get_source(view, &query.source, query.own)?.to_wire()),
            })
        })
        .await
    }

    async fn list_sources(
        &self,
        request: Request<v1::ListSourcesRequest>,
    ) -> Reply<v1::ListSourcesResponse> {
        self.read(request, |view, query| {
            let part = list_sources(view, &wire::paging(query.limit, query.cursor), wire::size)?;
            Ok(v1::ListSourcesResponse {
                sources: wire::all(&part.items),
                next_cursor: part.next_cursor.to_string(),
            })
        })
        .await
    }

    async fn list_turns(
        &self,
        request: Request<v1::ListTurnsRequest>,
    ) -> Reply<v1::ListTurnsResponse> {
        self.read(request, |view, query| {
            let part = list_turns(
                view,
                &query.source,
                &wire::paging(query.limit, query.cursor),
                wire::size,
            )?;
            Ok(v1::ListTurnsResponse {
                turns: wire::all(&part.items),
                next_cursor: part.next_cursor.to_string(),
            })
        })
        .await
    }

    async fn search_sources(
        &self,
        request: Request<v1::SearchSourcesRequest>,
    ) -> Reply<v1::SearchSourcesResponse> {
        self.read(request, |view, query| {
            let part = search_sources(
                view,
                &query.query,
                &query.source,
                &wire::paging(query.limit, query.cursor),
            )?;
            Ok(v1::SearchSourcesResponse {
                turns: wire::all(&part.items),
                next_cursor: part.next_cursor.to_string(),
            })
        })
        .await
    }
}

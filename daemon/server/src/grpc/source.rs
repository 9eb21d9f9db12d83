//! `SourceService` stores, shares and reads sources, such as the transcripts that changes cite.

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

use super::Api;
use super::call::{Call, Envelope, Reply, answer};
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
        call: Call<v1::AppendSourceRequest>,
    ) -> Reply<v1::AppendSourceResponse> {
        answer(call, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "AppendSource", &request)?;
            let v1::AppendSourceRequest { name, format, session, previous_digest, turns, .. } =
                request;
            let turns = turns.into_iter().map(read_turn).collect::<Result<_>>()?;
            let labels = [name, format, session];
            // A large upload is on a worker by now.
            let append = encode_chunk(labels, previous_digest, turns)?;
            let record =
                self.run(caller, envelope, Command::Source(SourceCommand::Append(append))).await?;
            Ok(v1::AppendSourceResponse { source: changed(&record) })
        })
        .await
    }

    async fn share_source(
        &self,
        call: Call<v1::ShareSourceRequest>,
    ) -> Reply<v1::ShareSourceResponse> {
        answer(call, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "ShareSource", &request)?;
            let readers = wire::read_bulk(&request.readers, |name| AgentName::parse(name))?;
            let id = Revision(request.id);
            let share = SourceCommand::Share { id, readers, is_public: request.public };
            let record = self.run(caller, envelope, Command::Source(share)).await?;
            Ok(v1::ShareSourceResponse { source: changed(&record) })
        })
        .await
    }

    async fn get_source(&self, call: Call<v1::GetSourceRequest>) -> Reply<v1::GetSourceResponse> {
        self.read(call, |view, query| {
            let source = get_source(view, &query.source, query.own)?;
            Ok(v1::GetSourceResponse { source: Some(source.to_wire()) })
        })
        .await
    }

    async fn list_sources(
        &self,
        call: Call<v1::ListSourcesRequest>,
    ) -> Reply<v1::ListSourcesResponse> {
        self.read(call, |view, query| {
            let part = list_sources(view, &wire::paging(query.limit, query.cursor), wire::size)?;
            let (sources, next_cursor) = wire::list(part);
            Ok(v1::ListSourcesResponse { sources, next_cursor })
        })
        .await
    }

    async fn list_turns(&self, call: Call<v1::ListTurnsRequest>) -> Reply<v1::ListTurnsResponse> {
        self.read(call, |view, query| {
            let paging = wire::paging(query.limit, query.cursor);
            let part = list_turns(view, &query.source, &paging, wire::size)?;
            let (turns, next_cursor) = wire::list(part);
            Ok(v1::ListTurnsResponse { turns, next_cursor })
        })
        .await
    }

    async fn search_sources(
        &self,
        call: Call<v1::SearchSourcesRequest>,
    ) -> Reply<v1::SearchSourcesResponse> {
        self.read(call, |view, query| {
            let paging = wire::paging(query.limit, query.cursor);
            let part = search_sources(view, &query.query, &query.source, &paging)?;
            let (turns, next_cursor) = wire::list(part);
            Ok(v1::SearchSourcesResponse { turns, next_cursor })
        })
        .await
    }
}

//! `SourceService`.

use memhold_core::record::{Event, Record};
use memhold_core::{Command, Result, source};
use memhold_engine::read::{Listed, Numbered};
use memhold_model::turn::{Turn, TurnKind};
use memhold_model::{AgentName, Revision};
use memhold_proto::v1::{self, source_service_server::SourceService};
use tonic::Request;

use super::call::{Envelope, Reply, answer};
use super::{Api, wire};

fn listed(Listed { source, is_purged }: Listed) -> v1::Source {
    v1::Source {
        id: source.id.0,
        name: source.name,
        uploader: source.uploader.to_string(),
        format: source.format,
        session: source.session,
        turns: source.turns,
        size: source.bytes,
        digest: source.digest,
        readers: source.readers.iter().map(ToString::to_string).collect(),
        public: source.is_public,
        purged: is_purged,
    }
}

fn changed(record: &Record) -> Option<v1::Source> {
    let Event::Source(event) = record.events.first()? else { return None };
    Some(listed(Listed { source: event.source.clone(), is_purged: false }))
}

fn read_turn(v1::Turn { kind, text, tool, call, time, continues }: v1::Turn) -> Result<Turn> {
    let mut turn =
        Turn::new(TurnKind::from_wire(kind).ok_or_else(|| wire::unknown("a turn's kind"))?, text);
    (turn.tool, turn.call, turn.time, turn.continues) = (tool, call, time, continues);
    Ok(turn)
}

fn numbered(Numbered { source, number, turn, digest }: Numbered) -> v1::SourceTurn {
    let Turn { kind, text, tool, call, time, continues, .. } = turn;
    let turn = Some(v1::Turn { kind: kind.to_wire(), text, tool, call, time, continues });
    v1::SourceTurn { source: source.0, number, turn, digest }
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
                .off_thread(move |_| {
                    memhold_engine::piece::encode([name, format, session], previous_digest, turns)
                })
                .await?;
            let record = self
                .run(caller, envelope, Command::Source(source::Command::Append(append)))
                .await?;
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
            let share = source::Command::Share {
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
                source: Some(listed(view.source(&query.source, query.own)?)),
            })
        })
        .await
    }

    async fn list_sources(
        &self,
        request: Request<v1::ListSourcesRequest>,
    ) -> Reply<v1::ListSourcesResponse> {
        self.read(request, |view, query| {
            let part = view.sources(&wire::paging(query.limit, query.cursor))?;
            Ok(v1::ListSourcesResponse {
                sources: part.items.into_iter().map(listed).collect(),
                next_cursor: part.next_cursor,
            })
        })
        .await
    }

    async fn list_turns(
        &self,
        request: Request<v1::ListTurnsRequest>,
    ) -> Reply<v1::ListTurnsResponse> {
        self.read(request, |view, query| {
            let part = view.turns(&query.source, &wire::paging(query.limit, query.cursor))?;
            Ok(v1::ListTurnsResponse {
                turns: part.items.into_iter().map(numbered).collect(),
                next_cursor: part.next_cursor,
            })
        })
        .await
    }

    async fn search_sources(
        &self,
        request: Request<v1::SearchSourcesRequest>,
    ) -> Reply<v1::SearchSourcesResponse> {
        self.read(request, |view, query| {
            let part = view.search_sources(
                &query.query,
                &query.source,
                &wire::paging(query.limit, query.cursor),
            )?;
            Ok(v1::SearchSourcesResponse {
                turns: part.items.into_iter().map(numbered).collect(),
                next_cursor: part.next_cursor,
            })
        })
        .await
    }
}

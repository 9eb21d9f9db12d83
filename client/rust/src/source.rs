//! Sources: transcripts and documents that evidence can quote.

use memhold_model::turn::{Turn, TurnKind};
use memhold_proto::v1::{self, source_service_client::SourceServiceClient};
use serde::Serialize;

use crate::listing::Part;
use crate::retry::call;
use crate::{Client, Listing, Result, wire};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Source {
    pub id: u64,
    /// Unique among its uploader's sources.
    pub name: String,
    pub uploader: String,
    pub format: String,
    /// The session that it is a transcript of.
    pub session: Option<String>,
    pub turns: u64,
    /// Of their text, in bytes.
    pub size: u64,
    /// Give it with the next turns.
    #[serde(skip)]
    pub digest: u64,
    /// Who else may read it: these agents, or all.
    pub readers: Vec<String>,
    pub public: bool,
    pub purged: bool,
}

impl Source {
    fn read(source: v1::Source) -> Self {
        let v1::Source {
            id,
            name,
            uploader,
            format,
            session,
            turns,
            size,
            digest,
            readers,
            public,
            purged,
        } = source;
        Self {
            id,
            name,
            uploader,
            format,
            session: wire::text(session),
            turns,
            size,
            digest,
            readers,
            public,
            purged,
        }
    }
}

/// Names the source to add to. Its format and session count only if it is new.
#[derive(Clone, Debug)]
pub struct NewSource(v1::AppendSourceRequest);

impl NewSource {
    pub fn new(name: impl Into<String>, format: impl Into<String>) -> Self {
        Self(v1::AppendSourceRequest {
            name: name.into(),
            format: format.into(),
            ..Default::default()
        })
    }

    pub fn session(self, session: impl Into<String>) -> Self {
        Self(v1::AppendSourceRequest { session: session.into(), ..self.0 })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SourceTurn {
    pub source: u64,
    /// Counted from 0.
    pub number: u64,
    #[serde(flatten)]
    pub turn: Turn,
    /// See [`Turn::digest`].
    #[serde(skip)]
    pub digest: u64,
}

impl SourceTurn {
    fn read(v1::SourceTurn { source, number, turn, digest }: v1::SourceTurn) -> Self {
        let v1::Turn { kind, text, tool, call, time, continues } = turn.unwrap_or_default();
        let mut turn = Turn::new(TurnKind::from_wire(kind).unwrap_or(TurnKind::System), text);
        (turn.tool, turn.call, turn.time, turn.continues) = (tool, call, time, continues);
        Self { source, number, turn, digest }
    }
}

impl Client {
    /// Adds up to 1,000 turns and 1 MiB to one of the caller's sources. `previous_digest` is that
    /// source's, or 0 for a new one; any other is a conflict, so no turn is added twice.
    pub async fn append_source(
        &self,
        source: &NewSource,
        previous_digest: u64,
        turns: Vec<Turn>,
    ) -> Result<Source> {
        let turn = |Turn { kind, text, tool, call, time, continues, .. }| v1::Turn {
            kind: kind.to_wire(),
            text,
            tool,
            call,
            time,
            continues,
        };
        let request = v1::AppendSourceRequest {
            previous_digest,
            turns: turns.into_iter().map(turn).collect(),
            ..source.0.clone()
        };
        wire::required(call!(self, write SourceServiceClient::append_source(request))?.source)
            .map(Source::read)
    }

    /// Lets these agents read a source, or with `public` all, in place of whoever could.
    pub async fn share_source(
        &self,
        id: u64,
        readers: Vec<String>,
        public: bool,
    ) -> Result<Source> {
        let request = v1::ShareSourceRequest { id, readers, public, request_id: None };
        wire::required(call!(self, write SourceServiceClient::share_source(request))?.source)
            .map(Source::read)
    }

    /// By its id or its name.
    pub async fn source(&self, source: &str) -> Result<Source> {
        self.find_source(v1::GetSourceRequest { source: source.to_owned(), own: false }).await
    }

    /// One of the caller's own, by its name.
    pub async fn own_source(&self, name: &str) -> Result<Source> {
        self.find_source(v1::GetSourceRequest { source: name.to_owned(), own: true }).await
    }

    async fn find_source(&self, request: v1::GetSourceRequest) -> Result<Source> {
        wire::required(call!(self, read SourceServiceClient::get_source(request))?.source)
            .map(Source::read)
    }

    pub async fn sources(&self) -> Result<Listing<Source>> {
        let request = v1::ListSourcesRequest::default();
        Listing::start(self, request, async |client, request, cursor| {
            let reply = call!(client, read SourceServiceClient::list_sources(v1::ListSourcesRequest { cursor, ..request }))?;
            Part::read(reply.sources, Source::read, reply.next_cursor, 0)
        })
        .await
    }

    /// A source's turns, from the one numbered `first` on.
    pub async fn turns(&self, source: &str, first: u64) -> Result<Listing<SourceTurn>> {
        let request =
            v1::ListTurnsRequest { source: source.to_owned(), limit: 0, cursor: first.to_string() };
        Listing::start(self, request, async |client, request, cursor| {
            let request = if cursor.is_empty() {
                request
            } else {
                v1::ListTurnsRequest { cursor, ..request }
            };
            let reply = call!(client, read SourceServiceClient::list_turns(request))?;
            Part::read(reply.turns, SourceTurn::read, reply.next_cursor, 0)
        })
        .await
    }

    /// The turns that hold every word and quoted phrase of the query, each cut to a snippet.
    pub async fn search_sources(
        &self,
        query: &str,
        source: Option<&str>,
    ) -> Result<Listing<SourceTurn>> {
        let (query, source) = (query.to_owned(), source.unwrap_or_default().to_owned());
        let request = v1::SearchSourcesRequest { query, source, ..Default::default() };
        Listing::start(self, request, async |client, request, cursor| {
            let reply = call!(client, read SourceServiceClient::search_sources(v1::SearchSourcesRequest { cursor, ..request }))?;
            Part::read(reply.turns, SourceTurn::read, reply.next_cursor, 0)
        })
        .await
    }
}

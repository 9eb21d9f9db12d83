//! The calls for sources, which are the transcripts and documents that evidence can quote. A source
//! only grows, and each append names the digest that it follows.

use memhold_model::turn::Turn;
use memhold_proto::v1::{self, source_service_client::SourceServiceClient};

use crate::listing::list;
use crate::retry::call;
use crate::{Client, Listing, Result, Source, SourceTurn, wire};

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
        wire::record(call!(self, write SourceServiceClient::append_source(request))?.source)
    }

    /// Lets these agents read a source, or with `public` all, in place of whoever could.
    pub async fn share_source(
        &self,
        id: u64,
        readers: Vec<String>,
        public: bool,
    ) -> Result<Source> {
        let request = v1::ShareSourceRequest { id, readers, public, request_id: None };
        wire::record(call!(self, write SourceServiceClient::share_source(request))?.source)
    }

    /// Finds a source by its id or its name.
    pub async fn source(&self, source: &str) -> Result<Source> {
        self.find_source(v1::GetSourceRequest { source: source.to_owned(), own: false }).await
    }

    /// Finds one of the caller's own sources by its name.
    pub async fn own_source(&self, name: &str) -> Result<Source> {
        self.find_source(v1::GetSourceRequest { source: name.to_owned(), own: true }).await
    }

    async fn find_source(&self, request: v1::GetSourceRequest) -> Result<Source> {
        wire::record(call!(self, read SourceServiceClient::get_source(request))?.source)
    }

    pub async fn sources(&self) -> Result<Listing<Source>> {
        let request = v1::ListSourcesRequest::default();
        list!(self, SourceServiceClient::list_sources(request).sources)
    }

    /// A source's turns, from the one numbered `first` on.
    pub async fn turns(&self, source: &str, first: u64) -> Result<Listing<SourceTurn>> {
        let request =
            v1::ListTurnsRequest { source: source.to_owned(), limit: 0, cursor: first.to_string() };
        list!(self, SourceServiceClient::list_turns(request).turns)
    }

    /// The turns that hold every word and quoted phrase of the query, each cut to a snippet.
    pub async fn search_sources(
        &self,
        query: &str,
        source: Option<&str>,
    ) -> Result<Listing<SourceTurn>> {
        let query = query.to_owned();
        let source = source.unwrap_or_default().to_owned();
        let request = v1::SearchSourcesRequest { query, source, ..Default::default() };
        list!(self, SourceServiceClient::search_sources(request).turns)
    }
}

//! Searching and grepping.

use memhold_model::Revision;
use memhold_proto::v1::{self, search_service_client::SearchServiceClient};
use serde::Serialize;

use crate::listing::Part;
use crate::retry::call;
use crate::{Client, Event, Listing, PageInfo, Result, wire};

#[derive(Clone, Debug, Default)]
pub struct SearchOptions(v1::SearchRequest);

impl SearchOptions {
    /// Only in this folder.
    pub fn folder(self, folder: impl Into<String>) -> Self {
        Self(v1::SearchRequest { folder: folder.into(), ..self.0 })
    }

    /// At most this many hits, up to 1,000, and not the usual 10.
    pub fn limit(self, limit: u32) -> Self {
        Self(v1::SearchRequest { limit, ..self.0 })
    }
}

/// A page that a search found. It also has the fields of [`PageInfo`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Hit {
    #[serde(flatten)]
    pub page: PageInfo,
    pub score: f32,
    /// One line of text from around the best match.
    pub snippet: String,
    /// The line of that match, counted from 1.
    pub line: u32,
}

/// All that a search has to say.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Found {
    pub hits: Vec<Hit>,
    /// Names the pages that could not be searched, because their text is damaged or lost.
    pub warning: Option<String>,
}

impl std::ops::Deref for Hit {
    type Target = PageInfo;

    fn deref(&self) -> &PageInfo {
        &self.page
    }
}

#[derive(Clone, Debug, Default)]
pub struct GrepOptions(v1::GrepRequest);

impl GrepOptions {
    /// Only in this folder or page.
    pub fn path(self, path: impl Into<String>) -> Self {
        Self(v1::GrepRequest { path: path.into(), ..self.0 })
    }

    pub fn ignore_case(self, ignore_case: bool) -> Self {
        Self(v1::GrepRequest { ignore_case, ..self.0 })
    }

    /// Looks through every version, and finds a line in each that brought it.
    pub fn history(self, history: bool) -> Self {
        Self(v1::GrepRequest { history, ..self.0 })
    }
}

/// A line that holds the text.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Match {
    pub path: String,
    pub revision: Revision,
    /// Counted from 1.
    pub line: u32,
    /// Of a line over 1,000 bytes, the part around the match.
    pub text: String,
    /// In history, the version that brought the line.
    pub event: Option<Event>,
    /// The text of the version before is erased, so the line may be older than `event`.
    pub may_be_older: bool,
}

impl Match {
    fn read(v1::Match { path, revision, line, text, event, may_be_older }: v1::Match) -> Self {
        Self {
            path,
            revision: Revision(revision),
            line,
            text,
            event: event.map(Event::read),
            may_be_older,
        }
    }
}

impl Client {
    /// Best first. The query is plain text, with double quotes around phrases that must be there.
    pub async fn search(&self, query: &str, options: SearchOptions) -> Result<Vec<Hit>> {
        Ok(self.find(query, options).await?.hits)
    }

    /// [`Self::search`], with a warning if some pages could not be searched.
    pub async fn find(&self, query: &str, options: SearchOptions) -> Result<Found> {
        let request = v1::SearchRequest { query: query.to_owned(), ..options.0 };
        let reply = call!(self, read SearchServiceClient::search(request))?;
        let hit = |v1::Hit { page, score, snippet, line }| Hit {
            page: PageInfo::read(page.unwrap_or_default()),
            score,
            snippet,
            line,
        };
        let hits = reply.hits.into_iter().map(hit).collect();
        Ok(Found { hits, warning: wire::text(reply.warning) })
    }

    /// The lines that hold an exact text, by path.
    pub async fn grep(&self, text: &str, options: GrepOptions) -> Result<Listing<Match>> {
        let request = v1::GrepRequest { text: text.to_owned(), ..options.0 };
        Listing::start(self, request, async |client, request, cursor| {
            let reply = call!(client, read SearchServiceClient::grep(v1::GrepRequest { cursor, ..request }))?;
            Part::read(reply.matches, Match::read, reply.next_cursor, 0)
        })
        .await
    }
}

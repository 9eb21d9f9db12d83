//! The calls that find pages by their words, and lines by their exact text.

use std::time::Duration;

use memhold_proto::v1::{self, search_service_client::SearchServiceClient};

use crate::listing::list;
use crate::retry::call;
use crate::{Client, Found, Hit, Listing, Match, Moment, Result, wire};

#[derive(Clone, Debug, Default)]
pub struct SearchOptions(v1::SearchRequest);

impl SearchOptions {
    /// Searches only in this folder, or in this page.
    pub fn folder(self, folder: impl Into<String>) -> Self {
        Self(v1::SearchRequest { folder: folder.into(), ..self.0 })
    }

    /// Returns at most this many hits, up to 1,000, and not the usual 10.
    pub fn limit(self, limit: u32) -> Self {
        Self(v1::SearchRequest { limit, ..self.0 })
    }

    /// Gives passages of at most this many bytes in all, and not the usual 4,000. Without a limit, the
    /// hits then run up to the last that has a passage.
    pub fn max_bytes(self, max_bytes: impl Into<Option<u32>>) -> Self {
        Self(v1::SearchRequest { max_bytes: max_bytes.into(), ..self.0 })
    }

    /// Gives only passages that have a fair share of the query, and only their hits. That suits adding
    /// memory to a prompt, where nothing is better than something beside the point.
    pub fn only_close(self, only_close: bool) -> Self {
        Self(v1::SearchRequest { only_close, ..self.0 })
    }

    /// Passes over this many of the best hits.
    pub fn skip(self, skip: u32) -> Self {
        Self(v1::SearchRequest { skip, ..self.0 })
    }

    /// Finds only pages with this tag, or one below it. Give it again for more that must all be there.
    pub fn tag(mut self, tag: impl Into<String>) -> Self {
        self.0.tags.push(tag.into());
        self
    }

    /// Finds only pages whose front matter gives this `type`.
    pub fn kind(self, kind: impl Into<String>) -> Self {
        Self(v1::SearchRequest { r#type: kind.into(), ..self.0 })
    }

    /// Finds only this agent's pages.
    pub fn owner(self, owner: impl Into<String>) -> Self {
        Self(v1::SearchRequest { owner: owner.into(), ..self.0 })
    }

    /// Finds only pages that last changed after this revision, or from this time on.
    pub fn since(self, since: impl Into<Option<Moment>>) -> Self {
        Self(v1::SearchRequest { since: since.into().and_then(Moment::to_wire), ..self.0 })
    }

    /// Waits at most this long for the index to take in the latest writes, and then searches what
    /// it has. [`Client::find`] says whether that happened.
    pub fn within(self, within: impl Into<Option<Duration>>) -> Self {
        Self(v1::SearchRequest { within: within.into().and_then(wire::duration), ..self.0 })
    }
}

#[derive(Clone, Debug, Default)]
pub struct GrepOptions(v1::GrepRequest);

impl GrepOptions {
    /// Looks only in this folder or page.
    pub fn path(self, path: impl Into<String>) -> Self {
        Self(v1::GrepRequest { path: path.into(), ..self.0 })
    }

    /// Takes the text for a regular expression, in the syntax of the `regex` crate.
    pub fn regex(self, regex: bool) -> Self {
        Self(v1::GrepRequest { regex, ..self.0 })
    }

    pub fn ignore_case(self, ignore_case: bool) -> Self {
        Self(v1::GrepRequest { ignore_case, ..self.0 })
    }

    /// Looks through every version, and finds a line in each that brought it.
    pub fn history(self, history: bool) -> Self {
        Self(v1::GrepRequest { history, ..self.0 })
    }
}

impl Client {
    /// Returns the best hits first. The query is plain text, with double quotes around phrases that
    /// must be there.
    pub async fn search(&self, query: &str, options: SearchOptions) -> Result<Vec<Hit>> {
        Ok(self.find(query, options).await?.hits)
    }

    /// [`Self::search`], with how many pages match, a warning if some could not be searched, and whether
    /// [`SearchOptions::within`] left the answer incomplete.
    pub async fn find(&self, query: &str, options: SearchOptions) -> Result<Found> {
        let request = v1::SearchRequest { query: query.to_owned(), ..options.0 };
        call!(self, read SearchServiceClient::search(request)).map(Found::from)
    }

    /// The lines that hold an exact text, by path.
    pub async fn grep(&self, text: &str, options: GrepOptions) -> Result<Listing<Match>> {
        let request = v1::GrepRequest { text: text.to_owned(), ..options.0 };
        list!(self, SearchServiceClient::grep(request).matches)
    }
}

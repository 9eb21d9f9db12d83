//! The brief, and promoting lines into it.

use std::time::{Duration, SystemTime};

use memhold_model::Revision;
use memhold_proto::v1::{self, brief_service_client::BriefServiceClient};
use serde::Serialize;

use crate::listing::Part;
use crate::retry::call;
use crate::{Client, Listing, PageInfo, Result, wire};

#[derive(Clone, Debug, Default)]
pub struct BriefOptions(v1::GetBriefRequest);

impl BriefOptions {
    /// Only this folder.
    pub fn folder(self, folder: impl Into<String>) -> Self {
        Self(v1::GetBriefRequest { folder: folder.into(), ..self.0 })
    }

    /// In place of 200.
    pub fn max_lines(self, lines: impl Into<Option<u32>>) -> Self {
        Self(v1::GetBriefRequest { max_lines: lines.into(), ..self.0 })
    }

    /// In place of 25,000.
    pub fn max_bytes(self, bytes: impl Into<Option<u32>>) -> Self {
        Self(v1::GetBriefRequest { max_bytes: bytes.into(), ..self.0 })
    }
}

/// The index that a session starts with, and how much did not fit in it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Brief {
    pub text: String,
    pub revision: Revision,
    pub left_out_promotions: u32,
    pub left_out_pages: u32,
    pub left_out_folders: u32,
}

#[derive(Clone, Debug, Default)]
pub struct PromoteOptions(v1::PromoteRequest);

impl PromoteOptions {
    /// Only if the page is still at this revision.
    pub fn base(self, base: impl Into<Option<Revision>>) -> Self {
        Self(v1::PromoteRequest { base_revision: base.into().map(|base| base.0), ..self.0 })
    }

    /// Only into the brief of the page's owner.
    pub fn owner_only(self, owner_only: bool) -> Self {
        Self(v1::PromoteRequest { owner_only, ..self.0 })
    }

    /// Says why, for the log.
    pub fn message(self, message: impl Into<String>) -> Self {
        Self(v1::PromoteRequest { message: message.into(), ..self.0 })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Promotion {
    /// The page as it is now.
    #[serde(flatten)]
    pub page: PageInfo,
    pub line: String,
    /// The version that the line was chosen for.
    pub promoted_revision: Revision,
    /// The page has changed or moved since.
    pub needs_review: bool,
    /// It is only in the brief of the page's owner.
    pub owner_only: bool,
    pub agent: String,
    #[serde(serialize_with = "wire::as_rfc3339")]
    pub time: SystemTime,
}

impl Promotion {
    fn read(promotion: v1::Promotion) -> Self {
        Self {
            page: PageInfo::read(promotion.page.unwrap_or_default()),
            line: promotion.line,
            promoted_revision: Revision(promotion.promoted_revision),
            needs_review: promotion.needs_review,
            owner_only: promotion.owner_only,
            agent: promotion.agent,
            time: wire::read_time(promotion.time),
        }
    }
}

/// How much a page is read, as far as the read receipts tell.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    pub path: String,
    pub unchanged_for: Duration,
    pub sessions: u32,
    /// How long it is known not to have been read.
    pub unread_for: Duration,
}

impl Usage {
    fn read(usage: v1::Usage) -> Self {
        let span = |span| wire::read_duration(span).unwrap_or_default();
        Self {
            path: usage.path,
            unchanged_for: span(usage.unchanged_for),
            sessions: usage.sessions,
            unread_for: span(usage.unread_for),
        }
    }
}

impl Client {
    pub async fn usage(&self, folder: &str) -> Result<Listing<Usage>> {
        let request = v1::ListUsageRequest { folder: folder.to_owned(), ..Default::default() };
        Listing::start(self, request, async |client, request, cursor| {
            let reply = call!(client, read BriefServiceClient::list_usage(v1::ListUsageRequest { cursor, ..request }))?;
            Part::read(reply.pages, Usage::read, reply.next_cursor, 0)
        })
        .await
    }

    pub async fn brief(&self, options: BriefOptions) -> Result<Brief> {
        let reply = call!(self, read BriefServiceClient::get_brief(options.0))?;
        Ok(Brief {
            text: reply.text,
            revision: Revision(reply.revision),
            left_out_promotions: reply.left_out_promotions,
            left_out_pages: reply.left_out_pages,
            left_out_folders: reply.left_out_folders,
        })
    }

    /// For a manager: puts exactly this line into the brief of everyone who may read the page.
    pub async fn promote(
        &self,
        path: &str,
        line: &str,
        options: PromoteOptions,
    ) -> Result<Revision> {
        let request =
            v1::PromoteRequest { path: path.to_owned(), line: line.to_owned(), ..options.0 };
        Ok(Revision(call!(self, write BriefServiceClient::promote(request))?.revision))
    }

    /// For a manager: removes a page's line. The message says why, and may be empty.
    pub async fn demote(&self, path: &str, message: &str) -> Result<Revision> {
        let request = v1::DemoteRequest {
            path: path.to_owned(),
            message: message.to_owned(),
            request_id: None,
        };
        Ok(Revision(call!(self, write BriefServiceClient::demote(request))?.revision))
    }

    pub async fn promotions(&self, folder: &str) -> Result<Listing<Promotion>> {
        let request = v1::ListPromotionsRequest { folder: folder.to_owned(), ..Default::default() };
        Listing::start(self, request, async |client, request, cursor| {
            let reply = call!(client, read BriefServiceClient::list_promotions(v1::ListPromotionsRequest { cursor, ..request }))?;
            Part::read(reply.promotions, Promotion::read, reply.next_cursor, 0)
        })
        .await
    }
}

//! The calls that get the brief, which is the index that a session starts with, and that promote
//! lines into it.

use memhold_model::Revision;
use memhold_proto::v1::{self, brief_service_client::BriefServiceClient};

use crate::listing::list;
use crate::retry::call;
use crate::{Brief, Client, Listing, Promotion, Result, Usage};

#[derive(Clone, Debug, Default)]
pub struct BriefOptions(v1::GetBriefRequest);

impl BriefOptions {
    /// Covers only this folder.
    pub fn folder(self, folder: impl Into<String>) -> Self {
        Self(v1::GetBriefRequest { folder: folder.into(), ..self.0 })
    }

    /// Adds a name of the repository that the caller works in, such as `shop.1a2b3c4d-9e8f`. The brief
    /// then has that project's pages, and no other project's.
    pub fn project(mut self, name: impl Into<String>) -> Self {
        self.0.project_names.push(name.into());
        self
    }

    /// Sets the most lines, which is 200 by default.
    pub fn max_lines(self, lines: impl Into<Option<u32>>) -> Self {
        Self(v1::GetBriefRequest { max_lines: lines.into(), ..self.0 })
    }

    /// Sets the most bytes, which is 25,000 by default.
    pub fn max_bytes(self, bytes: impl Into<Option<u32>>) -> Self {
        Self(v1::GetBriefRequest { max_bytes: bytes.into(), ..self.0 })
    }
}

#[derive(Clone, Debug, Default)]
pub struct PromoteOptions(v1::PromoteRequest);

impl PromoteOptions {
    /// Promotes only if the page is still at this revision.
    pub fn base(self, base: impl Into<Option<Revision>>) -> Self {
        Self(v1::PromoteRequest { base_revision: base.into().map(|base| base.0), ..self.0 })
    }

    /// Puts the line only into the brief of the page's owner.
    pub fn owner_only(self, owner_only: bool) -> Self {
        Self(v1::PromoteRequest { owner_only, ..self.0 })
    }

    /// Says why, for the log.
    pub fn message(self, message: impl Into<String>) -> Self {
        Self(v1::PromoteRequest { message: message.into(), ..self.0 })
    }
}

impl Client {
    pub async fn usage(&self, folder: &str) -> Result<Listing<Usage>> {
        let request = v1::ListUsageRequest { folder: folder.to_owned(), ..Default::default() };
        list!(self, BriefServiceClient::list_usage(request).pages)
    }

    pub async fn brief(&self, options: BriefOptions) -> Result<Brief> {
        call!(self, read BriefServiceClient::get_brief(options.0)).map(Brief::from)
    }

    /// Puts exactly this line into the brief of everyone who may read the page. It needs `manage`.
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

    /// Removes a page's line from the brief. It needs `manage`. The message says why, and may be
    /// empty.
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
        list!(self, BriefServiceClient::list_promotions(request).promotions)
    }
}

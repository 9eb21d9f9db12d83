//! Folder settings.

use memhold_model::Revision;
use memhold_proto::v1::{self, folder_service_client::FolderServiceClient};
use serde::Serialize;

use crate::retry::call;
use crate::{Client, Result, wire};

/// Rules for the pages in a folder. For each, the nearest folder that has it decides.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct FolderSettings {
    /// Refuse changes that present no fence.
    pub require_leases: Option<bool>,
    /// Refuse to let a page grow past this.
    pub max_page_bytes: Option<u32>,
    /// Take page text that holds what looks like a key.
    pub allow_secrets: Option<bool>,
}

impl FolderSettings {
    pub fn require_leases(self, required: impl Into<Option<bool>>) -> Self {
        Self { require_leases: required.into(), ..self }
    }

    pub fn max_page_bytes(self, bytes: impl Into<Option<u32>>) -> Self {
        Self { max_page_bytes: bytes.into(), ..self }
    }

    pub fn allow_secrets(self, allowed: impl Into<Option<bool>>) -> Self {
        Self { allow_secrets: allowed.into(), ..self }
    }

    pub(crate) fn read(settings: v1::FolderSettings) -> Self {
        let v1::FolderSettings { require_leases, max_page_bytes, allow_secrets } = settings;
        Self { require_leases, max_page_bytes, allow_secrets }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Folder {
    pub folder: String,
    pub owner: Option<String>,
    /// The settings in force, with every field present.
    #[serde(flatten)]
    pub effective: FolderSettings,
    /// The settings made on this very folder.
    pub own: FolderSettings,
}

impl Client {
    pub async fn folder(&self, folder: &str) -> Result<Folder> {
        let reply = call!(self, read FolderServiceClient::get_folder(v1::GetFolderRequest { folder: folder.to_owned() }))?;
        Ok(Folder {
            folder: reply.folder,
            owner: wire::text(reply.owner),
            effective: FolderSettings::read(reply.effective.unwrap_or_default()),
            own: FolderSettings::read(reply.own.unwrap_or_default()),
        })
    }

    /// For a manager: changes the settings that are given, and keeps the folder's others.
    pub async fn set_folder(&self, folder: &str, settings: FolderSettings) -> Result<Revision> {
        self.change_folder(folder, settings, false).await
    }

    /// For a manager: makes these the folder's only settings.
    pub async fn reset_folder(&self, folder: &str, settings: FolderSettings) -> Result<Revision> {
        self.change_folder(folder, settings, true).await
    }

    async fn change_folder(
        &self,
        folder: &str,
        settings: FolderSettings,
        reset: bool,
    ) -> Result<Revision> {
        let FolderSettings { require_leases, max_page_bytes, allow_secrets } = settings;
        let settings = Some(v1::FolderSettings { require_leases, max_page_bytes, allow_secrets });
        let request =
            v1::SetFolderRequest { folder: folder.to_owned(), settings, reset, request_id: None };
        Ok(Revision(call!(self, write FolderServiceClient::set_folder(request))?.revision))
    }
}

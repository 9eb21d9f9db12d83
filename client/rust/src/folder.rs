//! The calls that read and change a folder's settings. For each setting, the nearest folder that
//! has it decides.

use memhold_model::Revision;
use memhold_proto::v1::{self, folder_service_client::FolderServiceClient};

use crate::retry::call;
use crate::{Client, Folder, FolderSettings, Result};

impl Client {
    pub async fn folder(&self, folder: &str) -> Result<Folder> {
        let request = v1::GetFolderRequest { folder: folder.to_owned() };
        call!(self, read FolderServiceClient::get_folder(request)).map(Folder::from)
    }

    /// Changes the settings that are given, and keeps the folder's others. It needs `manage`.
    pub async fn set_folder(&self, folder: &str, settings: FolderSettings) -> Result<Revision> {
        self.change_folder(folder, settings, false).await
    }

    /// Makes these the folder's only settings. It needs `manage`.
    pub async fn reset_folder(&self, folder: &str, settings: FolderSettings) -> Result<Revision> {
        self.change_folder(folder, settings, true).await
    }

    async fn change_folder(
        &self,
        folder: &str,
        settings: FolderSettings,
        reset: bool,
    ) -> Result<Revision> {
        let FolderSettings {
            require_leases,
            max_page_bytes,
            allow_secrets,
            private,
            accept_appends,
            ..
        } = settings;
        let settings = Some(v1::FolderSettings {
            require_leases,
            max_page_bytes,
            allow_secrets,
            private,
            accept_appends,
        });
        let request =
            v1::SetFolderRequest { folder: folder.to_owned(), settings, reset, request_id: None };
        Ok(Revision(call!(self, write FolderServiceClient::set_folder(request))?.revision))
    }
}

//! `FolderService` sets and reads a folder's settings, which the folders beneath it inherit.

use memhold_core::events::Settings;
use memhold_core::rules::{Command, FolderCommand};
use memhold_engine::read::get_folder;
use memhold_model::Path;
use memhold_proto::v1;
use memhold_proto::v1::folder_service_server::FolderService;

use super::Api;
use super::call::{Call, Envelope, Reply, answer};
use crate::wire::{self, ToWire};

#[tonic::async_trait]
impl FolderService for Api {
    async fn set_folder(&self, call: Call<v1::SetFolderRequest>) -> Reply<v1::SetFolderResponse> {
        answer(call, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "SetFolder", &request)?;
            let v1::FolderSettings {
                require_leases,
                max_page_bytes,
                allow_secrets,
                private,
                accept_appends,
            } = request.settings.unwrap_or_default();
            let command = FolderCommand {
                folder: Path::parse_folder(&request.folder)?,
                settings: Settings {
                    require_leases,
                    max_page_bytes,
                    allow_secrets,
                    private,
                    accept_appends,
                },
                reset: request.reset,
            };
            let record = self.run(caller, envelope, Command::Folder(command)).await?;
            Ok(v1::SetFolderResponse { revision: record.header.revision.0 })
        })
        .await
    }

    async fn get_folder(&self, call: Call<v1::GetFolderRequest>) -> Reply<v1::GetFolderResponse> {
        self.read(call, |view, query| {
            let folder = Path::parse_folder(&query.folder)?;
            let seen = get_folder(view, &folder)?;
            Ok(v1::GetFolderResponse {
                folder: folder.to_string(),
                owner: wire::text(seen.owner),
                own: Some(seen.own.to_wire()),
                effective: Some(seen.effective.to_wire()),
            })
        })
        .await
    }
}

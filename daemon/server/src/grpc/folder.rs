//! `FolderService`.

use memhold_core::Command;
use memhold_core::folder::{self, Settings};
use memhold_model::Path;
use memhold_proto::v1::{self, folder_service_server::FolderService};
use tonic::Request;

use super::call::{Envelope, Reply, answer};
use super::{Api, wire};

pub fn settings(
    Settings { require_leases, max_page_bytes, allow_secrets }: Settings,
) -> v1::FolderSettings {
    v1::FolderSettings { require_leases, max_page_bytes, allow_secrets }
}

#[tonic::async_trait]
impl FolderService for Api {
    async fn set_folder(
        &self,
        request: Request<v1::SetFolderRequest>,
    ) -> Reply<v1::SetFolderResponse> {
        answer(request, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "SetFolder", &request)?;
            let v1::FolderSettings { require_leases, max_page_bytes, allow_secrets } =
                request.settings.unwrap_or_default();
            let command = folder::Command {
                folder: Path::parse_folder(&request.folder)?,
                settings: Settings { require_leases, max_page_bytes, allow_secrets },
                reset: request.reset,
            };
            let record = self.run(caller, envelope, Command::Folder(command)).await?;
            Ok(v1::SetFolderResponse { revision: record.header.revision.0 })
        })
        .await
    }

    async fn get_folder(
        &self,
        request: Request<v1::GetFolderRequest>,
    ) -> Reply<v1::GetFolderResponse> {
        self.read(request, |view, query| {
            let folder = Path::parse_folder(&query.folder)?;
            let seen = view.folder(&folder)?;
            Ok(v1::GetFolderResponse {
                folder: folder.to_string(),
                owner: wire::text(seen.owner),
                own: Some(settings(seen.own)),
                effective: Some(settings(seen.effective)),
            })
        })
        .await
    }
}

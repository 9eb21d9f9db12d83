//! `BackupService` streams the log as a backup file, reading each chunk only when the client has
//! room for it.

use futures_util::{TryStreamExt, stream};
use memhold_engine::Backup;
use memhold_proto::v1;
use memhold_proto::v1::backup_service_server::BackupService;

use super::Api;
use super::call::{Call, Replies, Reply, answer_with_stream};
use crate::wire::refusal;

#[tonic::async_trait]
impl BackupService for Api {
    type BackupStream = Replies<v1::BackupResponse>;

    async fn backup(&self, call: Call<v1::BackupRequest>) -> Reply<Self::BackupStream> {
        answer_with_stream(call, async |caller, _| {
            let backup = Backup::new(&self.engine, caller).await?;
            let chunks = stream::try_unfold(backup, async |mut backup| {
                let Some(data) = backup.next().await? else { return Ok(None) };
                Ok(Some((v1::BackupResponse { data, revision: backup.revision().0 }, backup)))
            });
            Ok(Box::pin(chunks.map_err(refusal::status)) as Self::BackupStream)
        })
        .await
    }
}

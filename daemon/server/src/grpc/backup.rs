//! `BackupService`.

use futures_util::{TryStreamExt, stream};
use memhold_engine::Backup;
use memhold_proto::v1;
use memhold_proto::v1::backup_service_server::BackupService;
use tonic::Request;

use super::Api;
use super::call::{Replies, Reply, answer};
use crate::wire::refusal;

#[tonic::async_trait]
impl BackupService for Api {
    type BackupStream = Replies<v1::BackupResponse>;

    async fn backup(&self, request: Request<v1::BackupRequest>) -> Reply<Self::BackupStream> {
        answer(request, async |caller, _| {
            let pieces =
                stream::try_unfold(Backup::new(&self.engine, caller).await?, async |mut backup| {
                    let data = backup.next().await?;
                    Ok(data.map(|data| {
                        (v1::BackupResponse { data, revision: backup.revision().0 }, backup)
                    }))
                });
            Ok(Box::pin(pieces.map_err(refusal::status)) as Self::BackupStream)
        })
        .await
    }
}

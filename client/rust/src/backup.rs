//! The call that streams a backup. Unlike other streams it does not resume, since its parts must
//! all come from one revision.

use memhold_model::{Reason, Refusal, Revision};
use memhold_proto::v1::{self, backup_service_client::BackupServiceClient};
use tonic::Streaming;

use crate::retry::{self, TRY_TIMEOUT, call};
use crate::{Client, Result};

/// A backup file on its way. It is whole once [`Self::next_piece`] has returned `None`.
pub struct Backup {
    client: Client,
    pieces: Streaming<v1::BackupResponse>,
    revision: Revision,
}

impl Client {
    /// Starts a backup of everything acknowledged so far. Only admin may. A backup does not resume:
    /// after an error, start another.
    pub async fn backup(&self) -> Result<Backup> {
        let pieces = call!(self, read BackupServiceClient::backup(v1::BackupRequest {}))?;
        Ok(Backup { client: self.clone(), pieces, revision: Revision(0) })
    }
}

impl Backup {
    pub async fn next_piece(&mut self) -> Result<Option<Vec<u8>>> {
        let timeout = self.client.within_deadline(TRY_TIMEOUT);
        let late =
            |_| Refusal::new(Reason::Unavailable, "the backup's next piece did not come in time");
        let piece = tokio::time::timeout(timeout, self.pieces.message()).await.map_err(late)?;
        let piece = piece.map_err(|status| match retry::refusal(&status) {
            why if why.reason == Reason::OutcomeUnknown => {
                Refusal::new(Reason::Unavailable, &why.message)
            }
            why => why,
        })?;
        self.revision = piece.as_ref().map_or(self.revision, |piece| Revision(piece.revision));
        Ok(piece.map(|piece| piece.data))
    }

    /// The last revision in the backup, known from the first piece on.
    pub fn revision(&self) -> Revision {
        self.revision
    }
}

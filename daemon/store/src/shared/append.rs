//! Appends the leader's batches, and finds out what became of one whose answer was lost.
//!
//! An append is one statement, which inserts only if its compare-and-swap of the head row matched.
//! So a deposed leader can add nothing.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use super::Inner;
use super::statements::{Span, Writer};
use crate::log::{AppendError, Error, Parts};

impl Inner {
    /// Appends a batch. After [`AppendError::Unknown`], appending the same batch again finds out
    /// what became of it.
    pub(super) async fn append(&self, batch: Parts<'_>) -> Result<(), AppendError> {
        let (head, started) = (batch.head, self.database.now());
        let writer = Writer { daemon: Some(self.me.id), epoch: head.epoch };
        let mut may_repeat = true;
        loop {
            let was_in_doubt = *self.in_doubt.lock() == Some(head);
            let stored = self.database.append(self.row.key, writer, std::slice::from_ref(&batch));
            let cause = match stored.await {
                Ok(Some(bytes)) => {
                    self.bytes.store(bytes, Relaxed);
                    break;
                }
                // The earlier try may be what moved the head row. If that try is still on its way,
                // it will find the same head row and fail too.
                Ok(None) if was_in_doubt => match self.holds(&batch).await {
                    Ok(true) => break,
                    Ok(false) => return Err(AppendError::Deposed),
                    Err(why) => return Err(AppendError::Unknown(io::Error::other(why))),
                },
                Ok(None) => return Err(AppendError::Deposed),
                Err(AppendError::Unknown(cause)) => cause,
                Err(AppendError::NotApplied(cause)) if was_in_doubt => cause,
                Err(known) => return Err(known),
            };
            *self.in_doubt.lock() = Some(head);
            // If a connection broke at once, another is tried before any caller hears of it.
            let is_slow = self.database.now() - started > self.me.timeout / 2;
            if !std::mem::take(&mut may_repeat) || is_slow {
                return Err(AppendError::Unknown(cause));
            }
        }
        self.high_water.note(head);
        Ok(())
    }

    /// Returns whether the log has this batch. A row can be visible before a standby has it, so it
    /// counts only after a clean commit, which the standby cannot have without the row.
    async fn holds(&self, batch: &Parts<'_>) -> Result<bool, Error> {
        let confirmed = self.confirm_anew().await?;
        if confirmed.head.sequence < batch.head.sequence {
            // If it still leads, the refusal came from a server that is not the primary.
            let still_leads = confirmed.epoch() == Some(batch.head.epoch);
            return if still_leads { Err(super::read::other_history()) } else { Ok(false) };
        }
        let span = Span { after: batch.previous, until: batch.head, bytes: 1, counts_texts: false };
        Ok(self.rows().batches(span).await?.first().is_some_and(|it| it.head == batch.head))
    }
}

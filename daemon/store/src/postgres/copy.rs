//! Work on a log in PostgreSQL that needs no daemon: reading all of it, filling a new one, and
//! preparing one that has forked to skip its lost revisions. The server's offline commands call
//! this.

use memhold_core::events::EventId;
use memhold_model::Revision;

use super::database::Database;
use super::pool::Pool;
use super::{LONG, Postgres, batches, schema};
use crate::log::{Error, Halt, Head, Parts};
use crate::segments::{Keep, LogSource, Survey, format};
use crate::shared::statements::{HeadRow, LogState, Writer};
use crate::shared::{Rows, records_of};

/// How much one statement reads or writes.
const STATEMENT_BYTES: usize = 4 << 20;

impl Database {
    fn find(&self) -> Result<(Postgres, Option<HeadRow>), Error> {
        let postgres = self.open(LONG)?;
        let row = postgres.pool.block_on(schema::find(&postgres.pool, &self.log))?;
        Ok((postgres, row))
    }

    fn find_existing(&self) -> Result<(Postgres, HeadRow), Error> {
        let (postgres, row) = self.find()?;
        Ok((postgres, row.ok_or_else(|| Error::NoLog(self.log.clone()))?))
    }

    /// Fails unless daemons may serve this log.
    pub fn check_open(&self) -> Result<(), Error> {
        let Some(halt) = self.find()?.1.and_then(|row| row.halt()) else { return Ok(()) };
        Err(halt.into())
    }

    /// Fails unless a restore may make this log.
    pub fn check_free(&self) -> Result<(), Error> {
        match self.find()?.1 {
            Some(row) if row.state != LogState::Restoring => {
                Err(Error::LogExists(self.log.clone()))
            }
            _ => Ok(()),
        }
    }

    /// Makes this log out of what can be saved of `source`. No daemon serves it before
    /// [`Self::release`].
    pub fn fill(&self, source: &dyn LogSource) -> Result<Survey, Error> {
        let (postgres, earlier) = self.find()?;
        let pool = &postgres.pool;
        if let Some(row) = earlier {
            pool.block_on(schema::discard(pool, row.key, "restoring"))?;
        }
        let mut writer = None;
        let mut waiting = Vec::new();
        let mut bytes = 0;
        let mut store = |waiting: &mut Vec<(Head, Vec<u8>)>| {
            let batches = waiting.iter().map(|(head, bytes)| format::decode_batch(*head, bytes));
            let batches: Option<Vec<_>> = batches.collect();
            let batches =
                batches.ok_or_else(|| Error::Damaged("a batch does not add up".into()))?;
            let Some(first) = batches.first() else { return Ok(()) };
            let (key, own) = match writer {
                Some(own) => own,
                None => *writer.insert(self.begin_restore(pool, first.head)?),
            };
            pool.block_on(batches::append(&postgres, key, own, &batches))?
                .ok_or_else(|| Error::LogExists(self.log.clone()))?;
            drop(batches);
            waiting.clear();
            Ok::<_, Error>(())
        };
        let survey = source.walk(&mut |previous, batch| {
            waiting.push((*previous, batch.to_vec()));
            bytes += batch.len();
            if bytes >= STATEMENT_BYTES {
                bytes = 0;
                store(&mut waiting)?;
            }
            Ok(())
        })?;
        store(&mut waiting).map(|()| survey)
    }

    fn begin_restore(&self, pool: &Pool, first: Head) -> Result<(i32, Writer), Error> {
        let row = pool.block_on(schema::create(pool, &self.log, first.log, "restoring"))?;
        if row.state != LogState::Restoring || row.head != Head::empty(first.log) {
            return Err(Error::LogExists(self.log.clone()));
        }
        Ok((row.key, Writer { daemon: None, epoch: row.leader_epoch }))
    }

    /// Gives up what the database has lost. Returns the last revision that is left, and the highest
    /// that is known to have been given out. No daemon serves the log before [`Self::release`].
    pub fn accept_loss(&self) -> Result<(Revision, Revision), Error> {
        let (Postgres { pool, .. }, row) = self.find_existing()?;
        if row.state == LogState::Restoring {
            return Err(Halt::HalfRestored.into());
        }
        let row = pool.block_on(schema::renew(&pool, row.key))?.ok_or(Error::StillServed)?;
        Ok((row.head.revision, row.lost))
    }

    /// Removes the log for good.
    pub fn remove(&self) -> Result<(), Error> {
        let (Postgres { pool, .. }, Some(row)) = self.find()? else { return Ok(()) };
        pool.block_on(schema::discard(&pool, row.key, "open"))
    }

    /// Lets daemons serve the log, once its jump is logged.
    pub fn release(&self) -> Result<(), Error> {
        let (Postgres { pool, .. }, row) = self.find_existing()?;
        pool.block_on(schema::release(&pool, &row))
    }
}

impl LogSource for Database {
    fn walk(&self, keep: &mut Keep<'_>) -> Result<Survey, Error> {
        let (postgres, row) = self.find_existing()?;
        let mut head = Head::empty(row.head.log);
        // The last batch may be what is damaged, so the rows are read whether or not it is there.
        let rows = Rows { database: &postgres, key: row.key, seen: head };
        let mut survey =
            Survey { last_revision: row.head.revision.max(row.lost), ..Survey::default() };
        let mut bytes = Vec::new();
        while head.sequence < row.head.sequence && survey.damage.is_none() {
            let visit = |batch: &Parts<'_>, broken: Vec<EventId>| {
                let records = records_of(batch.head, batch.records)?;
                survey.note_damaged(&records, broken);
                (survey.batches, survey.revision) = (batch.head.sequence, batch.head.revision);
                format::encode_batch(batch, &mut bytes);
                keep(&batch.previous, &bytes)
            };
            match rows.whole_batches((head, row.head), STATEMENT_BYTES, visit) {
                Err(Error::Damaged(damage)) => survey.damage = Some(damage),
                reached => head = reached?,
            }
        }
        survey.batches_beyond = row.head.sequence.saturating_sub(survey.batches + 1);
        Ok(survey)
    }
}

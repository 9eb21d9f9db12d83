//! Reads batches and texts, for the log in `mod.rs` and for the offline commands.
//!
//! Nothing that is read is trusted: a batch must follow from the one before, a text must pass its
//! checksum, and the server must have the last batch that is known to be confirmed.

use memhold_core::events::{EventId, Record};

use super::statements::{BatchRow, Span, Statements, TextRow, WantedTexts};
use crate::log::{Error, Head, Parts, Trouble, decode_records};
use crate::segments::Slot;

/// A log's rows.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    pub database: &'a dyn Statements,
    pub key: i32,
    /// A former primary may hold other batches and texts under the same numbers, so rows are taken
    /// only from a server that has this batch.
    pub seen: Head,
}

pub(super) fn damaged(what: String) -> Error {
    Error::Damaged(format!("{what} in PostgreSQL"))
}

/// If the primary too lacks the batch, the next heartbeat reports a fork.
pub(super) fn other_history() -> Error {
    Error::Unreachable(Trouble {
        why: "a PostgreSQL server answered that lacks the log's latest writes".into(),
        hint: "stop any former primary that still runs",
    })
}

/// Decodes the records of the batch that leads to `head`.
pub(crate) fn records_of(head: Head, bytes: &[u8]) -> Result<Vec<Record>, Error> {
    decode_records(bytes).map_err(|error| damaged(format!("batch {}: {error}", head.sequence)))
}

fn text_in(row: &TextRow) -> Result<&str, Error> {
    let body = row.body.as_deref().ok_or(Error::Erased)?;
    let is_whole = Slot::holding(row.id, body).checksum == row.checksum;
    let text = str::from_utf8(body).ok().filter(|_| is_whole);
    text.ok_or_else(|| damaged(format!("text {} fails its checksum", row.id)))
}

impl Rows<'_> {
    /// Reads some batches. The list ends before a damaged batch, which is an error only when it
    /// would be the first.
    pub async fn batches(self, span: Span) -> Result<Vec<BatchRow>, Error> {
        let found = self.database.batches(self.key, self.seen, span).await?;
        let (rows, mut previous) = (found.ok_or_else(other_history)?, span.after);
        let follows = |BatchRow { head, records, .. }: &BatchRow| {
            std::mem::replace(&mut previous, *head).next(head.epoch, head.revision, records)
                == *head
        };
        let batches: Vec<_> = rows.into_iter().take_while(follows).collect();
        if batches.is_empty() && span.after.sequence < span.until.sequence {
            return Err(damaged(format!(
                "batch {} is missing or altered",
                span.after.sequence + 1
            )));
        }
        Ok(batches)
    }

    async fn text_rows(self, wanted: WantedTexts<'_>) -> Result<Vec<TextRow>, Error> {
        self.database.texts(self.key, self.seen, wanted).await?.ok_or_else(other_history)
    }

    /// Visits some batches with their texts. A damaged text is left out, and `visit` gets its id.
    pub fn whole_batches(
        self,
        (after, until): (Head, Head),
        bytes: usize,
        mut visit: impl FnMut(&Parts<'_>, Vec<EventId>) -> Result<(), Error>,
    ) -> Result<Head, Error> {
        let span = Span { after, until, bytes, counts_texts: true };
        let batches = super::wait(self.database, self.batches(span))?;
        let last = batches.last().map_or(after, |batch| batch.head);
        let wanted = WantedTexts::Between(after.revision, last.revision);
        let rows = super::wait(self.database, self.text_rows(wanted))?;
        let (mut rows, mut previous) = (rows.iter().peekable(), after);
        for &BatchRow { head, ref records, text_count } in &batches {
            let (mut texts, mut broken) = (Vec::new(), Vec::new());
            while let Some(row) = rows.next_if(|row| row.id.revision <= head.revision) {
                let text = text_in(row);
                if let Err(Error::Damaged(_)) = text {
                    broken.push(row.id);
                }
                texts.push((row.id, text.ok().map(str::as_bytes)));
            }
            if texts.len() != text_count {
                return Err(damaged(format!("a text of batch {} is missing", head.sequence)));
            }
            visit(&Parts { previous, head, records, texts }, broken)?;
            previous = head;
        }
        Ok(last)
    }

    pub async fn text(self, id: EventId) -> Result<String, Error> {
        let rows = self.text_rows(WantedTexts::Listed(&[id])).await?;
        let row = rows.first().ok_or_else(|| damaged(format!("text {id} is missing")))?;
        text_in(row).map(str::to_owned)
    }

    /// Reads the texts, and leaves out any that are not whole or come after too many bytes.
    pub async fn texts(self, ids: &[EventId]) -> Result<Vec<(EventId, String)>, Error> {
        let rows = self.text_rows(WantedTexts::Listed(ids)).await?;
        Ok(rows.iter().filter_map(|row| Some((row.id, text_in(row).ok()?.into()))).collect())
    }
}

//! Cutting a list into parts that each fit in one reply.

use memhold_core::Result;
use memhold_model::limits;

use super::cursor::Cursor;

/// Gives the bytes that an item takes in a reply. The engine knows no wire type, so its caller measures.
pub type Size<T> = fn(&T) -> usize;

/// Which part of a list to read.
#[derive(Clone, Debug, Default)]
pub struct Paging {
    /// 0 is as many as a reply may hold.
    pub limit: u32,
    pub cursor: Cursor,
}

impl Paging {
    pub(crate) fn limit(&self) -> usize {
        if self.limit == 0 {
            limits::REPLY_ITEMS
        } else {
            limits::REPLY_ITEMS.min(self.limit as usize)
        }
    }
}

/// One part of a list.
pub struct Part<T> {
    pub items: Vec<T>,
    /// Empty when the list is complete.
    pub next_cursor: Cursor,
}

impl<T> Part<T> {
    /// Takes items until the reply is full. Items so small that a full count of them always fits need
    /// no measuring.
    pub(crate) fn collect(
        items: impl Iterator<Item = Result<T>>,
        limit: usize,
        size: Size<T>,
        cursor: impl FnOnce(&T) -> Cursor,
    ) -> Result<Self> {
        let (mut taken, mut total) = (Vec::new(), 0);
        for item in items {
            if taken.len() >= limit || total >= limits::REPLY_BYTES {
                return Ok(Self {
                    next_cursor: taken.last().map(cursor).unwrap_or_default(),
                    items: taken,
                });
            }
            let item = item?;
            total += size(&item);
            taken.push(item);
        }
        Ok(Self { items: taken, next_cursor: Cursor::default() })
    }
}

/// Keeps the items that pass a test that can fail.
pub(crate) fn keep<T>(
    items: impl Iterator<Item = Result<T>>,
    test: impl Fn(&T) -> Result<bool>,
) -> impl Iterator<Item = Result<T>> {
    items.filter_map(move |item| item.and_then(|item| Ok(test(&item)?.then_some(item))).transpose())
}

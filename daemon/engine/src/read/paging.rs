//! Cutting a list into parts that each fit in one reply. Every list is bounded both by a count of
//! items and by their bytes.

use memhold_core::Result;
use memhold_model::limits;

use super::cursor::Cursor;

/// Gives the bytes that an item takes in a reply. The engine knows no wire type, so its caller
/// measures.
pub type Size<T> = fn(&T) -> usize;

/// Which part of a list to read.
#[derive(Clone, Debug, Default)]
pub struct Paging {
    /// The most items to give. With 0 it is as many as a reply may hold.
    pub limit: u32,
    pub cursor: Cursor,
}

impl Paging {
    /// Asks for only the first item.
    pub(super) fn first() -> Self {
        Self { limit: 1, ..Self::default() }
    }

    pub(crate) fn limit(&self) -> usize {
        match self.limit {
            0 => limits::REPLY_ITEMS,
            limit => limits::REPLY_ITEMS.min(limit as usize),
        }
    }
}

/// One part of a list.
pub struct Part<T> {
    pub items: Vec<T>,
    /// This is empty when the list is complete.
    pub next_cursor: Cursor,
}

impl<T> Part<T> {
    /// Takes items until the reply is full. Items so small that a full count of them always fits
    /// need no measuring.
    pub(crate) fn collect(
        items: impl Iterator<Item = Result<T>>,
        limit: usize,
        size: Size<T>,
        cursor: impl FnOnce(&T) -> Cursor,
    ) -> Result<Self> {
        let mut taken = Filling::new(limit, size);
        for item in items {
            if taken.is_full() {
                let next_cursor = taken.items.last().map(cursor).unwrap_or_default();
                return Ok(taken.ending_at(next_cursor));
            }
            taken.push(item?);
        }
        Ok(taken.ending_at(Cursor::default()))
    }
}

/// A part that is still being filled.
pub(super) struct Filling<T> {
    pub items: Vec<T>,
    bytes: usize,
    limit: usize,
    size: Size<T>,
}

impl<T> Filling<T> {
    pub fn new(limit: usize, size: Size<T>) -> Self {
        Self { items: Vec::new(), bytes: 0, limit, size }
    }

    pub fn is_full(&self) -> bool {
        self.items.len() >= self.limit || self.bytes >= limits::REPLY_BYTES
    }

    pub fn push(&mut self, item: T) {
        self.bytes += (self.size)(&item);
        self.items.push(item);
    }

    pub fn ending_at(self, next_cursor: Cursor) -> Part<T> {
        Part { items: self.items, next_cursor }
    }
}

/// Keeps the items that pass a test that can fail.
pub(crate) fn keep<T>(
    items: impl Iterator<Item = Result<T>>,
    test: impl Fn(&T) -> Result<bool>,
) -> impl Iterator<Item = Result<T>> {
    items.filter_map(move |item| item.and_then(|item| Ok(test(&item)?.then_some(item))).transpose())
}

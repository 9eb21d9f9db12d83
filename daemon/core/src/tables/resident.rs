//! The table for a few rows that nearly every request reads. All of them are in memory, so a read
//! cannot fail.

use std::sync::Arc;

use imbl::OrdMap;
use memhold_model::work;

use super::Result;
use super::key::{Key, KeyBytes};
use super::layered::Layered;
use super::span::{Order, Span};
use super::table::{Frozen, Row, Rows, StoredRows, Table};

/// A table that keeps all its rows in memory, and is checkpointed like any other.
#[derive(Clone)]
pub struct Resident<K, R> {
    all: OrdMap<KeyBytes, Arc<R>>,
    /// This holds the same rows, so that the next checkpoint stores them.
    stored: Layered<K, R>,
}

fn counted<R>(row: &Arc<R>) -> &R {
    work::count(1);
    row
}

impl<K, R: Row> Resident<K, R> {
    pub(crate) fn new(name: &'static str) -> Self {
        Self { all: OrdMap::new(), stored: Layered::new(name) }
    }

    pub fn get(&self, key: impl Key<K>) -> Option<&R> {
        self.all.get(key.encode().as_ref()).map(|row| &**row)
    }

    /// Returns a row in the form that a layered table gives.
    pub(crate) fn shared(&self, key: impl Key<K>) -> Option<Arc<R>> {
        self.all.get(key.encode().as_ref()).cloned()
    }

    /// Scans a span as a layered table does, so that the two can be merged.
    pub(crate) fn scan(&self, span: &Span<K>) -> Rows<'_, Arc<R>> {
        let rows = self.all.range::<_, [u8]>(span.bounds());
        Box::new(rows.map(|(key, row)| work::step(1).map(|()| (key.clone(), row.clone()))))
    }

    pub fn rows(&self, span: &Span<K>) -> impl Iterator<Item = &R> + use<'_, K, R> {
        self.all.range::<_, [u8]>(span.bounds()).map(|(_, row)| counted(row))
    }

    pub fn keys(&self) -> impl Iterator<Item = &KeyBytes> {
        self.all.keys()
    }

    /// Returns the first row of a span, with its key.
    pub(crate) fn first(&self, span: &Span<K>) -> Option<(&KeyBytes, &R)> {
        self.all.range::<_, [u8]>(span.bounds()).next().map(|(key, row)| (key, counted(row)))
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn all(&self) -> impl Iterator<Item = &R> {
        self.all.values().map(counted)
    }

    pub(crate) fn put(&mut self, key: impl Key<K>, row: R) {
        let row = Arc::new(row);
        self.stored.put(&key, row.clone());
        self.all.insert(key.to_shared(), row);
    }

    /// Changes the row that has this key, if there is one.
    pub(crate) fn update(&mut self, key: impl Key<K>, change: impl FnOnce(&mut R))
    where
        R: Clone,
    {
        if let Some(mut row) = self.get(&key).cloned() {
            change(&mut row);
            self.put(key, row);
        }
    }

    pub(crate) fn remove(&mut self, key: impl Key<K>) {
        self.all.remove(key.encode().as_ref());
        self.stored.remove(key);
    }
}

/// A table of counts, which has no row for a count of zero.
impl<K> Resident<K, u64> {
    pub(crate) fn number(&self, key: impl Key<K>) -> u64 {
        self.get(key).copied().unwrap_or_default()
    }

    pub(crate) fn add(&mut self, key: impl Key<K>, change: i64) {
        match self.number(&key).saturating_add_signed(change) {
            0 => self.remove(key),
            number => self.put(key, number),
        }
    }
}

impl<K, R: Row> Table for Resident<K, R> {
    fn name(&self) -> &'static str {
        self.stored.name()
    }

    fn frozen(&self) -> Frozen<'_> {
        self.stored.frozen()
    }

    fn freeze(&mut self) {
        self.stored.freeze();
    }

    fn rebase(&mut self, stored: &Arc<dyn StoredRows>, has_frozen: bool) {
        self.stored.rebase(stored, has_frozen);
    }

    fn load(&mut self) -> Result<()> {
        self.all = self.stored.scan(&Span::all(), Order::Ascending).collect::<Result<_>>()?;
        Ok(())
    }
}

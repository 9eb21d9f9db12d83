//! The table for rows of any number. Only its recent changes are in memory, so a read may go to the
//! disk, and can fail.

use std::marker::PhantomData;
use std::sync::Arc;

use memhold_model::work;

use super::Result;
use super::key::Key;
use super::layer::{Layer, Run, Slot, Tree};
use super::merge::merge;
use super::span::{Order, Span};
use super::table::{Encoder, Frozen, NoRows, Row, Rows, StoredRows, Table, decode, encode};

/// A table whose reads go through its active layer, its frozen one, and then the stored rows.
#[derive(Clone)]
pub struct Layered<K, R, L = Tree<R>> {
    name: &'static str,
    active: L,
    frozen: L,
    stored: Arc<dyn StoredRows>,
    types: PhantomData<fn() -> (K, R)>,
}

/// A table whose rows are never changed or removed.
pub type AppendOnly<K, R> = Layered<K, R, Run<R>>;

impl<K, R: Row, L: Layer<R>> Layered<K, R, L> {
    pub(crate) fn new(name: &'static str) -> Self {
        let (active, frozen) = Default::default();
        Self { name, active, frozen, stored: Arc::new(NoRows), types: PhantomData }
    }

    pub fn get(&self, key: impl Key<K>) -> Result<Option<Arc<R>>> {
        work::step(1)?;
        let key = key.encode();
        let key = key.as_ref();
        match self.active.find(key).or_else(|| self.frozen.find(key)) {
            Some(row) => Ok(row),
            None => self.stored.get(self.name, key)?.map(|row| decode(self.name, &row)).transpose(),
        }
    }

    pub fn scan(&self, span: &Span<K>, order: Order) -> Rows<'_, Arc<R>> {
        let name = self.name;
        let stored = self.stored.scan(name, span.bounds(), order).map(move |row| {
            let (key, bytes) = row?;
            Ok((key, Some(decode(name, &bytes)?)))
        });
        present(merge(self.recent(span, order), Box::new(stored), order))
    }

    /// Scans a span that is known to have no stored rows.
    pub(crate) fn scan_recent(&self, span: &Span<K>, order: Order) -> Rows<'_, Arc<R>> {
        present(self.recent(span, order))
    }

    fn recent(&self, span: &Span<K>, order: Order) -> Rows<'_, Slot<R>> {
        let [active, frozen] = [&self.active, &self.frozen]
            .map(|layer| -> Rows<'_, _> { Box::new(layer.slots(span, order).map(Ok)) });
        merge(active, frozen, order)
    }

    /// Returns the rows of a span, without their keys.
    pub fn rows(
        &self,
        span: &Span<K>,
        order: Order,
    ) -> impl Iterator<Item = Result<Arc<R>>> + use<'_, K, R, L> {
        self.scan(span, order).map(|row| Ok(row?.1))
    }

    pub fn first(&self, span: &Span<K>, order: Order) -> Result<Option<Arc<R>>> {
        self.rows(span, order).next().transpose()
    }

    pub(crate) fn put(&mut self, key: impl Key<K>, row: impl Into<Arc<R>>) {
        self.active.put(key.to_shared(), row.into());
    }
}

impl<K, R: Row> Layered<K, R> {
    pub(crate) fn remove(&mut self, key: impl Key<K>) {
        self.active.insert(key.to_shared(), None);
    }
}

/// Leaves the removals out of a scan.
fn present<'a, R: 'a>(slots: Rows<'a, Slot<R>>) -> Rows<'a, Arc<R>> {
    let counted = slots.map(|row| work::step(1).and(row));
    Box::new(counted.filter_map(|row| row.map(|(key, row)| Some((key, row?))).transpose()))
}

impl<K, R: Row, L: Layer<R>> Table for Layered<K, R, L> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn frozen(&self) -> Frozen<'_> {
        let encoder = |row: Arc<R>| Box::new(move |out: &mut _| encode(&*row, out)) as Encoder;
        let rows = self.frozen.slots(&Span::<K>::all(), Order::Ascending);
        Box::new(rows.map(move |(key, row)| (key, row.map(encoder))))
    }

    fn freeze(&mut self) {
        debug_assert!(self.frozen().next().is_none());
        self.frozen = std::mem::take(&mut self.active);
    }

    fn rebase(&mut self, stored: &Arc<dyn StoredRows>, has_frozen: bool) {
        self.stored = stored.clone();
        if has_frozen {
            self.frozen = L::default();
        }
    }
}

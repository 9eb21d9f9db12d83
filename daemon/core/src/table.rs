//! Ordered tables that are cheap to snapshot.
//!
//! A table has three layers. New rows go into `active`. Now and then that layer is frozen and
//! handed to the indexer, which writes it to the [`Cold`] store; once it is there it is dropped.
//! A clone is a consistent view that never waits for the indexer.

use std::cmp::Ordering;
use std::iter::Peekable;
use std::marker::PhantomData;
use std::ops::Bound;
use std::sync::Arc;

use imbl::OrdMap;
use memhold_model::{Reason, Refusal};
use minicbor::{Decode, Encode};

use crate::Result;
use crate::layer::{Layer, Run, Slot, Tree};

pub type Key = Arc<[u8]>;
pub type Rows<'a, R> = Box<dyn Iterator<Item = Result<(Key, R)>> + 'a>;

/// An unchanging view of the rows that the indexer has stored.
pub trait Cold: Send + Sync {
    fn get(&self, table: &'static str, key: &[u8]) -> Result<Option<Vec<u8>>>;
    fn scan(&self, table: &'static str, span: &Span, order: Order) -> Rows<'_, Vec<u8>>;
}

/// The cold store of a state that has never been indexed.
pub(crate) struct NoRows;

impl Cold for NoRows {
    fn get(&self, _: &'static str, _: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }

    fn scan(&self, _: &'static str, _: &Span, _: Order) -> Rows<'_, Vec<u8>> {
        Box::new(std::iter::empty())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Ascending,
    Descending,
}

impl Order {
    pub fn arrange<'a, T>(
        self,
        items: impl DoubleEndedIterator<Item = T> + 'a,
    ) -> Box<dyn Iterator<Item = T> + 'a> {
        match self {
            Self::Ascending => Box::new(items),
            Self::Descending => Box::new(items.rev()),
        }
    }
}

/// The keys from `start` up to, and not including, `end`.
#[derive(Clone, Debug)]
pub struct Span {
    start: Vec<u8>,
    end: Vec<u8>,
}

impl Span {
    /// Every key, hashes included.
    pub fn all() -> Self {
        Self { start: Vec::new(), end: vec![0xFF; 33] }
    }

    /// Every key that starts with `prefix`. No key has 0xFF after a prefix that is searched for:
    /// what follows is UTF-8, or the top byte of a number that stays far below 2^63.
    pub fn prefix(prefix: impl AsRef<[u8]>) -> Self {
        let prefix = prefix.as_ref();
        Self { start: prefix.to_vec(), end: [prefix, &[0xFF]].concat() }
    }

    /// Narrows the span to `key` and what follows it.
    pub fn from(mut self, key: impl AsRef<[u8]>) -> Self {
        self.start = self.start.max(key.as_ref().to_vec()).min(self.end.clone());
        self
    }

    pub fn after(self, key: impl AsRef<[u8]>) -> Self {
        self.from([key.as_ref(), &[0]].concat())
    }

    pub fn before(mut self, key: impl AsRef<[u8]>) -> Self {
        self.end = self.end.min(key.as_ref().to_vec()).max(self.start.clone());
        self
    }

    pub fn through(self, key: impl AsRef<[u8]>) -> Self {
        self.before([key.as_ref(), &[0]].concat())
    }

    pub fn bounds(&self) -> (Bound<&[u8]>, Bound<&[u8]>) {
        (Bound::Included(&self.start), Bound::Excluded(&self.end))
    }
}

pub trait Row: Encode<()> + for<'b> Decode<'b, ()> + Send + Sync + 'static {}
impl<R: Encode<()> + for<'b> Decode<'b, ()> + Send + Sync + 'static> Row for R {}

/// Encodes onto the end of a buffer.
pub fn encode(value: &impl Encode<()>, out: &mut Vec<u8>) {
    // Writing to a `Vec` cannot fail, and none of our types refuses to be encoded.
    let encoded = minicbor::encode(value, out);
    debug_assert!(encoded.is_ok());
}

fn decode<R: Row>(table: &str, bytes: &[u8]) -> Result<Arc<R>> {
    minicbor::decode(bytes).map(Arc::new).map_err(|error| {
        Refusal::new(Reason::Damaged, format!("a row of the {table} table is unreadable: {error}"))
    })
}

/// Appends a row's encoding to a buffer.
pub type Encoder = Box<dyn Fn(&mut Vec<u8>)>;
/// Rows in key order. `None` is a removal.
pub type Frozen<'a> = Box<dyn Iterator<Item = (Key, Option<Encoder>)> + 'a>;

/// What the indexer needs of a table, whatever its rows are.
pub trait Table {
    fn name(&self) -> &'static str;
    fn frozen(&self) -> Frozen<'_>;
    /// Starts a new active layer. The frozen layer must be empty.
    fn freeze(&mut self);
    /// Reads through a new view, and drops the frozen layer if that view `has_frozen`.
    fn rebase(&mut self, cold: &Arc<dyn Cold>, has_frozen: bool);
    /// Loads whatever the table keeps in memory.
    fn load(&mut self) -> Result<()> {
        Ok(())
    }
}

/// A table of any size, of which only recent changes are in memory.
pub struct Layered<R, L = Tree<R>> {
    name: &'static str,
    active: L,
    frozen: L,
    cold: Arc<dyn Cold>,
    rows: PhantomData<R>,
}

/// A table whose rows are never changed or removed.
pub type Journal<R> = Layered<R, Run<R>>;

impl<R, L: Clone> Clone for Layered<R, L> {
    fn clone(&self) -> Self {
        let (active, frozen) = (self.active.clone(), self.frozen.clone());
        Self { active, frozen, cold: self.cold.clone(), ..*self }
    }
}

impl<R: Row, L: Layer<R>> Layered<R, L> {
    pub(crate) fn new(name: &'static str) -> Self {
        let (active, frozen) = Default::default();
        Self { name, active, frozen, cold: Arc::new(NoRows), rows: PhantomData }
    }

    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Arc<R>>> {
        let key = key.as_ref();
        match self.active.find(key).or_else(|| self.frozen.find(key)) {
            Some(row) => Ok(row),
            None => self.cold.get(self.name, key)?.map(|row| decode(self.name, &row)).transpose(),
        }
    }

    pub fn scan(&self, span: &Span, order: Order) -> Rows<'_, Arc<R>> {
        let name = self.name;
        let cold = self.cold.scan(name, span, order).map(move |row| {
            let (key, bytes) = row?;
            Ok((key, Some(decode(name, &bytes)?)))
        });
        present(merge(self.recent(span, order), Box::new(cold), order))
    }

    /// For a span of which the cold store is known to have nothing.
    pub(crate) fn scan_recent(&self, span: &Span, order: Order) -> Rows<'_, Arc<R>> {
        present(self.recent(span, order))
    }

    fn recent(&self, span: &Span, order: Order) -> Rows<'_, Slot<R>> {
        let [active, frozen] = [&self.active, &self.frozen]
            .map(|layer| -> Rows<'_, _> { Box::new(layer.slots(span, order).map(Ok)) });
        merge(active, frozen, order)
    }

    /// The rows of a span, without their keys.
    pub fn rows(
        &self,
        span: &Span,
        order: Order,
    ) -> impl Iterator<Item = Result<Arc<R>>> + use<'_, R, L> {
        self.scan(span, order).map(|row| Ok(row?.1))
    }

    pub fn first(&self, span: &Span, order: Order) -> Result<Option<Arc<R>>> {
        self.rows(span, order).next().transpose()
    }

    pub(crate) fn put(&mut self, key: impl Into<Key>, row: impl Into<Arc<R>>) {
        self.active.put(key.into(), row.into());
    }
}

impl<R: Row> Layered<R> {
    pub(crate) fn remove(&mut self, key: impl Into<Key>) {
        self.active.insert(key.into(), None);
    }
}

fn present<'a, R: 'a>(slots: Rows<'a, Slot<R>>) -> Rows<'a, Arc<R>> {
    Box::new(slots.filter_map(|row| row.map(|(key, row)| Some((key, row?))).transpose()))
}

/// Merges two ordered runs. Where both have a key, `upper` hides `lower`.
pub(crate) fn merge<'a, R: 'a>(
    upper: Rows<'a, R>,
    lower: Rows<'a, R>,
    order: Order,
) -> Rows<'a, R> {
    let (mut upper, mut lower): (Peekable<_>, Peekable<_>) = (upper.peekable(), lower.peekable());
    Box::new(std::iter::from_fn(move || {
        let side = match (upper.peek(), lower.peek()) {
            (Some(Ok((a, _))), Some(Ok((b, _)))) if order == Order::Ascending => a.cmp(b),
            (Some(Ok((a, _))), Some(Ok((b, _)))) => b.cmp(a),
            (None, _) | (_, Some(Err(_))) => Ordering::Greater,
            _ => Ordering::Less,
        };
        if side == Ordering::Equal {
            lower.next();
        }
        if side == Ordering::Greater { lower.next() } else { upper.next() }
    }))
}

impl<R: Row, L: Layer<R>> Table for Layered<R, L> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn frozen(&self) -> Frozen<'_> {
        let encoder = |row: Arc<R>| Box::new(move |out: &mut _| encode(&*row, out)) as Encoder;
        let rows = self.frozen.slots(&Span::all(), Order::Ascending);
        Box::new(rows.map(move |(key, row)| (key, row.map(encoder))))
    }

    fn freeze(&mut self) {
        debug_assert!(self.frozen().next().is_none());
        self.frozen = std::mem::take(&mut self.active);
    }

    fn rebase(&mut self, cold: &Arc<dyn Cold>, has_frozen: bool) {
        self.cold = cold.clone();
        if has_frozen {
            self.frozen = L::default();
        }
    }
}

/// A small table that nearly every request reads, kept whole in memory.
pub struct Resident<R> {
    all: OrdMap<Key, Arc<R>>,
    stored: Layered<R>,
}

impl<R> Clone for Resident<R> {
    fn clone(&self) -> Self {
        Self { all: self.all.clone(), stored: self.stored.clone() }
    }
}

impl<R: Row> Resident<R> {
    pub(crate) fn new(name: &'static str) -> Self {
        Self { all: OrdMap::new(), stored: Layered::new(name) }
    }

    pub fn get(&self, key: impl AsRef<[u8]>) -> Option<&R> {
        self.all.get(key.as_ref()).map(|row| &**row)
    }

    pub fn rows(&self, span: &Span) -> impl Iterator<Item = &R> + use<'_, R> {
        self.all.range::<_, [u8]>(span.bounds()).map(|(_, row)| &**row)
    }

    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.all.keys()
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn all(&self) -> impl Iterator<Item = &R> {
        self.all.values().map(|row| &**row)
    }

    pub(crate) fn put(&mut self, key: impl Into<Key>, row: R) {
        let (key, row) = (key.into(), Arc::new(row));
        self.stored.put(key.clone(), row.clone());
        self.all.insert(key, row);
    }

    pub(crate) fn update(&mut self, key: &[u8], change: impl FnOnce(&mut R))
    where
        R: Clone,
    {
        if let Some(mut row) = self.get(key).cloned() {
            change(&mut row);
            self.put(key, row);
        }
    }

    pub(crate) fn remove(&mut self, key: impl Into<Key>) {
        let key = key.into();
        self.all.remove(&key);
        self.stored.remove(key);
    }
}

impl<R: Row> Table for Resident<R> {
    fn name(&self) -> &'static str {
        self.stored.name
    }

    fn frozen(&self) -> Frozen<'_> {
        self.stored.frozen()
    }

    fn freeze(&mut self) {
        self.stored.freeze();
    }

    fn rebase(&mut self, cold: &Arc<dyn Cold>, has_frozen: bool) {
        self.stored.rebase(cold, has_frozen);
    }

    fn load(&mut self) -> Result<()> {
        self.all = self.stored.scan(&Span::all(), Order::Ascending).collect::<Result<_>>()?;
        Ok(())
    }
}

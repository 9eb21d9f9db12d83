//! Ordered tables that are cheap to snapshot.
//!
//! A table has three layers. New rows go into `active`. Now and then that layer is frozen and
//! handed to the indexer, which writes it to the [`Cold`] store; once it is there it is dropped.
//! The maps are persistent, so a clone is a consistent view that never waits for the indexer.

use std::cmp::Ordering;
use std::iter::Peekable;
use std::ops::Bound;
use std::sync::Arc;

use imbl::OrdMap;
use memhold_model::{Reason, Refusal};
use minicbor::{Decode, Encode};

use crate::Result;

pub type Key = Arc<[u8]>;
pub type Rows<'a, R> = Box<dyn Iterator<Item = Result<(Key, R)>> + 'a>;

/// An unchanging view of the rows that the indexer has stored.
pub trait Cold: Send + Sync {
    fn get(&self, table: &'static str, key: &[u8]) -> Result<Option<Vec<u8>>>;
    fn scan(&self, table: &'static str, span: &Span, order: Order) -> Rows<'_, Vec<u8>>;
}

/// The cold store of a state that has never been indexed.
pub struct NoRows;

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

/// Encoded rows in key order. `None` is a removal.
pub type Encoded<'a> = Box<dyn Iterator<Item = (&'a [u8], Option<Vec<u8>>)> + 'a>;

/// What the indexer needs of a table, whatever its rows are.
pub trait Table {
    fn name(&self) -> &'static str;
    fn frozen(&self) -> Encoded<'_>;
    /// Starts a new active layer. The frozen layer must be empty.
    fn freeze(&mut self);
    /// Reads through a new view, and drops the frozen layer if that view `has_frozen`.
    fn rebase(&mut self, cold: &Arc<dyn Cold>, has_frozen: bool);
    /// Loads whatever the table keeps in memory.
    fn load(&mut self) -> Result<()> {
        Ok(())
    }
}

type Layer<R> = OrdMap<Key, Option<Arc<R>>>;

/// A table of any size, of which only recent changes are in memory.
pub struct Layered<R> {
    name: &'static str,
    active: Layer<R>,
    frozen: Layer<R>,
    cold: Arc<dyn Cold>,
}

impl<R> Clone for Layered<R> {
    fn clone(&self) -> Self {
        let (active, frozen) = (self.active.clone(), self.frozen.clone());
        Self { name: self.name, active, frozen, cold: self.cold.clone() }
    }
}

impl<R: Row> Layered<R> {
    pub(crate) fn new(name: &'static str) -> Self {
        Self { name, active: Layer::new(), frozen: Layer::new(), cold: Arc::new(NoRows) }
    }

    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Arc<R>>> {
        let key = key.as_ref();
        match self.active.get(key).or_else(|| self.frozen.get(key)) {
            Some(row) => Ok(row.clone()),
            None => self.cold.get(self.name, key)?.map(|row| decode(self.name, &row)).transpose(),
        }
    }

    pub fn scan(&self, span: &Span, order: Order) -> Rows<'_, Arc<R>> {
        let name = self.name;
        let cold = self.cold.scan(name, span, order).map(move |row| {
            let (key, bytes) = row?;
            Ok((key, Some(decode(name, &bytes)?)))
        });
        let recent = [&self.active, &self.frozen].map(|layer| -> Rows<'_, _> {
            let rows = layer.range::<_, [u8]>(span.bounds());
            order.arrange(rows.map(|(key, row)| Ok((key.clone(), row.clone()))))
        });
        let [active, frozen] = recent;
        let merged = merge(merge(active, frozen, order), Box::new(cold), order);
        Box::new(merged.filter_map(|row| row.map(|(key, row)| Some((key, row?))).transpose()))
    }

    /// The rows of a span, without their keys.
    pub fn rows(
        &self,
        span: &Span,
        order: Order,
    ) -> impl Iterator<Item = Result<Arc<R>>> + use<'_, R> {
        self.scan(span, order).map(|row| Ok(row?.1))
    }

    pub fn first(&self, span: &Span, order: Order) -> Result<Option<Arc<R>>> {
        self.rows(span, order).next().transpose()
    }

    pub(crate) fn put(&mut self, key: impl Into<Key>, row: impl Into<Arc<R>>) {
        self.active.insert(key.into(), Some(row.into()));
    }

    pub(crate) fn remove(&mut self, key: impl Into<Key>) {
        self.active.insert(key.into(), None);
    }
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

impl<R: Row> Table for Layered<R> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn frozen(&self) -> Encoded<'_> {
        Box::new(self.frozen.iter().map(|(key, row)| {
            let encoded = row.as_deref().map(|row| {
                let mut bytes = Vec::with_capacity(256);
                encode(row, &mut bytes);
                bytes
            });
            (&**key, encoded)
        }))
    }

    fn freeze(&mut self) {
        debug_assert!(self.frozen.is_empty());
        self.frozen = std::mem::take(&mut self.active);
    }

    fn rebase(&mut self, cold: &Arc<dyn Cold>, has_frozen: bool) {
        self.cold = cold.clone();
        if has_frozen {
            self.frozen = Layer::new();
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

    fn frozen(&self) -> Encoded<'_> {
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

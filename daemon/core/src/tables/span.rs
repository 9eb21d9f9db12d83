//! Ranges of keys, and the order in which a scan goes through one. Narrowing a span can leave it
//! empty, but never puts its start after its end.

use std::marker::PhantomData;
use std::ops::Bound;

use memhold_model::Path;

use super::key::{Folded, Key, join};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Ascending,
    Descending,
}

impl Order {
    /// Puts items that are in ascending order into this order.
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

pub type Bounds<'a> = (Bound<&'a [u8]>, Bound<&'a [u8]>);

/// The keys from `start` up to, and not including, `end`.
#[derive(Clone)]
pub struct Span<K> {
    start: Vec<u8>,
    end: Vec<u8>,
    key: PhantomData<fn() -> K>,
}

impl<K> Span<K> {
    /// Spans every key. The end is one byte longer than a hash, so that it follows any hash.
    pub fn all() -> Self {
        Self { start: Vec::new(), end: vec![0xFF; 33], key: PhantomData }
    }

    /// Spans every key that starts as this one does, such as the paths in a folder.
    pub fn prefix(key: impl Key<K>) -> Self {
        Self::starting_with(key.encode().as_ref().to_vec())
    }

    /// No key has 0xFF after a prefix that is searched for. What follows is UTF-8, or the top byte
    /// of a number that stays far below 2^63.
    fn starting_with(start: Vec<u8>) -> Self {
        Self { end: [&start[..], &[0xFF]].concat(), start, key: PhantomData }
    }

    /// Spans the same bytes as keys of another type, which must begin with a `K`.
    pub(crate) fn cast<L>(&self) -> Span<L> {
        Span { start: self.start.clone(), end: self.end.clone(), key: PhantomData }
    }

    fn start_at(mut self, key: impl Key<K>, suffix: &[u8]) -> Self {
        self.start = self.start.max([key.encode().as_ref(), suffix].concat()).min(self.end.clone());
        self
    }

    fn end_at(mut self, key: impl Key<K>, suffix: &[u8]) -> Self {
        self.end = self.end.min([key.encode().as_ref(), suffix].concat()).max(self.start.clone());
        self
    }

    /// Narrows the span to `key` and what follows it.
    pub fn from(self, key: impl Key<K>) -> Self {
        self.start_at(key, &[])
    }

    pub fn after(self, key: impl Key<K>) -> Self {
        self.start_at(key, &[0])
    }

    pub fn before(self, key: impl Key<K>) -> Self {
        self.end_at(key, &[])
    }

    pub fn through(self, key: impl Key<K>) -> Self {
        self.end_at(key, &[0])
    }

    pub fn bounds(&self) -> Bounds<'_> {
        (Bound::Included(&self.start), Bound::Excluded(&self.end))
    }
}

impl<K, L> Span<(K, L)> {
    /// Spans every pair that has this first part.
    pub fn under(first: impl Key<K>) -> Self {
        Self::starting_with(join(&first, &[]).into_vec())
    }
}

impl Span<Path> {
    /// Spans one page, or all that is in a folder.
    pub fn at(path: &Path) -> Self {
        let span = Self::prefix(path);
        if path.is_folder() { span } else { span.through(path) }
    }

    /// Spans the keys of several parts that begin with one of this span's paths.
    pub(crate) fn leading<L>(&self) -> Span<L> {
        // A bound that ends in a NUL lies just past a path, and must now lie past all its keys.
        let widen = |bound: &[u8]| match bound {
            [path @ .., 0] => [path, &[1]].concat(),
            _ => bound.to_vec(),
        };
        Span { start: widen(&self.start), end: widen(&self.end), key: PhantomData }
    }

    /// Narrows the span to what follows a page, or follows all that is in a folder.
    pub fn past(self, path: Folded<'_>) -> Self {
        self.start_at(path, if path.0.ends_with('/') { &[0xFF] } else { &[0] })
    }
}

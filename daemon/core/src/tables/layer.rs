//! The two kinds of map that hold a layered table's recent rows. A clone of either is cheap, and is
//! not affected by later changes.
//!
//! Only `layered.rs` uses them.

use std::collections::BTreeMap;
use std::sync::Arc;

use imbl::OrdMap;
use parking_lot::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::key::KeyBytes;
use super::merge::merge;
use super::span::{Order, Span};

/// A row as a layer holds it. `None` marks a removal, which hides the row in the layers below.
pub type Slot<R> = Option<Arc<R>>;

pub type Slots<'a, R> = Box<dyn Iterator<Item = (KeyBytes, Slot<R>)> + 'a>;

/// One in-memory layer of a table.
pub trait Layer<R>: Clone + Default {
    fn find(&self, key: &[u8]) -> Option<Slot<R>>;
    fn slots<K>(&self, span: &Span<K>, order: Order) -> Slots<'_, R>;
    fn put(&mut self, key: KeyBytes, row: Arc<R>);
}

/// The layer for rows that change. The first change after a clone copies the nodes above its row.
pub type Tree<R> = OrdMap<KeyBytes, Slot<R>>;

impl<R> Layer<R> for Tree<R> {
    fn find(&self, key: &[u8]) -> Option<Slot<R>> {
        self.get(key).cloned()
    }

    fn slots<K>(&self, span: &Span<K>, order: Order) -> Slots<'_, R> {
        let rows = self.range::<_, [u8]>(span.bounds());
        order.arrange(rows.map(|(key, row)| (key.clone(), row.clone())))
    }

    fn put(&mut self, key: KeyBytes, row: Arc<R>) {
        self.insert(key, Some(row));
    }
}

/// The layer for rows that are only ever added, of which every commit makes several.
///
/// Clones share the rows, which are numbered, and each clone sees only those that it had. So an
/// addition copies nothing, and whoever reads next sorts it in. For most rows that reader is the
/// checkpointer, and not the committer.
pub struct Run<R> {
    shared: Arc<RunRows<R>>,
    /// This clone sees the rows whose number is lower than this.
    seen: usize,
    /// What this clone has added since another added to the shared rows. A worker's rehearsal does
    /// that, and so does a batch that the log then refuses.
    own: Tree<R>,
}

struct RunRows<R> {
    sorted: RwLock<Sorted<R>>,
    unsorted: Mutex<Unsorted<R>>,
}

struct Sorted<R> {
    rows: BTreeMap<KeyBytes, (usize, Arc<R>)>,
    /// Every row with a lower number than this has been sorted into `rows`.
    until: usize,
}

struct Unsorted<R> {
    rows: Vec<(KeyBytes, (usize, Arc<R>))>,
    next_number: usize,
}

impl<R> Run<R> {
    /// Returns the sorted rows, after sorting in any that this clone sees and that still wait.
    fn sorted(&self) -> RwLockReadGuard<'_, Sorted<R>> {
        let sorted = self.shared.sorted.read();
        if sorted.until >= self.seen {
            return sorted;
        }
        drop(sorted);
        let mut sorted = self.shared.sorted.write();
        let mut unsorted = self.shared.unsorted.lock();
        sorted.until = unsorted.next_number;
        let mut rows = std::mem::take(&mut unsorted.rows);
        drop(unsorted);
        if sorted.rows.is_empty() {
            rows.sort_by(|(a, _), (b, _)| a.cmp(b));
            rows.dedup_by(|(later, _), (earlier, _)| later == earlier);
            sorted.rows = rows.into_iter().collect();
        } else {
            for (key, row) in rows {
                sorted.rows.entry(key).or_insert(row);
            }
        }
        RwLockWriteGuard::downgrade(sorted)
    }
}

impl<R> Default for Run<R> {
    fn default() -> Self {
        let unsorted = Mutex::new(Unsorted { rows: Vec::new(), next_number: 0 });
        let sorted = RwLock::new(Sorted { rows: BTreeMap::new(), until: 0 });
        Self { shared: Arc::new(RunRows { sorted, unsorted }), seen: 0, own: Tree::default() }
    }
}

impl<R> Clone for Run<R> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), seen: self.seen, own: self.own.clone() }
    }
}

impl<R> Layer<R> for Run<R> {
    fn find(&self, key: &[u8]) -> Option<Slot<R>> {
        let sorted = self.sorted();
        match sorted.rows.get(key) {
            Some((number, row)) if *number < self.seen => Some(Some(row.clone())),
            _ => self.own.find(key),
        }
    }

    /// The lock is held for a few rows at a time, and never while the caller has one.
    fn slots<K>(&self, span: &Span<K>, order: Order) -> Slots<'_, R> {
        const MOST_ROWS: usize = 128;
        let mut rest = Some(span.cast::<KeyBytes>());
        let mut wanted = 2;
        let parts = std::iter::from_fn(move || {
            let span = rest.take()?;
            let sorted = self.sorted();
            let rows = order.arrange(sorted.rows.range::<[u8], _>(span.bounds()));
            let (mut part, mut last) = (Vec::new(), None);
            for (count, (key, (number, row))) in (1..=wanted).zip(rows) {
                if *number < self.seen {
                    part.push((key.clone(), Some(row.clone())));
                }
                last = (count == wanted).then_some(key);
            }
            rest = last.map(|last| match order {
                Order::Ascending => span.after(&last[..]),
                Order::Descending => span.before(&last[..]),
            });
            wanted = MOST_ROWS.min(4 * wanted);
            Some(part)
        });
        if self.own.is_empty() {
            return Box::new(parts.flatten());
        }
        let own = self.own.slots(span, order).map(Ok);
        Box::new(merge(Box::new(parts.flatten().map(Ok)), Box::new(own), order).flatten())
    }

    /// A key that is there already keeps its row.
    fn put(&mut self, key: KeyBytes, row: Arc<R>) {
        let mut unsorted = self.shared.unsorted.lock();
        if unsorted.next_number == self.seen {
            unsorted.rows.push((key, (self.seen, row)));
            self.seen += 1;
            unsorted.next_number = self.seen;
        } else {
            self.own.entry(key).or_insert(Some(row));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Clones branch off at random, and each must read as a persistent map with the same rows does.
    #[test]
    fn a_run_reads_as_a_tree_does() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut pairs = vec![(Run::default(), Tree::default())];
        for row in 0..3000 {
            let from =
                if random.u8(..10) == 0 { random.usize(..pairs.len()) } else { pairs.len() - 1 };
            let (mut run, mut tree) = pairs[from].clone();
            for _ in 0..20 {
                let key: KeyBytes = [random.u8(..40), random.u8(..40)].into();
                if tree.find(&key).is_none() {
                    tree.put(key.clone(), Arc::new(row));
                }
                run.put(key, Arc::new(row));
            }
            pairs.push((run, tree));

            let (run, tree) = &pairs[random.usize(..pairs.len())];
            let key = [random.u8(..40), random.u8(..40)];
            assert_eq!(run.find(&key), tree.find(&key));
            let span = Span::all().from(&key[..]).before(&[random.u8(..41)][..]);
            for order in [Order::Ascending, Order::Descending] {
                assert!(run.slots(&span, order).eq(tree.slots(&span, order)));
            }
        }
    }
}

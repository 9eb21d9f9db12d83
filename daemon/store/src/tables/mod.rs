//! The core's tables in redb, which the engine loads at a start and writes at each checkpoint.
//!
//! They hold no text, and nothing that the log cannot give again. So tables that are damaged or in
//! doubt are rebuilt.

mod backend;
mod give_way;

use std::io;
use std::ops::Bound;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use memhold_core::state::{Reached, State};
use memhold_core::tables::{Bounds, Frozen, KeyBytes, Order, Rows, StoredRows, encode};
use memhold_model::Refusal;
use minicbor::{Decode, Encode};
use redb::{Database, ReadOnlyTable, ReadableDatabase, ReadableTable, TableDefinition};

use self::backend::Backend;
use self::give_way::give_way;
use crate::disk::{Disk, note_high_water};
use crate::log::{Error, Head};

const FILE: &str = "state.redb";
/// This file's presence tells the next start to rebuild the tables.
const DOUBT: &str = "state.doubt";
/// Up to this size, a start has redb check the whole file. Damage to a larger one's structure could
/// hide a row, and only `verify` finds that.
const CHECKED_BYTES: u64 = 256 << 20;
/// The cache of tables that are opened only to be checked.
const INSPECTING_CACHE_BYTES: usize = 64 << 20;
/// This table holds the checkpoint, under the schema's number.
const META: &str = "meta";
const META_KEY: &[u8] = &State::SCHEMA.to_be_bytes();
/// The least number of forgotten request ids that one write clears away.
const SWEEP_ROWS: usize = 1024;
/// This many rows are stored between two looks at the clock.
const ROWS_TOGETHER: usize = 16;

type Bytes = &'static [u8];
type Failure = Box<dyn std::error::Error>;

fn definition(name: &'static str) -> TableDefinition<'static, Bytes, Bytes> {
    TableDefinition::new(name)
}

/// How far into the log the tables have got.
#[derive(Clone, Copy, Debug, Encode, Decode)]
struct Checkpoint {
    #[n(0)]
    head: Head,
    #[n(1)]
    reached: Reached,
}

pub struct Tables {
    disk: Arc<dyn Disk>,
    cache_bytes: usize,
    /// The database is `None` after a failure, until it is next needed.
    database: Option<(Arc<Database>, Backend)>,
    /// Whether redb has yet to set the file up.
    is_blank: bool,
}

fn exists(disk: &dyn Disk, name: &str) -> bool {
    !disk.open(name).is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}

/// Has the next start rebuild the tables. If even that cannot be noted, its check may still find
/// the damage.
fn doubt(disk: &dyn Disk) {
    let _ = disk.create(DOUBT).and_then(|_| disk.sync_dir("."));
}

/// Runs `work`, and turns a panic into an error, because redb can panic on a damaged file.
fn guarded<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Error> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => result.map_err(|error| Error::Tables(error.to_string())),
        Err(_) => Err(Error::Tables("it is damaged".into())),
    }
}

impl Tables {
    /// Opens the tables and loads the state that they hold. Tables that are missing, unreadable or
    /// of another schema are begun again, and have no checkpoint.
    pub fn open(
        disk: Arc<dyn Disk>,
        cache_bytes: usize,
    ) -> Result<(Self, State, Option<Head>), Error> {
        let mut tables = Self { disk, cache_bytes, database: None, is_blank: false };
        let is_doubted = exists(&*tables.disk, DOUBT);
        if !is_doubted && exists(&*tables.disk, FILE) {
            match tables.check(CHECKED_BYTES).and_then(|()| tables.load()) {
                Ok(Some((state, head))) => return Ok((tables, state, Some(head))),
                Ok(None) => {}
                Err(error) => tracing::warn!("rebuilding from the log, because {error}"),
            }
        }
        tables.close();
        tables.disk.create(FILE).and_then(|file| file.sync()).map_err(Error::io("create", FILE))?;
        if exists(&*tables.disk, DOUBT) {
            tables.disk.remove(DOUBT).map_err(Error::io("remove", DOUBT))?;
        }
        tables.is_blank = true;
        Ok((tables, State::default(), None))
    }

    /// Checks all of the tables, if there are any, and returns the last batch that they have seen.
    pub fn inspect(disk: Arc<dyn Disk>) -> Result<Option<Head>, Error> {
        if !exists(&*disk, FILE) {
            return Ok(None);
        }
        let mut tables =
            Self { disk, cache_bytes: INSPECTING_CACHE_BYTES, database: None, is_blank: false };
        let loaded = tables.check(u64::MAX).and_then(|()| tables.load());
        tables.close();
        Ok(loaded?.map(|(_, head)| head))
    }

    /// Opens the file with every checksum in it verified, unless it is larger than `bytes`.
    fn check(&mut self, bytes: u64) -> Result<(), Error> {
        guarded(|| {
            let is_small = self.disk.open(FILE)?.size()? <= bytes;
            self.database = Some(self.connect(is_small)?);
            Ok(())
        })
    }

    fn connect(&self, checks: bool) -> Result<(Arc<Database>, Backend), Failure> {
        let disk = self.disk.clone();
        // What a sync failed to store may still be read back from memory, and be built upon.
        let backend = Backend::new(self.disk.open(FILE)?, move || doubt(&*disk));
        let mut builder = Database::builder();
        builder.set_cache_size(self.cache_bytes).set_check_integrity_on_open(checks);
        Ok((Arc::new(builder.create_with_backend(backend.clone())?), backend))
    }

    fn load(&mut self) -> Result<Option<(State, Head)>, Error> {
        let view = self.view()?;
        guarded(|| {
            let Some(bytes) = view.get(META, META_KEY)? else { return Ok(None) };
            let checkpoint: Checkpoint = minicbor::decode(&bytes)?;
            Ok(Some((State::load(&view, checkpoint.reached)?, checkpoint.head)))
        })
    }

    /// Closes the database. Views that are in use keep it open, but it no longer writes to the
    /// file.
    fn close(&mut self) {
        if let Some((database, backend)) = self.database.take() {
            let _ = backend.let_go(&"it was closed");
            // Dropping it reads the file, which may be what is damaged.
            let _ = catch_unwind(AssertUnwindSafe(|| drop(database)));
        }
    }

    fn database(&mut self) -> Result<(Arc<Database>, Backend), Failure> {
        let open = match self.database.take() {
            Some(open) => open,
            None if self.is_blank => {
                // A first write that found the disk full leaves a file that redb will not open. It is
                // removed and not emptied, because views may still read it.
                if self.disk.open(FILE).and_then(|file| file.size()).is_ok_and(|size| size > 0) {
                    self.disk.remove(FILE)?;
                }
                self.disk.create(FILE)?;
                let (database, backend) = self.connect(false)?;
                self.is_blank = backend.failure().is_some();
                (database, backend)
            }
            None => self.connect(false)?,
        };
        Ok(self.database.insert(open).clone())
    }

    /// Returns a view of the rows as they are now. Later writes do not change it.
    pub fn view(&mut self) -> Result<Arc<dyn StoredRows>, Error> {
        guarded(|| {
            let (database, _) = self.database()?;
            let transaction = database.begin_read()?;
            let mut tables = Vec::new();
            for name in State::default().tables().iter().map(|table| table.name()).chain([META]) {
                match transaction.open_table(definition(name)) {
                    Ok(table) => tables.push((name, table)),
                    Err(redb::TableError::TableDoesNotExist(_)) => {}
                    Err(error) => return Err(error.into()),
                }
            }
            let view = View { tables, disk: self.disk.clone(), _database: database };
            Ok(Arc::new(view) as Arc<dyn StoredRows>)
        })
    }

    /// Durably stores the frozen rows of a state that has reached `head`. After a failure, the same
    /// write can be tried again.
    pub fn write(&mut self, state: &State, head: Head) -> Result<(), Error> {
        if self.database.as_ref().is_some_and(|(_, backend)| backend.failure().is_some()) {
            self.close();
        }
        let written = guarded(|| {
            let (database, backend) = self.database()?;
            write(&database, state, head)?;
            let Some(failure) = backend.failure() else { return Ok(()) };
            Err(failure.into())
        });
        note_high_water(&*self.disk, head.sequence);
        if written.is_err() {
            self.close();
        }
        written
    }
}

fn write(database: &Database, state: &State, head: Head) -> Result<(), Failure> {
    let mut transaction = database.begin_write()?;
    // Without this, a start after a crash walks the whole file.
    transaction.set_quick_repair(true);
    let (requests, forgotten) = state.requests.forgotten(state.reached.uptime);
    for source in state.tables() {
        let mut table = transaction.open_table(definition(source.name()))?;
        let rows = store(&mut table, source.frozen())?;
        if source.name() == requests {
            // The sweep takes twice as many rows as came in, so that it gains on any load.
            let swept = table.extract_if(forgotten.bounds(), |_, _| true)?;
            swept.take(2 * rows + SWEEP_ROWS).try_for_each(|row| row.map(drop))?;
        }
    }
    let checkpoint = Checkpoint { head, reached: state.reached };
    let mut buffer = Vec::new();
    let row = with_checksum(META_KEY, &|out| encode(&checkpoint, out), &mut buffer);
    transaction.open_table(definition(META))?.insert(META_KEY, row)?;
    Ok(transaction.commit()?)
}

/// Writes the rows to a table, and returns how many there were.
fn store(table: &mut redb::Table<'_, Bytes, Bytes>, rows: Frozen<'_>) -> Result<usize, Failure> {
    let mut count = 0_usize;
    let mut buffer = Vec::new();
    let counted = rows.inspect(|_| {
        count += 1;
        if count.is_multiple_of(ROWS_TOGETHER) {
            give_way();
        }
    });
    let mut rows = counted.peekable();
    while let Some((key, row)) = rows.next() {
        let Some(row) = row else {
            table.remove(&*key)?;
            continue;
        };
        if table.insert(&*key, with_checksum(&key, &row, &mut buffer))?.is_some() {
            continue;
        }
        // New keys come in runs, which a cursor takes without a search for each.
        let mut cursor = table.lower_bound_mut(Bound::Excluded(&*key))?;
        let next = cursor.peek_next()?.map(|(next, _)| next.value().to_vec());
        let fits = |(key, row): &(KeyBytes, Option<_>)| {
            row.is_some() && next.as_ref().is_none_or(|next| key[..] < next[..])
        };
        while let Some((key, Some(row))) = rows.next_if(fits) {
            cursor.insert_before(&*key, with_checksum(&key, &row, &mut buffer))?;
        }
        cursor.close()?;
    }
    drop(rows);
    Ok(count)
}

/// redb verifies no checksum on an ordinary read, so each row carries its own.
fn checksum(key: &[u8], row: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key);
    hasher.update(row);
    hasher.finalize().to_le_bytes()
}

fn with_checksum<'a>(key: &[u8], row: &dyn Fn(&mut Vec<u8>), buffer: &'a mut Vec<u8>) -> &'a [u8] {
    buffer.clear();
    row(buffer);
    buffer.extend(checksum(key, buffer));
    buffer
}

fn checked(key: &[u8], stored: &[u8]) -> Result<Vec<u8>, Failure> {
    match stored.split_last_chunk() {
        Some((row, sum)) if checksum(key, row) == *sum => Ok(row.to_vec()),
        _ => Err("a row fails its checksum".into()),
    }
}

struct View {
    tables: Vec<(&'static str, ReadOnlyTable<Bytes, Bytes>)>,
    disk: Arc<dyn Disk>,
    _database: Arc<Database>,
}

impl View {
    fn read<T>(&self, read: impl FnOnce() -> Result<T, Failure>) -> Result<T, Refusal> {
        guarded(read).map_err(|error| {
            doubt(&*self.disk);
            Refusal::from(error)
                .with_hint("restart the daemon, which rebuilds its tables from the log")
        })
    }

    fn table(&self, name: &str) -> Option<&ReadOnlyTable<Bytes, Bytes>> {
        self.tables.iter().find(|(each, _)| *each == name).map(|(_, table)| table)
    }
}

impl StoredRows for View {
    fn get(&self, table: &'static str, key: &[u8]) -> Result<Option<Vec<u8>>, Refusal> {
        let Some(table) = self.table(table) else { return Ok(None) };
        self.read(|| table.get(key)?.map(|row| checked(key, row.value())).transpose())
    }

    fn scan(&self, table: &'static str, bounds: Bounds<'_>, order: Order) -> Rows<'_, Vec<u8>> {
        let Some(table) = self.table(table) else { return Box::new(std::iter::empty()) };
        let mut rows = match self.read(|| Ok(table.range(bounds)?)) {
            Ok(rows) => order.arrange(rows),
            Err(error) => return Box::new(std::iter::once(Err(error))),
        };
        Box::new(std::iter::from_fn(move || {
            let row = self.read(|| {
                let Some((key, row)) = rows.next().transpose()? else { return Ok(None) };
                Ok(Some((key.value().into(), checked(key.value(), row.value())?)))
            });
            row.transpose()
        }))
    }
}

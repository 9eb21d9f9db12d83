//! The core's tables in redb. They hold no text, and nothing that the log cannot give again.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::{fmt, io};

use memhold_core::table::{Order, Rows, Span, encode};
use memhold_core::{Cold, Reached, State};
use memhold_model::Refusal;
use minicbor::{Decode, Encode};
use redb::{
    BackendError, Database, ReadOnlyTable, ReadableDatabase, ReadableTable, StorageBackend,
    TableDefinition,
};

use crate::{Disk, DiskFile, Error, Head};

const FILE: &str = "state.redb";
const CACHE_BYTES: usize = 64 << 20;
/// Holds the checkpoint, under the schema's number.
const META: &str = "meta";
const META_KEY: &[u8] = &State::SCHEMA.to_be_bytes();
/// The least number of forgotten request ids that one write clears away.
const SWEEP_ROWS: usize = 1024;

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
    /// Absent after a failure, which redb latches until it is opened again.
    database: Option<Database>,
}

/// redb can panic on a damaged file.
fn guarded<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Error> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => result.map_err(|error| Error::Tables(error.to_string())),
        Err(_) => {
            Err(Error::Tables("it is damaged; delete it, and the next start rebuilds it".into()))
        }
    }
}

impl Tables {
    /// Opens the tables and loads the state that they hold. Tables that are missing, unreadable or
    /// of another schema are begun again, and have no checkpoint.
    pub fn open(disk: Arc<dyn Disk>) -> Result<(Self, State, Option<Head>), Error> {
        let mut tables = Self { disk, database: None };
        if !tables.disk.open(FILE).is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
            match tables.load() {
                Ok(Some((state, head))) => return Ok((tables, state, Some(head))),
                Ok(None) => {}
                Err(error) => tracing::warn!("rebuilding from the log, because {error}"),
            }
        }
        tables.close();
        tables.disk.create(FILE).map_err(Error::io("create", FILE))?;
        Ok((tables, State::default(), None))
    }

    fn load(&mut self) -> Result<Option<(State, Head)>, Error> {
        let view = self.view()?;
        guarded(|| {
            let Some(bytes) = view.get(META, META_KEY)? else { return Ok(None) };
            let checkpoint: Checkpoint = minicbor::decode(&bytes)?;
            Ok(Some((State::load(&view, checkpoint.reached)?, checkpoint.head)))
        })
    }

    fn close(&mut self) {
        let database = self.database.take();
        // Dropping it writes to the file, which may be what is damaged.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(database)));
    }

    fn database(&mut self) -> Result<&Database, Failure> {
        let database = match self.database.take() {
            Some(database) => database,
            None => {
                let backend = Backend(self.disk.open(FILE)?);
                Database::builder().set_cache_size(CACHE_BYTES).create_with_backend(backend)?
            }
        };
        Ok(self.database.insert(database))
    }

    /// The rows as they are now. Later writes do not change it.
    pub fn view(&mut self) -> Result<Arc<dyn Cold>, Error> {
        guarded(|| {
            let transaction = self.database()?.begin_read()?;
            let mut tables = Vec::new();
            for name in State::default().tables().iter().map(|table| table.name()).chain([META]) {
                match transaction.open_table(definition(name)) {
                    Ok(table) => tables.push((name, table)),
                    Err(redb::TableError::TableDoesNotExist(_)) => {}
                    Err(error) => return Err(error.into()),
                }
            }
            Ok(Arc::new(View(tables)) as Arc<dyn Cold>)
        })
    }

    /// Durably stores the frozen rows of a state that has reached `head`. After a failure, earlier
    /// views no longer work, and the same write can be tried again.
    pub fn write(&mut self, state: &State, head: Head) -> Result<(), Error> {
        let written = guarded(|| write(self.database()?, state, head));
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
    let (requests, forgotten) = state.forgotten_requests();
    for source in state.tables() {
        let mut table = transaction.open_table(definition(source.name()))?;
        let mut rows = 0;
        for (key, row) in source.frozen() {
            match row {
                Some(row) => table.insert(key, &*with_checksum(key, row))?,
                None => table.remove(key)?,
            };
            rows += 1;
        }
        if source.name() == requests {
            // Twice as many as came in, so that the sweep gains on any load.
            let swept = table.extract_if(forgotten.bounds(), |_, _| true)?;
            swept.take(2 * rows + SWEEP_ROWS).try_for_each(|row| row.map(drop))?;
        }
    }
    let mut checkpoint = Vec::new();
    encode(&Checkpoint { head, reached: state.reached }, &mut checkpoint);
    transaction
        .open_table(definition(META))?
        .insert(META_KEY, &*with_checksum(META_KEY, checkpoint))?;
    Ok(transaction.commit()?)
}

/// redb verifies no checksum on an ordinary read, so each row carries its own.
fn checksum(key: &[u8], row: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key);
    hasher.update(row);
    hasher.finalize().to_le_bytes()
}

fn with_checksum(key: &[u8], mut row: Vec<u8>) -> Vec<u8> {
    row.extend(checksum(key, &row));
    row
}

fn checked(key: &[u8], stored: &[u8]) -> Result<Vec<u8>, Failure> {
    match stored.split_last_chunk() {
        Some((row, sum)) if checksum(key, row) == *sum => Ok(row.to_vec()),
        _ => {
            Err("a row fails its checksum; delete the file, and the next start rebuilds it".into())
        }
    }
}

struct View(Vec<(&'static str, ReadOnlyTable<Bytes, Bytes>)>);

impl View {
    fn table(&self, name: &str) -> Option<&ReadOnlyTable<Bytes, Bytes>> {
        self.0.iter().find(|(each, _)| *each == name).map(|(_, table)| table)
    }
}

impl Cold for View {
    fn get(&self, table: &'static str, key: &[u8]) -> Result<Option<Vec<u8>>, Refusal> {
        let Some(table) = self.table(table) else { return Ok(None) };
        Ok(guarded(|| table.get(key)?.map(|row| checked(key, row.value())).transpose())?)
    }

    fn scan(&self, table: &'static str, span: &Span, order: Order) -> Rows<'_, Vec<u8>> {
        let Some(table) = self.table(table) else { return Box::new(std::iter::empty()) };
        let mut rows = match guarded(|| Ok(table.range(span.bounds())?)) {
            Ok(rows) => order.arrange(rows),
            Err(error) => return Box::new(std::iter::once(Err(error.into()))),
        };
        Box::new(std::iter::from_fn(move || {
            let row = guarded(|| {
                let Some((key, row)) = rows.next().transpose()? else { return Ok(None) };
                Ok(Some((key.value().into(), checked(key.value(), row.value())?)))
            });
            row.map_err(Refusal::from).transpose()
        }))
    }
}

/// It offers redb no locks: the data folder's own lock keeps other daemons out.
struct Backend(Arc<dyn DiskFile>);

impl fmt::Debug for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(FILE)
    }
}

impl StorageBackend for Backend {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.0.size()?)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        Ok(self.0.read_at(offset, out)?)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        Ok(self.0.set_size(len)?)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(self.0.sync()?)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        Ok(self.0.write_at(offset, data)?)
    }
}

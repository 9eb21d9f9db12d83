//! A disk that keeps only what was synced, and can fail at any operation.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex, MutexGuard};

use fastrand::Rng;
use memhold_store::{Disk, DiskFile};

/// The unit in which an unsynced write survives or is lost. Real ones are larger, and so kinder.
const SECTOR: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// This one operation fails.
    Fail,
    /// This and the next few writes find no room.
    Full,
    /// The process dies in this operation.
    Crash,
}

enum Change {
    Write(usize, Vec<u8>),
    Resize(usize),
}

impl Change {
    fn apply(&self, bytes: &mut Vec<u8>) {
        match self {
            Self::Write(at, data) => {
                bytes.resize(bytes.len().max(at + data.len()), 0);
                bytes[*at..][..data.len()].copy_from_slice(data);
            }
            Self::Resize(size) => bytes.resize(*size, 0),
        }
    }
}

#[derive(Default)]
struct File {
    /// What a read sees.
    cached: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Change>,
}

impl File {
    fn change(&mut self, change: Change) {
        change.apply(&mut self.cached);
        self.unsynced.push(change);
    }

    /// Some of what was unsynced reaches the disk, in any order. The rest never will.
    fn scramble(&mut self, random: &mut Rng) {
        let survival = random.choice([0.0, 0.5, 0.9, 1.0]).unwrap();
        random.shuffle(&mut self.unsynced);
        for change in std::mem::take(&mut self.unsynced) {
            let pieces = match change {
                Change::Write(at, data) => (at..)
                    .step_by(SECTOR)
                    .zip(data.chunks(SECTOR))
                    .map(|(at, piece)| Change::Write(at, piece.to_vec()))
                    .collect(),
                resize => vec![resize],
            };
            pieces
                .iter()
                .filter(|_| random.f64() < survival)
                .for_each(|piece| piece.apply(&mut self.durable));
        }
    }
}

#[derive(Default)]
struct Machine {
    files: Vec<File>,
    names: BTreeMap<String, usize>,
    durable_names: BTreeMap<String, usize>,
    operations: u64,
    fault: Option<(u64, Fault)>,
    full_writes: u32,
    is_full: bool,
    /// A dead process's handles no longer work.
    process: u64,
    is_dead: bool,
    random: Option<Rng>,
}

impl Machine {
    /// Counts an operation that changes something, and says whether it goes wrong.
    fn operate(&mut self, is_write: bool) -> io::Result<()> {
        self.operations += 1;
        match self.fault.take_if(|(at, _)| *at < self.operations) {
            Some((_, Fault::Full)) => self.full_writes = 3,
            Some((_, fault)) => {
                self.is_dead = fault == Fault::Crash;
                return Err(io::Error::other("the disk failed"));
            }
            None => {}
        }
        if is_write && (self.is_full || self.full_writes > 0) {
            self.full_writes = self.full_writes.saturating_sub(1);
            return Err(ErrorKind::StorageFull.into());
        }
        Ok(())
    }
}

/// One process's way to the disk.
#[derive(Clone)]
pub struct FakeDisk {
    machine: Arc<Mutex<Machine>>,
    process: u64,
}

/// One of these `<words>` that the bytes hold.
pub fn word_in(bytes: &[u8], words: &BTreeSet<String>) -> Option<String> {
    memchr::memchr_iter(b'<', bytes).find_map(|start| {
        let end = bytes[start..].iter().take(32).position(|byte| *byte == b'>')?;
        words.get(str::from_utf8(&bytes[start..=start + end]).ok()?).cloned()
    })
}

fn folder(name: &str) -> &str {
    name.rsplit_once('/').map_or(".", |(folder, _)| folder)
}

impl FakeDisk {
    pub fn new(seed: u64) -> Self {
        let machine = Machine { random: Some(Rng::with_seed(seed)), ..Machine::default() };
        Self { machine: Arc::new(Mutex::new(machine)), process: 0 }
    }

    fn machine(&self) -> MutexGuard<'_, Machine> {
        self.machine.lock().unwrap()
    }

    fn live(&self) -> io::Result<MutexGuard<'_, Machine>> {
        Some(self.machine())
            .filter(|machine| !machine.is_dead && machine.process == self.process)
            .ok_or(io::Error::other("dead"))
    }

    pub fn operations(&self) -> u64 {
        self.machine().operations
    }

    pub fn segments(&self) -> usize {
        self.machine().names.keys().filter(|name| name.ends_with(".seg")).count()
    }

    /// A file that holds one of these `<words>`, or would after a power cut.
    pub fn find(&self, words: &BTreeSet<String>) -> Option<(String, String)> {
        let machine = self.machine();
        let files: BTreeSet<_> = machine.names.iter().chain(&machine.durable_names).collect();
        files.into_iter().find_map(|(name, file)| {
            let File { cached, durable, .. } = &machine.files[*file];
            Some((name.clone(), word_in(cached, words).or_else(|| word_in(durable, words))?))
        })
    }

    pub fn is_dead(&self) -> bool {
        self.machine().is_dead
    }

    /// Has every write find no room, until that is taken back.
    pub fn fill(&self, is_full: bool) {
        let machine = &mut *self.machine();
        (machine.is_full, machine.full_writes) = (is_full, 0);
    }

    /// Sets a fault for the operation of this number, counted from 0.
    pub fn arm(&self, fault: Option<(u64, Fault)>) {
        self.machine().fault = fault;
    }

    /// Kills the process, and returns the next one's disk. Without power, the cache goes too.
    pub fn restart(&self, loses_power: bool) -> Self {
        let machine = &mut *self.machine();
        (machine.process, machine.is_dead) = (machine.process + 1, false);
        let random = machine.random.as_mut().unwrap();
        if loses_power {
            for file in &mut machine.files {
                file.scramble(random);
                file.cached.clone_from(&file.durable);
            }
            let kept = [random.bool(), random.bool()];
            let is_kept = |name: &str| kept[usize::from(folder(name) == ".")];
            machine.names.retain(|name, _| is_kept(name));
            machine.names.extend(
                machine.durable_names.clone().into_iter().filter(|(name, _)| !is_kept(name)),
            );
            machine.durable_names.clone_from(&machine.names);
        }
        Self { machine: self.machine.clone(), process: machine.process }
    }
}

impl Disk for FakeDisk {
    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        Ok(Arc::new(Handle(
            self.clone(),
            *self.live()?.names.get(name).ok_or(ErrorKind::NotFound)?,
        )))
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        let machine = &mut *self.live()?;
        machine.operate(false)?;
        let file = *machine.names.entry(name.into()).or_insert_with(|| {
            machine.files.push(File::default());
            machine.files.len() - 1
        });
        machine.files[file].change(Change::Resize(0));
        Ok(Arc::new(Handle(self.clone(), file)))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut machine = self.live()?;
        machine.operate(false)?;
        let file = machine.names.remove(from).ok_or(ErrorKind::NotFound)?;
        machine.names.insert(to.into(), file);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut machine = self.live()?;
        machine.operate(false)?;
        machine.names.remove(name).map(drop).ok_or(ErrorKind::NotFound.into())
    }

    fn create_dir(&self, _: &str) -> io::Result<()> {
        self.live()?.operate(false)
    }

    fn list(&self, dir: &str) -> io::Result<Vec<String>> {
        Ok(self
            .live()?
            .names
            .keys()
            .filter_map(|name| Some(name.strip_prefix(dir)?.strip_prefix('/')?.to_owned()))
            .collect())
    }

    fn sync_dir(&self, dir: &str) -> io::Result<()> {
        let machine = &mut *self.live()?;
        machine.operate(false)?;
        machine.durable_names.retain(|name, _| folder(name) != dir);
        machine
            .durable_names
            .extend(machine.names.clone().into_iter().filter(|(name, _)| folder(name) == dir));
        Ok(())
    }
}

struct Handle(FakeDisk, usize);

impl DiskFile for Handle {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.live()?.files[self.1].cached.len() as u64)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let machine = self.0.live()?;
        let bytes =
            machine.files[self.1].cached.get(offset as usize..offset as usize + buffer.len());
        buffer.copy_from_slice(bytes.ok_or(ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    /// A write that fails has got part of the way.
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut machine = self.0.live()?;
        let outcome = machine.operate(true);
        let written = if outcome.is_ok() {
            bytes.len()
        } else {
            machine.random.as_mut().unwrap().usize(..=bytes.len())
        };
        machine.files[self.1].change(Change::Write(offset as usize, bytes[..written].to_vec()));
        outcome
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        let mut machine = self.0.live()?;
        machine.operate(false)?;
        machine.files[self.1].change(Change::Resize(size as usize));
        Ok(())
    }

    /// As on Linux, what a failed sync did not store can still be read, and no later sync stores it.
    fn sync(&self) -> io::Result<()> {
        let machine = &mut *self.0.live()?;
        let (outcome, file) = (machine.operate(false), &mut machine.files[self.1]);
        match outcome {
            Ok(()) => file.unsynced.drain(..).for_each(|change| change.apply(&mut file.durable)),
            Err(_) if machine.is_dead => {}
            Err(_) => file.scramble(machine.random.as_mut().unwrap()),
        }
        outcome
    }
}

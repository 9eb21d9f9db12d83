//! The real daemon in this process, with a clock that stands still and a disk that can fail.

use std::io;
use std::ops::Deref;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use memhold_core::events::Timestamp;
use memhold_engine::Clock;
use memhold_server::{ClusterOptions, Daemon, Error, Options};
use memhold_store::{Disk, DiskFile, OsDisk};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::{Home, in_time, suite_database, until};

/// What the log's files do, or with the last, the tables'.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Fault {
    #[default]
    None,
    StallSyncs,
    FailSyncs,
    /// A write stores half of its bytes, and fails.
    Full,
    /// The only room is what the daemon's reserve takes, and that cannot be made again.
    FullButForTheReserve,
    /// A write of nothing but zeros stores half of them, and fails.
    FailErasures,
    NoRoomForTables,
}

/// The time and the disk's behaviour, which the test sets and the daemon meets.
#[derive(Default)]
struct Controls {
    elapsed: Mutex<Duration>,
    /// The fault, and whether a sync is stalled.
    disk: Mutex<(Fault, bool)>,
    changed: Condvar,
    has_reserve: AtomicBool,
}

impl Clock for Controls {
    fn wall(&self) -> Timestamp {
        Timestamp(1_800_000_000_000_000).after(self.monotonic())
    }

    fn monotonic(&self) -> Duration {
        *self.elapsed.lock().unwrap()
    }
}

type Serving = JoinHandle<Result<(), Error>>;

pub struct InProcess {
    controls: Arc<Controls>,
    cluster: Option<ClusterOptions>,
    /// For the next start.
    pub retention: Option<Duration>,
    serving: Option<(oneshot::Sender<()>, Serving)>,
    home: Home,
}

impl Deref for InProcess {
    type Target = Home;

    fn deref(&self) -> &Home {
        &self.home
    }
}

impl InProcess {
    pub async fn start() -> Self {
        Self::start_on(suite_database()).await
    }

    /// For a test of a disk that fails.
    pub async fn on_files() -> Self {
        Self::start_on(None).await
    }

    pub async fn start_on(url: Option<String>) -> Self {
        let home = Home::new();
        let cluster = url.map(|url| ClusterOptions {
            database: memhold_server::database(&url, Some(&home.log_name())).unwrap(),
            failover_after: Duration::from_secs(60),
            peer_ca_file: None,
        });
        let mut daemon =
            Self { controls: Arc::default(), cluster, retention: None, serving: None, home };
        daemon.start_again().await;
        daemon
    }

    pub async fn start_again(&mut self) {
        let disk = Arc::new(Faulty(OsDisk(self.data()), self.controls.clone(), false));
        let options = Options {
            disk,
            clock: self.controls.clone(),
            retention: self.retention,
            cluster: self.cluster.clone(),
            ..Options::new(self.data(), "127.0.0.1:0".into())
        };
        let (daemon, (stop, stopped)) = (Daemon::start(options).await.unwrap(), oneshot::channel());
        self.serving = Some((stop, tokio::spawn(daemon.serve(async { drop(stopped.await) }))));
    }

    pub async fn stop(&mut self) -> Result<(), Error> {
        let (stop, serving) = self.serving.take().unwrap();
        drop(stop);
        in_time(serving).await.unwrap()
    }

    pub async fn restart(&mut self) {
        self.stop().await.unwrap();
        self.start_again().await;
    }

    /// Moves the clock. The daemon notices at its next request.
    pub fn advance(&self, span: Duration) {
        *self.controls.elapsed.lock().unwrap() += span;
    }

    /// Moves the clock, and returns once the daemon has done what was due.
    pub async fn pass(&self, span: Duration) {
        self.advance(span);
        self.admin().append("clock.md", "tick").await.unwrap();
    }

    pub fn set(&self, fault: Fault) {
        let is_in_log = !matches!(fault, Fault::None | Fault::NoRoomForTables);
        assert!(!is_in_log || self.cluster.is_none(), "start it with `on_files`");
        self.controls.disk.lock().unwrap().0 = fault;
        self.controls.changed.notify_all();
    }

    pub async fn stalled(&self) {
        until(async || self.controls.disk.lock().unwrap().1).await;
    }
}

/// A failed test must not leave the daemon stalled, or its runtime would never shut down.
impl Drop for InProcess {
    fn drop(&mut self) {
        self.set(Fault::None);
    }
}

/// The flag says that it is the file of the tables.
struct Faulty<T>(T, Arc<Controls>, bool);

impl Faulty<OsDisk> {
    fn wrap(&self, name: &str, file: Arc<dyn DiskFile>) -> Arc<dyn DiskFile> {
        let is_tables = name == "state.redb";
        if is_tables || name.starts_with("log/") {
            Arc::new(Faulty(file, self.1.clone(), is_tables))
        } else {
            file
        }
    }
}

impl Disk for Faulty<OsDisk> {
    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        Ok(self.wrap(name, self.0.open(name)?))
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        if name == "reserve" {
            if self.1.disk.lock().unwrap().0 == Fault::FullButForTheReserve {
                return Err(io::ErrorKind::StorageFull.into());
            }
            self.1.has_reserve.store(true, SeqCst);
        }
        Ok(self.wrap(name, self.0.create(name)?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.0.rename(from, to)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.1.has_reserve.fetch_and(name != "reserve", SeqCst);
        self.0.remove(name)
    }

    fn create_dir(&self, dir: &str) -> io::Result<()> {
        self.0.create_dir(dir)
    }

    fn list(&self, dir: &str) -> io::Result<Vec<String>> {
        self.0.list(dir)
    }

    fn sync_dir(&self, dir: &str) -> io::Result<()> {
        self.0.sync_dir(dir)
    }
}

impl DiskFile for Faulty<Arc<dyn DiskFile>> {
    fn size(&self) -> io::Result<u64> {
        self.0.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.0.read_at(offset, buffer)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let fault = Some(self.1.disk.lock().unwrap().0);
        let fault =
            fault.filter(|it| (*it == Fault::NoRoomForTables) == self.2).unwrap_or_default();
        if matches!(fault, Fault::Full | Fault::NoRoomForTables)
            || (fault == Fault::FailErasures && bytes.iter().all(|byte| *byte == 0))
            || (fault == Fault::FullButForTheReserve && self.1.has_reserve.load(SeqCst))
        {
            self.0.write_at(offset, &bytes[..bytes.len() / 2])?;
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.0.write_at(offset, bytes)
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        self.0.set_size(size)
    }

    fn sync(&self) -> io::Result<()> {
        if self.2 {
            return self.0.sync();
        }
        let disk = self.1.changed.wait_while(self.1.disk.lock().unwrap(), |(fault, is_stalled)| {
            *is_stalled = *fault == Fault::StallSyncs;
            *is_stalled
        });
        if disk.unwrap().0 == Fault::FailSyncs {
            Err(io::Error::other("the disk failed"))
        } else {
            self.0.sync()
        }
    }
}

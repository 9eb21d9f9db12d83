//! One daemon's life: start, serve, stop.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use memhold_engine::{AdminToken, Clock, Config, Running, SystemClock};
use memhold_store::{Disk, OsDisk, SegmentLog};
use tokio::net::TcpListener;

use crate::console::Console;
use crate::data_folder::DataFolder;
use crate::port::{self, Listeners};
use crate::tls::{Tls, TlsFiles};
use crate::{Error, probes};

pub struct Options {
    pub data: PathBuf,
    /// `HOST:PORT`. Port 0 picks a free one.
    pub listen: String,
    /// With TLS, clients on this machine get a plain port of their own, on loopback. The certificate
    /// is rarely for that address, and they then need no setting.
    pub tls: Option<TlsFiles>,
    /// Further names by which the console may be reached.
    pub hosts: Vec<String>,
    pub quota_bytes: Option<u64>,
    pub retention: Option<Duration>,
    pub disk: Arc<dyn Disk>,
    pub clock: Arc<dyn Clock>,
}

impl Options {
    /// With the machine's own disk and clock.
    pub fn new(data: PathBuf, listen: String) -> Self {
        Self {
            disk: Arc::new(OsDisk(data.clone())),
            clock: Arc::new(SystemClock::default()),
            data,
            listen,
            tls: None,
            hosts: Vec::new(),
            quota_bytes: None,
            retention: None,
        }
    }

    pub(crate) fn config(self, admin_token: AdminToken) -> Config {
        Config {
            disk: self.disk,
            clock: self.clock,
            search_folder: self.data.join("search"),
            new_log_id: uuid::Uuid::new_v4().into_bytes(),
            segment_bytes: SegmentLog::SEGMENT_BYTES,
            reserve_bytes: memhold_model::limits::RESERVE_BYTES,
            quota_bytes: self.quota_bytes,
            retention: self.retention,
            admin_token,
            jump: None,
        }
    }
}

pub struct Daemon {
    folder: DataFolder,
    listeners: Listeners,
    console: Arc<Console>,
    probes: axum::Router,
    running: Running,
    url: String,
    has_new_token: bool,
}

impl Daemon {
    /// Recovers the store and takes the port. Calls wait until [`Self::serve`].
    pub async fn start(options: Options) -> Result<Self, Error> {
        let tls = options.tls.clone().map(Tls::open).transpose()?.map(Arc::new);
        let (data, hosts) = (options.data.clone(), options.hosts.clone());
        let mut folder = DataFolder::lock(&data)?;
        let (address, listener) = listen(&options.listen).await?;
        let url =
            format!("{}://{}", if tls.is_some() { "https" } else { "http" }, reachable(address));
        let (local, listeners) = match tls.clone() {
            Some(tls) => {
                let (local, plain) = listen("127.0.0.1:0").await?;
                (local, Listeners { plain, secure: Some((listener, tls)) })
            }
            None => (address, Listeners { plain: listener, secure: None }),
        };
        if !local.ip().is_loopback() {
            tracing::warn!(%address, "listening beyond loopback, where tokens and pages travel unencrypted");
        }

        let admin_token = folder.admin_token()?;
        let config = options.config(admin_token);
        let parts = blocking(|| memhold_engine::open(config)).await?;
        let has_new_token = matches!(admin_token, AdminToken::New(_));
        if has_new_token {
            folder.keep_token()?;
        }
        folder.announce(&format!("http://{}", reachable(local)))?;
        let running = parts.start()?;
        let console = Console::new(running.engine.clone(), hosts, tls);
        let probes = probes::routes(running.engine.clone(), data);
        Ok(Self { folder, listeners, console, probes, running, url, has_new_token })
    }

    /// The address that it was told to listen on, as this machine reaches it.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Whether this start made the admin token.
    pub fn has_new_token(&self) -> bool {
        self.has_new_token
    }

    /// Serves until `stop` comes or the log fails. Queued requests are finished first.
    pub async fn serve(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let Self { mut folder, listeners, console, probes, running, url, .. } = self;
        let engine = running.engine.clone();
        tracing::info!(url, version = env!("CARGO_PKG_VERSION"), "serving");
        let mut serving = tokio::spawn(port::serve(engine.clone(), listeners, console, probes));
        let failed = tokio::select! {
            () = stop => None,
            () = engine.stopped() => None,
            served = &mut serving => Some(served),
        };
        folder.withdraw();
        let stopped = blocking(|| running.stop()).await;
        let served = match failed {
            Some(served) => served,
            None => serving.await,
        };
        stopped?;
        served.map_err(|error| Error::Serve(error.to_string()))??;
        tracing::info!("stopped");
        Ok(())
    }
}

async fn listen(address: &str) -> Result<(SocketAddr, TcpListener), Error> {
    let bound = TcpListener::bind(address).await.and_then(|bound| Ok((bound.local_addr()?, bound)));
    bound.map_err(|source| Error::Listen { address: address.to_owned(), source })
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, memhold_engine::Error> + Send + 'static,
) -> Result<T, memhold_engine::Error> {
    tokio::task::spawn_blocking(work).await.unwrap_or(Err(memhold_engine::Error::Panicked))
}

fn reachable(address: SocketAddr) -> SocketAddr {
    match address {
        SocketAddr::V4(any) if any.ip().is_unspecified() => {
            (Ipv4Addr::LOCALHOST, any.port()).into()
        }
        SocketAddr::V6(any) if any.ip().is_unspecified() => {
            (Ipv6Addr::LOCALHOST, any.port()).into()
        }
        address => address,
    }
}

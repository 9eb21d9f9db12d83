//! One daemon's life: start, serve, stop.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use memhold_engine::{AdminToken, Clock, Config, Running, SystemClock};
use memhold_store::{Disk, OsDisk, SegmentLog};
use tokio::net::TcpListener;

use crate::data_folder::DataFolder;
use crate::{Error, grpc};

pub struct Options {
    pub data: PathBuf,
    /// `HOST:PORT`. Port 0 picks a free one.
    pub listen: String,
    pub quota_bytes: Option<u64>,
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
            quota_bytes: None,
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
            admin_token,
            jump: None,
        }
    }
}

pub struct Daemon {
    folder: DataFolder,
    listener: TcpListener,
    running: Running,
    url: String,
    has_new_token: bool,
}

impl Daemon {
    /// Recovers the store and takes the port. Calls wait until [`Self::serve`].
    pub async fn start(options: Options) -> Result<Self, Error> {
        let (mut folder, listen) = (DataFolder::lock(&options.data)?, options.listen.clone());
        let bound =
            TcpListener::bind(&listen).await.and_then(|bound| Ok((bound.local_addr()?, bound)));
        let (address, listener) =
            bound.map_err(|source| Error::Listen { address: listen, source })?;
        if !address.ip().is_loopback() {
            tracing::warn!(%address, "listening beyond loopback, where tokens and pages travel unencrypted");
        }

        let admin_token = folder.admin_token()?;
        let config = options.config(admin_token);
        let parts = blocking(|| memhold_engine::open(config)).await?;
        let has_new_token = matches!(admin_token, AdminToken::New(_));
        if has_new_token {
            folder.keep_token()?;
        }
        let url = format!("http://{}", reachable(address));
        folder.announce(&url)?;
        Ok(Self { folder, listener, running: parts.start()?, url, has_new_token })
    }

    /// Where a client on this machine reaches the daemon.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Whether this start made the admin token.
    pub fn has_new_token(&self) -> bool {
        self.has_new_token
    }

    /// Serves until `stop` comes or the log fails. Queued requests are finished first.
    pub async fn serve(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let Self { mut folder, listener, running, url, .. } = self;
        let engine = running.engine.clone();
        tracing::info!(url, version = env!("CARGO_PKG_VERSION"), "serving");
        let mut serving = tokio::spawn(grpc::serve(engine.clone(), listener));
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

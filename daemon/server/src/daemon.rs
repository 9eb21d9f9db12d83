//! Starts a daemon, serves with it, and stops it. The command line and the tests call this.
//!
//! The data folder is locked before anything in it is read, and the daemon's address is published
//! there only while the daemon holds the port.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::http::Uri;
use bytesize::ByteSize;
use memhold_engine::{AdminToken, Clock, Config, Embedder, LogPlace, Running, SystemClock};
use memhold_model::limits::{MEMORY_BYTES_DEFAULT, RESERVE_BYTES};
use memhold_store::{Database, Disk, Joining, OsDisk, SegmentLog, follows_postgres, has_segments};
use tokio::net::TcpListener;

use crate::authority::certify;
use crate::connect::Origins;
use crate::connection::{Contact, Listeners, Tls, TlsError, TlsFiles};
use crate::console::Console;
use crate::data_folder::DataFolder;
use crate::error::Error;
use crate::grpc::Tools;
use crate::port::{self, Port};
use crate::relay::Relay;
use crate::{probes, starting};

/// The settings of a daemon that shares a log in PostgreSQL with others.
#[derive(Clone)]
pub struct ClusterOptions {
    pub database: Database,
    pub failover_after: Duration,
    /// The authorities that sign the other daemons' certificates, if they are not the system's.
    pub peer_ca_file: Option<PathBuf>,
}

/// Parses a PostgreSQL URL and a log's name.
pub fn database(url: &str, log: Option<&str>) -> Result<Database, String> {
    Database::parse(url, log.unwrap_or(Database::DEFAULT_LOG))
}

pub struct Options {
    pub data: PathBuf,
    /// The address to listen on, as `HOST:PORT`. Port 0 picks a free one.
    pub listen: String,
    /// The certificate and its key. With TLS, clients on this machine get a plain port of their own
    /// on loopback, because the certificate is rarely for that address. They then need no setting.
    pub tls: Option<TlsFiles>,
    /// Whether to serve TLS with a certificate of the daemon's own making, if `tls` names none.
    pub makes_certificate: bool,
    /// The URL at which other machines reach the daemon, if that is not the one that it listens on.
    pub advertise: Option<String>,
    /// This machine's name, which stands in for an address that means "every interface".
    pub host_name: Option<String>,
    /// Further names by which the console may be reached.
    pub hosts: Vec<String>,
    /// The origins whose web pages may make calls, each as a browser sends it.
    pub origins: Vec<String>,
    pub quota_bytes: Option<u64>,
    /// The memory budget.
    pub memory_bytes: u64,
    pub retention: Option<Duration>,
    /// The model for search by meaning.
    pub embedder: Option<Arc<dyn Embedder>>,
    pub cluster: Option<ClusterOptions>,
    /// Whether the start ends admin's tokens, and puts a new one into the data folder.
    pub renews_admin_token: bool,
    pub disk: Arc<dyn Disk>,
    pub clock: Arc<dyn Clock>,
}

impl Options {
    /// Makes options that use the machine's own disk and clock.
    pub fn new(data: PathBuf, listen: String) -> Self {
        Self {
            disk: Arc::new(OsDisk(data.clone())),
            clock: Arc::new(SystemClock::default()),
            data,
            listen,
            tls: None,
            makes_certificate: false,
            advertise: None,
            host_name: None,
            hosts: Vec::new(),
            origins: Vec::new(),
            quota_bytes: None,
            memory_bytes: MEMORY_BYTES_DEFAULT,
            retention: None,
            embedder: None,
            cluster: None,
            renews_admin_token: false,
        }
    }

    /// Returns the host by which other machines reach a daemon that is bound to `address`.
    fn public_host(&self, address: SocketAddr) -> &str {
        let given = self.listen.rsplit_once(':').map_or("", |(host, _)| host);
        if address.ip().is_unspecified() {
            self.host_name.as_deref().unwrap_or("localhost")
        } else {
            given
        }
    }

    /// Returns every name and address that a client may know the daemon by.
    fn names(&self, address: SocketAddr) -> Vec<String> {
        let advertised = self.advertise.as_ref().and_then(|url| url.parse::<Uri>().ok());
        let bound = reachable(address).ip().to_string();
        let own = ["localhost", "127.0.0.1", "::1", &bound, self.public_host(address)];
        let given = self.hosts.iter().chain(&self.host_name).map(String::as_str);
        let all = own.into_iter().chain(given).chain(advertised.as_ref().and_then(Uri::host));
        let names = all.map(|name| name.trim_matches(['[', ']']).to_owned());
        BTreeSet::from_iter(names).into_iter().collect()
    }

    /// Returns the settings that change what the log's clients meet when this daemon comes to lead.
    fn shared_settings(&self, failover_after: Duration) -> BTreeMap<String, String> {
        let span = |span| humantime::format_duration(span).to_string();
        let size = |bytes| format!("{} ({bytes} bytes)", ByteSize(bytes));
        let list = |all: &[String]| {
            let sorted = Vec::from_iter(BTreeSet::from_iter(all.iter().map(String::as_str)));
            (!sorted.is_empty()).then(|| sorted.join(","))
        };
        let settings = [
            ("failover_after", Some(span(failover_after))),
            ("quota", self.quota_bytes.map(size)),
            ("retention", self.retention.map(span)),
            ("allow_host", list(&self.hosts)),
            ("allow_origin", list(&self.origins)),
        ];
        settings.map(|(name, value)| (name.into(), value.unwrap_or("not set".into()))).into()
    }

    fn joining(&self, cluster: &ClusterOptions, url: &str) -> Result<Joining, Error> {
        Ok(Joining {
            database: cluster.database.statements(cluster.failover_after)?,
            log_name: cluster.database.log().to_owned(),
            address: self.advertise.clone().unwrap_or_else(|| url.to_owned()),
            timeout: cluster.failover_after,
            settings: self.shared_settings(cluster.failover_after),
            is_repairing: false,
        })
    }

    pub(crate) fn config(self, admin_token: AdminToken, postgres: Option<Joining>) -> Config {
        let (log, reserve_bytes) = match postgres {
            Some(joining) => (LogPlace::Shared(joining), 0),
            None => (LogPlace::Files { segment_bytes: SegmentLog::SEGMENT_BYTES }, RESERVE_BYTES),
        };
        Config {
            log,
            reserve_bytes,
            disk: self.disk,
            clock: self.clock,
            search_folder: self.data.join("search"),
            embedder: self.embedder,
            new_log_id: uuid::Uuid::new_v4().into_bytes(),
            quota_bytes: self.quota_bytes,
            memory_bytes: self.memory_bytes,
            retention: self.retention,
            admin_token,
            jump: None,
        }
    }
}

pub struct Daemon {
    folder: DataFolder,
    port: Port,
    running: Running,
    url: String,
    local_url: String,
    has_new_token: bool,
}

impl Daemon {
    /// Takes the port and recovers the store. No call is served before [`Self::serve`].
    pub async fn start(options: Options) -> Result<Self, Error> {
        let mut tls = options.tls.clone().map(Tls::open).transpose()?.map(Arc::new);
        let data = options.data.clone();
        let (hosts, origins) = (options.hosts.clone(), Origins(options.origins.clone().into()));
        let mut folder = DataFolder::lock(&data)?;
        let cluster = options.cluster.clone();
        match cluster {
            Some(_) if has_segments(&*options.disk) => return Err(Error::HasOwnLog(data)),
            None if follows_postgres(&*options.disk) => return Err(Error::FollowsPostgres(data)),
            _ => {}
        }
        let peer_ca_file = cluster.as_ref().and_then(|cluster| cluster.peer_ca_file.clone());
        let peer_tls = peer_ca_file.map(|path| {
            memhold_proto::tls::connector(Some(&path)).map_err(|why| TlsError { path, why })
        });
        let peer_tls = peer_tls.transpose()?;
        let (address, listener) = listen(&options.listen).await?;
        let mut authority = None;
        if options.makes_certificate && tls.is_none() {
            let (files, certificate) = certify(&data, options.names(address))?;
            (tls, authority) = (Some(Arc::new(Tls::open(files)?)), Some(certificate));
        }
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", reachable(address));
        let public = format!("{scheme}://{}:{}", options.public_host(address), address.port());
        let contact = Contact { url: options.advertise.clone().unwrap_or(public), authority };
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

        let own = if options.renews_admin_token { None } else { folder.admin_token()? };
        // On PostgreSQL most folders lack admin's token, and their daemons must not replace it.
        let only_offers = cluster.is_some() && !options.renews_admin_token;
        let token = match own {
            Some(token) => token,
            None => folder.stage_token(only_offers)?,
        };
        let admin_token = match own.is_some() || only_offers {
            true => AdminToken::Existing(token),
            false => AdminToken::New(token),
        };
        let joining = cluster.as_ref().map(|cluster| options.joining(cluster, &url)).transpose()?;
        let config = options.config(admin_token, joining);
        let opening = blocking(|| memhold_engine::open(config));
        let parts = starting::answer_during(&listeners, &origins, opening).await?;
        let has_new_token = own.is_none() && parts.engine.agent_of(token).is_some();
        if has_new_token {
            folder.keep_token()?
        } else {
            folder.unstage_token()
        }
        let local_url = format!("http://{}", reachable(local));
        folder.announce(&local_url)?;
        let running = parts.start()?;
        let contact = Arc::new(contact);
        let console = Console::new(running.engine.clone(), hosts, tls, contact.clone());
        let probes = probes::routes(running.engine.clone(), data);
        let relay = cluster.map(|_| Relay::new(running.engine.clone(), peer_tls));
        let port = Port { listeners, console, probes, relay, tools: None, contact, origins };
        Ok(Self { folder, port, running, url, local_url, has_new_token })
    }

    /// Returns the URL at which a client on this machine reaches the daemon without TLS.
    pub fn local_url(&self) -> &str {
        &self.local_url
    }

    /// Has the daemon serve a model's tools.
    pub fn with_tools(mut self, tools: Arc<dyn Tools>) -> Self {
        self.port.tools = Some(tools);
        self
    }

    /// Returns the URL of the address that the daemon listens on, as this machine reaches it.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Returns whether this start made the admin token.
    pub fn has_new_token(&self) -> bool {
        self.has_new_token
    }

    /// Serves until `stop` comes or the log fails. Queued requests are finished first.
    pub async fn serve(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let Self { mut folder, port, running, url, .. } = self;
        let engine = running.engine.clone();
        tracing::info!(url, version = env!("CARGO_PKG_VERSION"), "serving");
        let mut serving = tokio::spawn(port::serve(engine.clone(), port));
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

async fn listen(address: &str) -> Result<(SocketAddr, Arc<TcpListener>), Error> {
    let bound = TcpListener::bind(address)
        .await
        .and_then(|bound| Ok((bound.local_addr()?, Arc::new(bound))));
    bound.map_err(|source| Error::Listen { address: address.to_owned(), source })
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, memhold_engine::Error> + Send + 'static,
) -> Result<T, memhold_engine::Error> {
    tokio::task::spawn_blocking(work).await.unwrap_or(Err(memhold_engine::Error::Panicked))
}

/// Replaces an address that means "every interface" with loopback, which a client can connect to.
fn reachable(address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => (Ipv4Addr::LOCALHOST, address.port()).into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => (Ipv6Addr::LOCALHOST, address.port()).into(),
        _ => address,
    }
}

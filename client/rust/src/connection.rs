//! Finds a daemon and connects to it, for `retry`, and adds the headers that say who is calling. A
//! data folder's admin token is sent only to the daemon that serves that folder.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use hyper_util::rt::TokioIo;
use memhold_model::{AgentName, Reason, Refusal, Session, Token, files};
use memhold_proto::{ACT_AS_HEADER, SESSION_HEADER, Socket, tls};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Endpoint, Uri};
use tonic::{Request, Status};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::{Result, default_data_folder, local, retry};

/// How long a daemon may be silent.
#[derive(Clone, Copy)]
struct Timeouts {
    connect: Duration,
    /// Once it is connected, a silent daemon is given up within the sum of these two.
    ping_interval: Duration,
    ping_timeout: Duration,
}

const ONE_ADDRESS: Timeouts = Timeouts {
    connect: Duration::from_secs(3),
    ping_interval: Duration::from_secs(5),
    ping_timeout: Duration::from_secs(10),
};
/// With other addresses to try, a client waits about as long as the daemons do for a silent leader.
const SEVERAL_ADDRESSES: Timeouts = Timeouts {
    connect: Duration::from_secs(1),
    ping_interval: Duration::from_secs(1),
    ping_timeout: Duration::from_millis(1500),
};
/// The connection's window is far larger than a stream's, so that watches that nobody reads cannot
/// use it up and hold back other replies, such as a lease's renewals.
const STREAM_WINDOW_BYTES: u32 = 512 << 10;
const CONNECTION_WINDOW_BYTES: u32 = 1 << 30;

/// One TCP connection. Once it has failed it is replaced, never reopened, so that each new one goes
/// through the check of where the admin token may be sent.
pub(crate) struct Transport {
    pub url: Uri,
    /// Whether the client knows other daemons that it could turn to.
    pub has_others: bool,
    /// Whether the daemon has turned out to be too old for gets and watches to share calls.
    pub lacks_sharing: AtomicBool,
    channel: Channel,
    authorization: AsciiMetadataValue,
}

#[derive(Default)]
struct Connecting {
    /// This counts the connections, to start each at the next address.
    turn: usize,
    /// When and why the latest round of the addresses failed.
    failed: Option<(Instant, Refusal)>,
}

/// Who may vouch for a daemon's certificate.
#[derive(Clone, Debug, Default)]
pub(crate) enum Trust {
    #[default]
    System,
    File(PathBuf),
    Pem(String),
}

pub(crate) struct Connection {
    pub addresses: Vec<Uri>,
    pub trust: Trust,
    data: Option<PathBuf>,
    /// There is a connector only if an address needs one.
    tls: Option<TlsConnector>,
    token: Option<Token>,
    transport: parking_lot::Mutex<Option<Arc<Transport>>>,
    /// This lock is held while connecting.
    connecting: tokio::sync::Mutex<Connecting>,
    /// When each of several daemons last failed to answer, unless it has answered since.
    unreachable: parking_lot::Mutex<HashMap<Uri, Instant>>,
    /// Request ids count up from a random one, and so land together in the daemon's table.
    first_id: u128,
    ids: AtomicU64,
}

fn is_secure(url: &Uri) -> bool {
    url.scheme_str() == Some("https")
}

pub(crate) fn parse_address(text: &str) -> Result<Uri> {
    let text = text.trim();
    let url = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
    let is_plain = |url: &Uri| {
        url.path() == "/"
            && (is_secure(url) || (url.scheme_str() == Some("http") && url.port().is_some()))
    };
    url.parse().ok().filter(is_plain).ok_or_else(|| {
        Refusal::invalid(format!("{text:?} is not a daemon's address"))
            .with_hint("write it as HOST:PORT, http://HOST:PORT or https://HOST:PORT")
    })
}

fn is_same_daemon(given: &Uri, own: &Uri) -> bool {
    let is_loopback = matches!(own.host(), Some("127.0.0.1" | "[::1]"));
    given.port_u16() == own.port_u16()
        && (given.host() == own.host() || (is_loopback && given.host() == Some("localhost")))
}

impl Connection {
    pub fn new(
        addresses: Option<&str>,
        data: Option<PathBuf>,
        trust: Trust,
        token: Option<Token>,
    ) -> Result<Self> {
        let addresses = addresses.into_iter().flat_map(|list| list.split(',')).map(parse_address);
        let addresses: Vec<_> = addresses.collect::<Result<_>>()?;
        let mut tls = None;
        if addresses.iter().any(is_secure) {
            let hint = "name the file with the certificate of the daemon's authority";
            let connector = match &trust {
                Trust::System => tls::connector(None),
                Trust::File(file) => tls::connector(Some(file)),
                Trust::Pem(pem) => tls::connector_trusting(pem),
            };
            tls = Some(connector.map_err(|why| Refusal::invalid(why).with_hint(hint))?);
        }
        Ok(Self {
            tls,
            addresses,
            trust,
            data,
            token,
            transport: Default::default(),
            connecting: Default::default(),
            unreachable: Default::default(),
            first_id: uuid::Uuid::new_v4().as_u128() >> 1,
            ids: AtomicU64::new(0),
        })
    }

    pub fn new_request_id(&self) -> String {
        let id = self.first_id + u128::from(self.ids.fetch_add(1, Relaxed));
        uuid::Uuid::from_u128(id).simple().to_string()
    }

    pub fn current(&self) -> Option<Arc<Transport>> {
        self.transport.lock().clone()
    }

    /// Connects, unless another call does so first.
    pub async fn connect(&self) -> Result<Arc<Transport>> {
        let asked = Instant::now();
        let mut connecting = self.connecting.lock().await;
        if let Some(transport) = self.current() {
            return Ok(transport);
        }
        // Calls that waited for one round share its failure, or each would wait for a round more.
        if let Some((_, why)) = connecting.failed.as_ref().filter(|(at, _)| *at > asked) {
            return Err(why.clone());
        }
        let (urls, token) = self.route()?;
        let has_others = urls.len() > 1;
        let timeouts = if has_others { SEVERAL_ADDRESSES } else { ONE_ADDRESS };
        let mut failures = Vec::new();
        for _ in 0..urls.len() {
            let url = &urls[connecting.turn % urls.len()];
            connecting.turn += 1;
            match connect_if_responsive(url, self.tls.as_ref(), timeouts).await {
                Ok(channel) => {
                    self.unreachable.lock().remove(url);
                    let mut authorization = header(&format!("Bearer {}", token.expose()))?;
                    authorization.set_sensitive(true);
                    let transport = Arc::new(Transport {
                        url: url.clone(),
                        has_others,
                        lacks_sharing: false.into(),
                        channel,
                        authorization,
                    });
                    *self.transport.lock() = Some(transport.clone());
                    return Ok(transport);
                }
                Err(error) => {
                    if has_others {
                        self.unreachable.lock().insert(url.clone(), Instant::now());
                    }
                    failures.push(format!("{}: {error}", display(url)));
                }
            }
        }
        let message = format!("cannot reach {}", failures.join("; "));
        let why = Refusal::new(Reason::Unavailable, message).with_hint(
            "check the address, that the daemon is running, and that the address has https:// if it serves TLS",
        );
        connecting.failed = Some((Instant::now(), why.clone()));
        Err(why)
    }

    pub fn unreachable_since(&self, since: Instant) -> Vec<Uri> {
        let unreachable = self.unreachable.lock();
        unreachable.iter().filter(|(_, at)| **at > since).map(|(url, _)| url.clone()).collect()
    }

    /// Makes the next call connect again, unless another call has already seen to that.
    pub fn discard(&self, failed: &Arc<Transport>) {
        self.transport.lock().take_if(|transport| Arc::ptr_eq(transport, failed));
    }

    /// Finds where to connect, and with which token. The data folder is read each time, because a
    /// daemon on port 0 comes back on another.
    fn route(&self) -> Result<(Vec<Uri>, Token)> {
        if let Some(token) = self.token.as_ref().filter(|_| !self.addresses.is_empty()) {
            return Ok((self.addresses.clone(), token.clone()));
        }
        let data = self.data.clone().map_or_else(default_data_folder, Ok)?;
        let own = local::address(&data).and_then(|url| parse_address(&url));
        match (&self.token, own) {
            (Some(token), Ok(own)) => Ok((vec![own], token.clone())),
            (Some(token), Err(_)) if self.data.is_none() => {
                Ok((vec![parse_address(files::DEFAULT_LISTEN)?], token.clone()))
            }
            (None, Ok(own))
                if self.addresses.is_empty()
                    || self.addresses.iter().any(|given| is_same_daemon(given, &own)) =>
            {
                Ok((vec![own], local::admin_token(&data)?))
            }
            // The folder has a daemon, which is not running now.
            (_, Err(why))
                if self.addresses.is_empty() || data.join(files::ADMIN_TOKEN).exists() =>
            {
                Err(why)
            }
            _ => {
                let message = format!(
                    "no token was given, and the admin token in {} is only for that folder's daemon",
                    data.display()
                );
                Err(Refusal::new(Reason::Unauthenticated, message)
                    .with_hint("give a token for this address, or name this daemon's data folder"))
            }
        }
    }
}

pub(crate) fn display(url: &Uri) -> String {
    url.to_string().trim_end_matches('/').to_owned()
}

/// A daemon that is paused still takes connections, and a change sent to it would be left in doubt.
async fn connect_if_responsive(
    url: &Uri,
    tls: Option<&TlsConnector>,
    timeouts: Timeouts,
) -> io::Result<Channel> {
    let channel = connect(url, tls, timeouts).await?;
    let mut health = HealthClient::new(channel.clone());
    let checked = timeout(timeouts.connect, health.check(HealthCheckRequest::default())).await;
    let checked = checked.map_err(|_| io::Error::other("it did not answer in time"))?;
    match checked.map_err(|status| retry::refusal(&status)) {
        Err(why) if matches!(why.reason, Reason::Unavailable | Reason::OutcomeUnknown) => {
            Err(io::Error::other(why.message.clone()))
        }
        _ => Ok(channel),
    }
}

async fn connect(url: &Uri, tls: Option<&TlsConnector>, timeouts: Timeouts) -> io::Result<Channel> {
    let host = url.host().unwrap_or_default();
    let socket = TcpStream::connect(format!("{host}:{}", url.port_u16().unwrap_or(443)));
    let socket = Socket::new(timeout(timeouts.connect, socket).await??)?;
    match tls.filter(|_| is_secure(url)) {
        Some(tls) => {
            let secure = timeout(timeouts.connect, tls::secure(tls, host, socket)).await??;
            open(url, secure, timeouts).await
        }
        None => open(url, socket, timeouts).await,
    }
}

async fn open(
    url: &Uri,
    socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    timeouts: Timeouts,
) -> io::Result<Channel> {
    let mut socket = Some(TokioIo::new(socket));
    let closed = || io::Error::other("the connection has closed");
    let once = tower::service_fn(move |_| std::future::ready(socket.take().ok_or_else(closed)));
    Endpoint::from(url.clone())
        .http2_keep_alive_interval(timeouts.ping_interval)
        .keep_alive_timeout(timeouts.ping_timeout)
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .connect_with_connector(once)
        .await
        .map_err(io::Error::other)
}

fn header(value: &str) -> Result<AsciiMetadataValue> {
    value.parse().map_err(|_| Refusal::invalid("a header's value is not ASCII"))
}

pub(crate) struct Identity {
    pub act_as: Option<AgentName>,
    headers: Vec<(&'static str, AsciiMetadataValue)>,
}

impl Identity {
    pub fn new(act_as: Option<AgentName>, session: Option<Session>) -> Result<Self> {
        let values = [
            (ACT_AS_HEADER, act_as.as_ref().map(AgentName::as_str)),
            (SESSION_HEADER, session.as_ref().map(Session::as_str)),
        ];
        let mut headers = Vec::new();
        for (name, value) in values {
            if let Some(value) = value {
                let encoded = utf8_percent_encode(value, NON_ALPHANUMERIC).to_string();
                headers.push((name, header(&encoded)?));
            }
        }
        Ok(Self { act_as, headers })
    }
}

/// A link and an identity: what one try of a call is made with.
#[derive(Clone)]
pub(crate) struct Service {
    pub transport: Arc<Transport>,
    pub identity: Arc<Identity>,
}

impl Service {
    /// Returns the channel from which a generated client is made.
    pub fn channel(self) -> InterceptedService<Channel, Self> {
        InterceptedService::new(self.transport.channel.clone(), self)
    }
}

impl Interceptor for Service {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let headers = request.metadata_mut();
        headers.insert("authorization", self.transport.authorization.clone());
        for (name, value) in &self.identity.headers {
            headers.insert(*name, value.clone());
        }
        Ok(request)
    }
}

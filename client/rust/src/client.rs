//! The client, and the builder that says where the daemon is and who is calling. The other modules
//! add the client's calls, one module for each service of the protocol.

use std::env;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use memhold_model::{AgentName, Fence, Path, Reason, Refusal, Session, Token};

use crate::connection::{self, Connection, Identity, Trust};
use crate::shared::Shared;
use crate::{Profile, Result};

/// One agent's way to a daemon. Clones share a connection, and can be used from many tasks.
#[derive(Clone)]
pub struct Client {
    pub(crate) connection: Arc<Connection>,
    pub(crate) identity: Arc<Identity>,
    pub(crate) shared: Arc<Shared>,
    pub(crate) retry_for: Duration,
    pub(crate) deadline: Option<Instant>,
    pub(crate) inherited: Vec<(Path, Fence)>,
    /// For a client that relays a retry: the time since the first try.
    pub(crate) relayed_age: Option<Duration>,
}

/// Says where the daemon is and who is calling.
///
/// With no address, the client looks in the data folder. With no token, it uses that folder's admin
/// token, which it only ever sends to the daemon that is serving that folder. A [`Profile`] goes before
/// both, unless an address or a data folder is given.
#[derive(Clone, Debug, Default)]
pub struct Builder {
    addresses: Option<String>,
    data: Option<PathBuf>,
    trust: Trust,
    profile_file: Option<PathBuf>,
    token: Option<Token>,
    session: String,
    act_as: Option<String>,
    inherited: Option<(Path, Fence)>,
    /// A variable that is wrong is an error only if nothing takes its place.
    retry_for: Option<Result<Duration>>,
}

impl Builder {
    /// Starts from `MEMHOLD_ADDR`, `MEMHOLD_DATA`, `MEMHOLD_CA_FILE`, `MEMHOLD_TOKEN`,
    /// `MEMHOLD_SESSION`, `MEMHOLD_AS`, `MEMHOLD_RETRY_FOR` and the user's profile. An empty token or agent is an error,
    /// so that a slip never runs as admin. Inside `memhold lease run` or `pool work`, changes to the leased page present its fence.
    pub fn from_env() -> Result<Self> {
        let text = |name: &str| env::var_os(name).map(|value| value.to_string_lossy().into_owned());
        let path = |name: &str| {
            let value = env::var_os(name)?;
            let path =
                value.to_str().map_or_else(|| PathBuf::from(&value), |text| text.trim().into());
            (!path.as_os_str().is_empty()).then_some(path)
        };
        Ok(Self {
            addresses: text("MEMHOLD_ADDR").filter(|addresses| !addresses.trim().is_empty()),
            data: path("MEMHOLD_DATA"),
            trust: path("MEMHOLD_CA_FILE").map_or(Trust::System, Trust::File),
            profile_file: Profile::file(),
            token: text("MEMHOLD_TOKEN").map(|token| token_from_env(&token)).transpose()?,
            session: text("MEMHOLD_SESSION").unwrap_or_default().trim().to_owned(),
            act_as: text("MEMHOLD_AS")
                .map(|name| AgentName::parse(&name).map(|_| name).map_err(about("MEMHOLD_AS")))
                .transpose()?,
            inherited: crate::inherited::from_env()?,
            retry_for: text("MEMHOLD_RETRY_FOR")
                .filter(|span| !span.trim().is_empty())
                .map(|span| parse_duration(&span).map_err(about("MEMHOLD_RETRY_FOR"))),
        })
    }

    /// `HOST:PORT`, `http://HOST:PORT` or, with TLS, `https://HOST:PORT`; or several, separated by
    /// commas, to try in turn.
    pub fn address(self, addresses: impl Into<String>) -> Self {
        Self { addresses: Some(addresses.into()), ..self }
    }

    /// The data folder of a daemon on this machine. By default, [`crate::default_data_folder`].
    pub fn data(self, folder: impl Into<PathBuf>) -> Self {
        Self { data: Some(folder.into()), ..self }
    }

    /// Trusts the authorities in this PEM file for TLS, and not the system's.
    pub fn ca_file(self, file: impl Into<PathBuf>) -> Self {
        Self { trust: Trust::File(file.into()), ..self }
    }

    /// Reaches a profile's daemons as its member. A token or a file of authorities that was given stays.
    pub fn profile(self, profile: &Profile) -> Self {
        let trust = match (self.trust, &profile.authority) {
            (Trust::System, Some(pem)) => Trust::Pem(pem.clone()),
            (given, _) => given,
        };
        let token = self.token.or_else(|| Some(profile.token.clone()));
        Self { addresses: Some(profile.addresses.join(",")), trust, token, ..self }
    }

    /// Returns the user's profile, if it has one and the client would use it.
    pub fn found_profile(&self) -> Result<Option<Profile>> {
        match (&self.profile_file, &self.addresses, &self.data) {
            (Some(file), None, None) => Profile::load(file),
            _ => Ok(None),
        }
    }

    pub fn token(self, token: Token) -> Self {
        Self { token: Some(token), ..self }
    }

    /// A label that is logged with everything that the client does.
    pub fn session(self, label: impl Into<String>) -> Self {
        Self { session: label.into(), ..self }
    }

    /// Lets admin act as this agent, with that agent's rights. Both names are logged.
    pub fn act_as(self, agent: impl Into<String>) -> Self {
        Self { act_as: Some(agent.into()), ..self }
    }

    /// Forgets this process's lease, for a client that makes calls on behalf of others.
    #[doc(hidden)]
    pub fn without_lease(self) -> Self {
        Self { inherited: None, ..self }
    }

    /// How long calls keep trying while the daemon is away or busy. It is 30 seconds by default.
    pub fn retry_for(self, retry_for: Duration) -> Self {
        Self { retry_for: Some(Ok(retry_for)), ..self }
    }

    /// Checks the settings. The connection is made by the first call.
    pub fn build(self) -> Result<Client> {
        if let Some(profile) = self.found_profile()? {
            return self.profile(&profile).build();
        }
        let act_as = self.act_as.as_deref().map(AgentName::parse).transpose()?;
        let connection =
            Connection::new(self.addresses.as_deref(), self.data, self.trust, self.token)?;
        Ok(Client {
            connection: Arc::new(connection),
            identity: Arc::new(Identity::new(act_as, Session::parse(&self.session)?)?),
            shared: Arc::default(),
            retry_for: self.retry_for.unwrap_or(Ok(Client::DEFAULT_RETRY))?,
            deadline: None,
            inherited: self.inherited.into_iter().collect(),
            relayed_age: None,
        })
    }
}

/// Names the variable that a refusal is about.
fn about(variable: &str) -> impl Fn(Refusal) -> Refusal {
    move |why| {
        Refusal::new(why.reason, format!("{variable}: {}", why.message))
            .with_hint("correct the variable, or unset it")
    }
}

/// Reads `500ms` or `1m 30s`, or a bare number as seconds.
fn parse_duration(text: &str) -> Result<Duration> {
    let seconds = text.trim().parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
    let span = seconds.or_else(|| humantime::parse_duration(text.trim()).ok());
    span.ok_or_else(|| Refusal::invalid("it is not a duration such as 500ms, 30s or 5m"))
}

fn token_from_env(text: &str) -> Result<Token> {
    if std::path::Path::new(text).is_file() {
        let refusal = Refusal::new(Reason::Unauthenticated, "MEMHOLD_TOKEN names a file");
        return Err(refusal.with_hint("it holds the token itself; give a file with --token-file"));
    }
    Token::parse(text).map_err(about("MEMHOLD_TOKEN"))
}

impl Client {
    const DEFAULT_RETRY: Duration = Duration::from_secs(30);

    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The client that [`Builder::from_env`] describes.
    pub fn from_env() -> Result<Self, Refusal> {
        Builder::from_env()?.build()
    }

    /// Returns the same agent on the same connection, under another session label.
    pub fn with_session(&self, label: &str) -> Result<Self> {
        let identity = Identity::new(self.identity.act_as.clone(), Session::parse(label)?)?;
        Ok(Self { identity: Arc::new(identity), shared: Arc::default(), ..self.clone() })
    }

    /// A client whose calls keep trying for this long after their first failure, and not the usual
    /// 30 seconds, while the daemon is unreachable or busy.
    pub fn with_retry_for(&self, retry_for: Duration) -> Self {
        Self { retry_for, ..self.clone() }
    }

    /// A client whose calls all end by this moment, with their retries and waits, whatever the daemon
    /// does. A change that is cut short fails with `OUTCOME_UNKNOWN` if it may have been sent. A
    /// lease that the client takes is still renewed afterwards.
    pub fn with_deadline(&self, deadline: Instant) -> Self {
        Self { deadline: Some(deadline), ..self.clone() }
    }

    /// The URL of the daemon that the client is connected to, connecting first if need be.
    pub async fn address(&self) -> Result<String> {
        self.read(async |service| Ok(connection::display(&service.transport.url))).await
    }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}

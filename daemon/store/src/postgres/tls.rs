//! Decides from the settings whether a connection has TLS and what that checks, and sets it up.
//!
//! It follows libpq, but is stricter in two ways. `require` in the URL checks the certificate and its
//! name. So does a URL with no `sslmode`, for any host but this machine, whatever the variables say.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::ServerCertVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, SupportedProtocolVersion};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::certificate::{Check, Verifier, key_of};
use super::settings::{Settings, in_home, read_file, unusable};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyAuthority,
    VerifyFull,
}

const MODES: [(&str, Mode); 6] = [
    ("disable", Mode::Disable),
    ("allow", Mode::Allow),
    ("prefer", Mode::Prefer),
    ("require", Mode::Require),
    ("verify-ca", Mode::VerifyAuthority),
    ("verify-full", Mode::VerifyFull),
];
const VERSIONS: [(&str, u8); 4] = [("TLSv1", 0), ("TLSv1.1", 1), ("TLSv1.2", 2), ("TLSv1.3", 3)];

#[derive(Clone, Debug)]
enum Trust {
    /// The connection is encrypted, and the server is not checked.
    Anyone,
    /// A public authority signs for anyone, so the name is always checked.
    System(Arc<dyn ServerCertVerifier>),
    File {
        authorities: PathBuf,
        revoked: Option<PathBuf>,
        checks_name: bool,
    },
}

#[derive(Clone)]
pub(super) struct Tls {
    /// How to connect, and how to try again if pg_hba.conf has no line for that.
    pub tries: (SslMode, Option<SslMode>),
    pub warning: Option<String>,
    trust: Trust,
    /// The files of the client's own certificate and of its key.
    own: Option<(PathBuf, PathBuf)>,
    versions: Vec<&'static SupportedProtocolVersion>,
    sends_name: bool,
}

fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "it lacks post-quantum key exchange, and builds in seconds")]
    Arc::new(rustls::crypto::ring::default_provider())
}

pub(super) fn certificates_in(file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let all = Vec::from_iter(CertificateDer::pem_slice_iter(&read_file(file)?).flatten());
    if all.is_empty() {
        Err(unusable(file, "it holds no certificate in PEM form"))
    } else {
        Ok(all)
    }
}

fn wants_system(settings: &Settings) -> bool {
    settings.text("sslrootcert").is_some_and(|it| it == "system")
}

fn mode(settings: &Settings, is_local: bool) -> Result<Mode, String> {
    let is_required = settings.text("requiressl").is_some_and(|it| it == "1");
    let given = settings.choice("sslmode", &MODES)?.or(is_required.then_some(Mode::Require));
    let is = |key, value: &str| settings.text(key).is_some_and(|it| it.eq_ignore_ascii_case(value));
    let needs_tls = is("channel_binding", "require") || is("sslnegotiation", "direct");
    let names_a_file = ["sslrootcert", "sslcert"].iter().any(|key| settings.text(key).is_some());
    Ok(match given {
        Some(Mode::Require) if settings.is_in_url("sslmode") => Mode::VerifyFull,
        Some(Mode::Disable) if settings.is_in_url("sslmode") => Mode::Disable,
        _ if wants_system(settings) => Mode::VerifyFull,
        Some(mode) if settings.is_in_url("sslmode") => mode,
        _ if !is_local || settings.is_in_url("sslrootcert") => Mode::VerifyFull,
        Some(mode) => mode,
        None if needs_tls => Mode::Require,
        None if names_a_file => Mode::Prefer,
        // TLS on loopback costs time, and hides nothing.
        None => Mode::Allow,
    })
}

fn trust(settings: &Settings, mode: Mode) -> Result<Trust, String> {
    let file = settings.file("sslrootcert")?.or(in_home(".postgresql/root.crt"));
    let revoked = settings.file("sslcrl")?;
    match file.filter(|_| !wants_system(settings)) {
        _ if mode == Mode::Disable => Ok(Trust::Anyone),
        Some(authorities) => {
            let revoked = revoked.or(in_home(".postgresql/root.crl"));
            Ok(Trust::File { authorities, revoked, checks_name: mode == Mode::VerifyFull })
        }
        None if revoked.is_some() => Err(settings.fault("sslcrl", "needs a file in sslrootcert")),
        None if mode < Mode::VerifyAuthority => Ok(Trust::Anyone),
        None => match rustls_platform_verifier::Verifier::new(provider()) {
            Ok(verifier) => Ok(Trust::System(Arc::new(verifier))),
            Err(why) => Err(format!("cannot use the system's authorities: {why}")),
        },
    }
}

fn own_files(settings: &Settings) -> Result<Option<(PathBuf, PathBuf)>, String> {
    let modes = [("disable", Some(false)), ("allow", None), ("require", Some(true))];
    let wanted = settings.choice("sslcertmode", &modes)?.flatten();
    let certificate = settings.file("sslcert")?.or(in_home(".postgresql/postgresql.crt"));
    let key = settings.file("sslkey")?.or(in_home(".postgresql/postgresql.key"));
    match (certificate, key) {
        _ if wanted == Some(false) => Ok(None),
        (None, _) if wanted == Some(true) => Err(settings.fault("sslcertmode", "needs sslcert")),
        (None, _) => Ok(None),
        (Some(certificate), None) => Err(unusable(&certificate, "sslkey does not name its key")),
        (Some(certificate), Some(key)) => Ok(Some((certificate, key))),
    }
}

/// This does not go through rustls's own loading, which refuses a certificate of version 1.
fn own_certificate(certificate: &Path, key_file: &Path) -> Result<CertifiedKey, String> {
    let chain = certificates_in(certificate)?;
    let key = PrivateKeyDer::from_pem_slice(&read_file(key_file)?);
    let key =
        key.map_err(|_| unusable(key_file, "it holds no unencrypted private key in PEM form"))?;
    let key =
        provider().key_provider.load_private_key(key).map_err(|why| unusable(key_file, why))?;
    let both = chain.first().and_then(key_of).zip(key.public_key());
    if both.is_some_and(|(certified, own)| certified != own) {
        return Err(unusable(key_file, "it is not the key of the certificate in sslcert"));
    }
    Ok(CertifiedKey::new(chain, key))
}

impl Tls {
    /// `is_local` says that every host is this machine.
    pub fn new(settings: &Settings, is_local: bool) -> Result<Self, String> {
        let mode = mode(settings, is_local)?;
        let oldest = settings.choice("ssl_min_protocol_version", &VERSIONS)?.unwrap_or(0);
        let newest = settings.choice("ssl_max_protocol_version", &VERSIONS)?.unwrap_or(u8::MAX);
        let versions = [(2, &TLS12), (3, &TLS13)].into_iter();
        let versions = versions.filter(|(minor, _)| (oldest..=newest).contains(minor));
        let asked = std::env::var("PGSSLMODE").unwrap_or_default();
        let is_overridden =
            MODES.iter().any(|&(name, it)| name == asked && it > mode.max(Mode::Prefer));
        let warning = format!("sslmode in the URL goes over PGSSLMODE={asked}, which is stricter");
        let tls = Self {
            tries: match mode {
                Mode::Disable => (SslMode::Disable, None),
                Mode::Allow => (SslMode::Disable, Some(SslMode::Require)),
                Mode::Prefer => (SslMode::Prefer, Some(SslMode::Disable)),
                _ => (SslMode::Require, None),
            },
            warning: is_overridden.then_some(warning),
            trust: trust(settings, mode)?,
            own: if mode == Mode::Disable { None } else { own_files(settings)? },
            versions: versions.map(|(_, version)| version).collect(),
            sends_name: settings.number::<u8>("sslsni")? != Some(0),
        };
        if mode >= Mode::Prefer {
            tls.connector()?;
        }
        Ok(tls)
    }

    /// Reads the files anew, so that a renewed certificate needs no restart.
    pub fn connector(&self) -> Result<MakeRustlsConnect, String> {
        let algorithms = provider().signature_verification_algorithms;
        let verifier: Arc<dyn ServerCertVerifier> = match &self.trust {
            Trust::System(verifier) => verifier.clone(),
            Trust::Anyone => Arc::new(Verifier { check: None, algorithms }),
            Trust::File { authorities, revoked, checks_name } => {
                let check = Check::read(authorities, revoked.as_deref(), *checks_name)?;
                Arc::new(Verifier { check: Some(check), algorithms })
            }
        };
        let builder = ClientConfig::builder_with_provider(provider());
        let builder = builder.with_protocol_versions(&self.versions);
        let builder = builder.map_err(|_| "memhold speaks only TLSv1.2 and TLSv1.3")?;
        let builder = builder.dangerous().with_custom_certificate_verifier(verifier);
        let mut config = match &self.own {
            Some((certificate, key)) => {
                let own = SingleCertAndKey::from(own_certificate(certificate, key)?);
                builder.with_client_cert_resolver(Arc::new(own))
            }
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"postgresql".into()];
        config.enable_sni = self.sends_name;
        Ok(MakeRustlsConnect::new(config))
    }
}

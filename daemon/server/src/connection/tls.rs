//! The daemon's certificate. Each new connection has it read again if its files have changed, so a
//! renewal needs no restart.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::ParsedCertificate;
use tokio_rustls::TlsAcceptor;

#[derive(Debug, thiserror::Error)]
#[error("cannot use {} for TLS: {why}", .path.display())]
pub struct TlsError {
    pub path: PathBuf,
    pub why: String,
}

/// The PEM files of a certificate and its key.
#[derive(Clone)]
pub struct TlsFiles {
    /// This file holds the daemon's own certificate first, then any that lead to the authority.
    pub certificates: PathBuf,
    pub key: PathBuf,
}

#[derive(Clone)]
struct Loaded {
    acceptor: TlsAcceptor,
    own: CertificateDer<'static>,
}

type Stamps = [Option<SystemTime>; 2];

pub struct Tls {
    files: TlsFiles,
    loaded: Mutex<(Stamps, Loaded)>,
}

fn unusable<E: ToString>(path: &Path) -> impl FnOnce(E) -> TlsError {
    move |why| TlsError { path: path.to_owned(), why: why.to_string() }
}

fn read(path: &Path) -> Result<Vec<u8>, TlsError> {
    let bytes = fs::read(path).map_err(unusable(path))?;
    Ok(bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&bytes).to_vec())
}

impl TlsFiles {
    fn stamps(&self) -> Stamps {
        [&self.certificates, &self.key].map(|path| fs::metadata(path).ok()?.modified().ok())
    }

    fn load(&self) -> Result<Loaded, TlsError> {
        let chain: Result<Vec<_>, _> =
            CertificateDer::pem_slice_iter(&read(&self.certificates)?).collect();
        let chain = chain.map_err(unusable(&self.certificates))?;
        let own = chain.first().cloned().ok_or("it holds no certificate in PEM form");
        let own = own.map_err(unusable(&self.certificates))?;
        let key = PrivateKeyDer::from_pem_slice(&read(&self.key)?);
        let key = key
            .map_err(|_| unusable(&self.key)("it holds no unencrypted private key in PEM form"))?;
        #[allow(deprecated, reason = "it lacks post-quantum key exchange, and builds in seconds")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_no_client_auth().with_single_cert(chain, key));
        let mut config = config.map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => {
                unusable(&self.key)("it is not the certificate's key")
            }
            error => unusable(&self.key)(error),
        })?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Loaded { acceptor: Arc::new(config).into(), own })
    }
}

impl Tls {
    pub fn open(files: TlsFiles) -> Result<Self, TlsError> {
        Ok(Self { loaded: Mutex::new((files.stamps(), files.load()?)), files })
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        let now = self.files.stamps();
        let (stamps, loaded) = &mut *self.loaded.lock();
        if std::mem::replace(stamps, now) != now {
            match self.files.load() {
                Ok(renewed) => {
                    *loaded = renewed;
                    tracing::info!("took up the new TLS certificate");
                }
                // One of the two files may be yet to come.
                Err(error) => tracing::warn!("keeping the earlier TLS certificate: {error}"),
            }
        }
        loaded.acceptor.clone()
    }

    /// Returns whether the certificate is for this name.
    pub fn covers(&self, host: &str) -> bool {
        let own = self.loaded.lock().1.own.clone();
        let both = ParsedCertificate::try_from(&own).ok().zip(ServerName::try_from(host).ok());
        both.is_some_and(|(own, name)| rustls::client::verify_server_name(&own, &name).is_ok())
    }
}

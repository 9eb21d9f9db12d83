//! The calling side of TLS, for clients and for daemons.

use std::io;
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::Socket;

fn roots(file: &Path) -> Result<RootCertStore, String> {
    let bytes = std::fs::read(file).map_err(|error| error.to_string())?;
    let mut roots = RootCertStore::empty();
    let bytes = bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&bytes);
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(bytes).flatten());
    if roots.is_empty() { Err("it holds no certificate in PEM form".into()) } else { Ok(roots) }
}

/// It trusts the authorities in `ca_file`, or else the system's.
pub fn trusting(ca_file: Option<&Path>) -> Result<ClientConfig, String> {
    let unusable = |error: rustls::Error| format!("cannot set up TLS: {error}");
    #[allow(deprecated, reason = "it lacks post-quantum key exchange, and builds in seconds")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = config.map_err(unusable)?;
    let config = match ca_file {
        Some(file) => config.with_root_certificates(
            roots(file).map_err(|why| format!("cannot use {}: {why}", file.display()))?,
        ),
        None => config.with_platform_verifier().map_err(unusable)?,
    };
    Ok(config.with_no_client_auth())
}

/// Makes the connector for a daemon at an `https://` address.
pub fn connector(ca_file: Option<&Path>) -> Result<TlsConnector, String> {
    let mut config = trusting(ca_file)?;
    config.alpn_protocols = vec![b"h2".into()];
    Ok(Arc::new(config).into())
}

pub async fn secure(
    tls: &TlsConnector,
    host: &str,
    socket: Socket,
) -> io::Result<TlsStream<Socket>> {
    let name =
        ServerName::try_from(host.trim_matches(['[', ']']).to_owned()).map_err(io::Error::other)?;
    tls.connect(name, socket).await.map_err(|error| {
        let said = error.to_string();
        let advice = [
            ("UnknownIssuer", "name its authority's certificate with --ca-file or MEMHOLD_CA_FILE"),
            ("CaUsedAsEndEntity", "the daemon's own certificate must have CA:FALSE"),
            ("InvalidContentType", "it may not have TLS, so try http://"),
        ];
        let advice = advice.into_iter().find(|(sign, _)| said.contains(sign));
        io::Error::other(format!(
            "TLS failed: {said}{}",
            advice.map_or(String::new(), |it| format!("; {}", it.1))
        ))
    })
}

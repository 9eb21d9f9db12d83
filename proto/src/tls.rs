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

fn roots(pem: &[u8]) -> Result<RootCertStore, String> {
    let mut roots = RootCertStore::empty();
    let pem = pem.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(pem);
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).flatten());
    if roots.is_empty() { Err("it holds no certificate in PEM form".into()) } else { Ok(roots) }
}

/// It trusts the authorities in `ca_file`, or else the system's.
pub fn trusting(ca_file: Option<&Path>) -> Result<ClientConfig, String> {
    let read = |file: &Path| {
        let roots =
            std::fs::read(file).map_err(|error| error.to_string()).and_then(|pem| roots(&pem));
        roots.map_err(|why| format!("cannot use {}: {why}", file.display()))
    };
    config(ca_file.map(read).transpose()?)
}

/// Returns a PEM file's certificates and nothing else, since it may also hold a key.
pub fn certificates_in(file: &Path) -> Result<String, String> {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    trusting(Some(file))?;
    let pem =
        std::fs::read(file).map_err(|error| format!("cannot use {}: {error}", file.display()))?;
    let pem = String::from_utf8_lossy(&pem);
    let bodies = pem.split(BEGIN).skip(1).filter_map(|rest| Some(rest.split_once(END)?.0));
    Ok(bodies.map(|body| format!("{BEGIN}{body}{END}\n")).collect())
}

fn config(roots: Option<RootCertStore>) -> Result<ClientConfig, String> {
    let unusable = |error: rustls::Error| format!("cannot set up TLS: {error}");
    #[allow(deprecated, reason = "it lacks post-quantum key exchange, and builds in seconds")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = config.map_err(unusable)?;
    let config = match roots {
        Some(roots) => config.with_root_certificates(roots),
        None => config.with_platform_verifier().map_err(unusable)?,
    };
    Ok(config.with_no_client_auth())
}

/// Makes the connector for a daemon at an `https://` address.
pub fn connector(ca_file: Option<&Path>) -> Result<TlsConnector, String> {
    trusting(ca_file).map(for_http2)
}

/// Does as [`connector`], given the authorities' certificates themselves.
pub fn connector_trusting(pem: &str) -> Result<TlsConnector, String> {
    let roots = roots(pem.as_bytes()).map_err(|why| format!("cannot use the authority: {why}"))?;
    config(Some(roots)).map(for_http2)
}

fn for_http2(mut config: ClientConfig) -> TlsConnector {
    config.alpn_protocols = vec![b"h2".into()];
    Arc::new(config).into()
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

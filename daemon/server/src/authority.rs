//! The daemon's own certificate authority, for a team that has none. `daemon.rs` calls it.
//!
//! The authority is made once, and invitations carry its certificate. The daemon's own certificate is made
//! anew at each start, so it has the names that the daemon has then, and members notice no change.

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use memhold_model::files;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};

use crate::connection::TlsFiles;
use crate::data_folder::at;
use crate::error::Error;

const AUTHORITY: &str = "authority.pem";
const AUTHORITY_KEY: &str = "authority.key";
const OWN: &str = "daemon.pem";
const OWN_KEY: &str = "daemon.key";

/// Every start must give the same name, since a certificate finds its authority by it.
fn authority_params() -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "memhold authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params
}

/// Returns a file's text, and first writes it if there is none.
fn kept(
    folder: &Path,
    name: &str,
    make: impl FnOnce() -> Result<String, rcgen::Error>,
) -> io::Result<String> {
    match fs::read_to_string(folder.join(name)) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let text = make().map_err(io::Error::other)?;
            files::write_private(&folder.join("staged"), text.trim_end())?;
            files::rename(folder, "staged", name).map(|()| text)
        }
        text => text,
    }
}

fn issue(folder: &Path, names: Vec<String>) -> io::Result<String> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    if folder.join(AUTHORITY).exists() && !folder.join(AUTHORITY_KEY).exists() {
        let why =
            "authority.key is missing; put it back, or delete authority.pem and invite all again";
        return Err(io::Error::other(why));
    }
    let key = kept(folder, AUTHORITY_KEY, || Ok(KeyPair::generate()?.serialize_pem()))?;
    let key = KeyPair::from_pem(&key).map_err(io::Error::other)?;
    let authority = kept(folder, AUTHORITY, || Ok(authority_params().self_signed(&key)?.pem()))?;

    let own_key = KeyPair::generate().map_err(io::Error::other)?;
    let mut params = CertificateParams::new(names).map_err(io::Error::other)?;
    params.distinguished_name.push(DnType::CommonName, "memhold daemon");
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    params.use_authority_key_identifier_extension = true;
    let own = params.signed_by(&own_key, &Issuer::new(authority_params(), key));
    files::write_private(&folder.join(OWN_KEY), own_key.serialize_pem().trim_end())?;
    files::write_private(&folder.join(OWN), own.map_err(io::Error::other)?.pem().trim_end())?;
    Ok(authority)
}

/// Makes a certificate for these names and addresses. Returns its files, and the authority's certificate.
pub fn certify(data: &Path, names: Vec<String>) -> Result<(TlsFiles, String), Error> {
    let folder = data.join("tls");
    let authority = issue(&folder, names).map_err(at(&folder))?;
    Ok((TlsFiles { certificates: folder.join(OWN), key: folder.join(OWN_KEY) }, authority))
}

//! Checks a server's certificate against the authorities in a file, as libpq does.
//!
//! rustls does the checking wherever it can. It keeps to the rules of the web, and so refuses three
//! things that PostgreSQL's own manual has people make: a certificate of version 1, one that is marked
//! as an authority, and a name that is only in the subject. Those are checked here.

use std::net::IpAddr;
use std::path::Path;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{
    CertificateDer, CertificateRevocationListDer, ServerName, SignatureVerificationAlgorithm,
    SubjectPublicKeyInfoDer, UnixTime,
};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::crl::CertificateList;
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::{rfc4519, rfc5280};
use x509_cert::der::{Any, Decode, Encode};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{
    BasicConstraints, ExtendedKeyUsage, KeyUsage, NameConstraints, SubjectAltName,
};
use x509_cert::spki::AlgorithmIdentifierOwned;
use x509_cert::{Certificate, Version};

use super::settings::{read_file, unusable};
use super::tls::certificates_in;

/// The most authorities that may stand between a server and one in the file.
const DEPTH: usize = 6;

fn parse(der: &CertificateDer<'_>) -> Option<Certificate> {
    Certificate::from_der(der).ok()
}

pub(super) fn key_of(der: &CertificateDer<'_>) -> Option<SubjectPublicKeyInfoDer<'static>> {
    parse(der)?.tbs_certificate.subject_public_key_info.to_der().ok().map(Into::into)
}

fn extension<T: for<'a> Decode<'a> + AssociatedOid>(of: &Certificate) -> Result<Option<T>, Error> {
    let found = of.tbs_certificate.get().map_err(|_| CertificateError::BadEncoding)?;
    Ok(found.map(|(_, extension)| extension))
}

fn is_named(algorithm: &AlgorithmIdentifierOwned, id: &[u8]) -> bool {
    Any::encode_from(algorithm).is_ok_and(|encoded| encoded.value() == id)
}

fn has_signed(
    signer: &Certificate,
    algorithm: &dyn SignatureVerificationAlgorithm,
    message: &[u8],
    signature: &[u8],
) -> bool {
    let key = &signer.tbs_certificate.subject_public_key_info;
    is_named(&key.algorithm, &algorithm.public_key_alg_id())
        && algorithm
            .verify_signature(key.subject_public_key.raw_bytes(), message, signature)
            .is_ok()
}

fn has_issued(issuer: &Certificate, issued: &Certificate, all: &WebPkiSupportedAlgorithms) -> bool {
    let Ok(signed) = issued.tbs_certificate.to_der() else { return false };
    issuer.tbs_certificate.subject == issued.tbs_certificate.issuer
        && all.all.iter().any(|algorithm| {
            is_named(&issued.signature_algorithm, &algorithm.signature_alg_id())
                && has_signed(issuer, *algorithm, &signed, issued.signature.raw_bytes())
        })
}

fn limits_names(certificate: &Certificate) -> bool {
    let mut extensions = certificate.tbs_certificate.extensions.iter().flatten();
    extensions.any(|extension| extension.extn_id == NameConstraints::OID)
}

/// Fails unless a certificate is in date, may serve a server, and has no rule that is not known here.
fn check_usable(certificate: &Certificate, now: UnixTime) -> Result<(), Error> {
    let own = &certificate.tbs_certificate;
    let known = [BasicConstraints::OID, KeyUsage::OID, ExtendedKeyUsage::OID, SubjectAltName::OID];
    let mut extensions = own.extensions.iter().flatten();
    let uses = extension::<ExtendedKeyUsage>(certificate)?;
    let fault = if now.as_secs() < own.validity.not_before.to_unix_duration().as_secs() {
        CertificateError::NotValidYet
    } else if now.as_secs() > own.validity.not_after.to_unix_duration().as_secs() {
        CertificateError::Expired
    } else if uses.is_some_and(|uses| !uses.0.contains(&rfc5280::ID_KP_SERVER_AUTH)) {
        CertificateError::InvalidPurpose
    } else if limits_names(certificate)
        || extensions.any(|it| it.critical && !known.contains(&it.extn_id))
    {
        CertificateError::UnhandledCriticalExtension
    } else {
        return Ok(());
    };
    Err(fault.into())
}

/// Returns whether a certificate may sign another, with this many authorities beneath it.
fn may_issue(certificate: &Certificate, beneath: usize) -> bool {
    let is_deep_enough = |it: BasicConstraints| {
        it.ca && it.path_len_constraint.is_none_or(|most| beneath <= most.into())
    };
    extension(certificate).is_ok_and(|it| it.is_some_and(is_deep_enough))
        && extension::<KeyUsage>(certificate).is_ok_and(|it| it.is_none_or(|it| it.key_cert_sign()))
}

/// A `*` stands for the whole of the first label.
fn is_name_of(pattern: &str, host: &str) -> bool {
    match pattern.strip_prefix("*.").zip(host.split_once('.')) {
        Some((domain, (_, rest))) => domain.eq_ignore_ascii_case(rest),
        None => pattern.eq_ignore_ascii_case(host),
    }
}

/// The common name counts only if the certificate lists no name of the host's kind.
fn has_name(certificate: &Certificate, host: &str) -> Result<bool, Error> {
    let is_address = host.parse::<IpAddr>().is_ok();
    let listed = extension::<SubjectAltName>(certificate)?.map(|names| names.0).unwrap_or_default();
    let has_own_kind = listed.iter().any(|name| match name {
        GeneralName::DnsName(_) => !is_address,
        GeneralName::IpAddress(_) => is_address,
        _ => false,
    });
    let mut subject = certificate.tbs_certificate.subject.0.iter().flat_map(|part| part.0.iter());
    let common = subject.find(|part| part.oid == rfc4519::CN && !has_own_kind);
    let common = common.and_then(|part| str::from_utf8(part.value.value()).ok());
    let listed = listed.iter().filter_map(|name| match name {
        GeneralName::DnsName(name) => Some(name.as_str()),
        _ => None,
    });
    Ok(listed
        .chain(common)
        .any(|name| if is_address { name == host } else { is_name_of(name, host) }))
}

#[derive(Debug)]
pub(super) struct Check {
    roots: RootCertStore,
    authorities: Vec<Certificate>,
    revoked: Vec<CertificateList>,
    checks_name: bool,
}

impl Check {
    pub fn read(file: &Path, revoked: Option<&Path>, checks_name: bool) -> Result<Self, String> {
        let (all, mut roots) = (certificates_in(file)?, RootCertStore::empty());
        let authorities = all.iter().filter_map(parse).collect();
        roots.add_parsable_certificates(all);
        let lists = |file: &Path| -> Result<Vec<CertificateList>, String> {
            let pem = read_file(file)?;
            let lists = CertificateRevocationListDer::pem_slice_iter(&pem);
            let lists: Option<Vec<_>> = lists.map(|it| Decode::from_der(&it.ok()?).ok()).collect();
            let why = "it holds no list of revoked certificates, of version 2 and in PEM form";
            lists.filter(|lists| !lists.is_empty()).ok_or_else(|| unusable(file, why))
        };
        let revoked = revoked.map(lists).transpose()?.unwrap_or_default();
        Ok(Self { roots, authorities, revoked, checks_name })
    }

    /// The lists are in the user's own file, so their signatures are not checked.
    fn is_revoked(&self, certificate: &Certificate) -> bool {
        let own = &certificate.tbs_certificate;
        let lists = self.revoked.iter().map(|list| &list.tbs_cert_list);
        let lists = lists.filter(|list| list.issuer == own.issuer);
        let mut entries = lists.flat_map(|list| list.revoked_certificates.iter().flatten());
        entries.any(|entry| entry.serial_number == own.serial_number)
    }

    /// Follows the issuers of a certificate that rustls will not take, up to one in the file.
    fn walk<'a>(
        &'a self,
        mut certificate: &'a Certificate,
        sent: &'a [Certificate],
        now: UnixTime,
        algorithms: &WebPkiSupportedAlgorithms,
    ) -> Result<(), Error> {
        for beneath in 0..=DEPTH {
            check_usable(certificate, now)?;
            if self.authorities.contains(certificate) {
                return Ok(());
            }
            // A root of version 1 has no way to say that it is an authority.
            let is_old_root = |it: &Certificate| {
                it.tbs_certificate.version == Version::V1
                    && it.tbs_certificate.issuer == it.tbs_certificate.subject
            };
            let own =
                self.authorities.iter().filter(|it| may_issue(it, beneath) || is_old_root(it));
            let mut issuers = own.chain(sent.iter().filter(|it| may_issue(it, beneath)));
            let issuer = issuers.find(|issuer| has_issued(issuer, certificate, algorithms));
            certificate = issuer.ok_or(CertificateError::UnknownIssuer)?;
        }
        Err(CertificateError::UnknownIssuer.into())
    }

    fn verify(
        &self,
        der: &CertificateDer<'_>,
        sent_ders: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        now: UnixTime,
        algorithms: &WebPkiSupportedAlgorithms,
    ) -> Result<(), Error> {
        let (own, sent) = (parse(der), Vec::from_iter(sent_ders.iter().filter_map(parse)));
        let is_all_read = own.is_some() && sent.len() == sent_ders.len();
        let chain = || own.iter().chain(&sent).chain(&self.authorities);
        if !self.revoked.is_empty() && (!is_all_read || chain().any(|it| self.is_revoked(it))) {
            return Err(CertificateError::Revoked.into());
        }
        let web = ParsedCertificate::try_from(der);
        let is_unusual = |own: &&Certificate| {
            own.tbs_certificate.version == Version::V1
                || extension::<BasicConstraints>(own).is_ok_and(|it| it.is_some_and(|it| it.ca))
                || self.authorities.contains(own)
        };
        match own.as_ref().filter(is_unusual) {
            Some(own) => self.walk(own, &sent, now, algorithms)?,
            None => {
                let web = web.as_ref().map_err(Clone::clone)?;
                verify_server_cert_signed_by_trust_anchor(
                    web,
                    &self.roots,
                    sent_ders,
                    now,
                    algorithms.all,
                )?
            }
        }
        let web = web.map_err(|_| Error::from(CertificateError::NotValidForName));
        let Err(unnamed) = web.and_then(|web| verify_server_name(&web, host)) else {
            return Ok(());
        };
        // An authority's limits on names have not been applied to the subject.
        let is_limited = !is_all_read
            || sent.iter().any(limits_names)
            || self.roots.roots.iter().any(|root| root.name_constraints.is_some());
        match &own {
            _ if !self.checks_name => Ok(()),
            Some(own) if !is_limited && has_name(own, &host.to_str())? => Ok(()),
            _ => Err(unnamed),
        }
    }
}

#[derive(Debug)]
pub(super) struct Verifier {
    /// With none, any certificate is taken.
    pub check: Option<Check>,
    pub algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        sent: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check.iter().try_for_each(|it| it.verify(own, sent, host, now, &self.algorithms))?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let Some(own) = parse(der).filter(|own| own.tbs_certificate.version == Version::V1) else {
            return crypto::verify_tls12_signature(message, der, signed, &self.algorithms);
        };
        let schemes = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let mut algorithms = schemes.flat_map(|(_, algorithms)| *algorithms);
        match algorithms.any(|it| has_signed(&own, *it, message, signed.signature())) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match key_of(der) {
            Some(key) => {
                crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
            }
            None => crypto::verify_tls13_signature(message, der, signed, &self.algorithms),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

//! Certificates that a user supplies, as cert-manager lays them out in a Secret.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use jiff::Timestamp;
use rustls::RootCertStore;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier as _;
use rustls::pki_types::pem::PemObject as _;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use x509_cert::Certificate;
use x509_cert::der::Decode as _;

use super::trust::Authority;
use super::{Cause, CertificateError, ServingCertificate, provider};
use crate::tools::state::decode;

pub type Chain = Vec<CertificateDer<'static>>;

/// `tls.crt`, `tls.key` and `ca.crt`, if the API server would accept them for `host`.
pub fn serving(
    dir: &Path,
    host: &str,
    now: Timestamp,
) -> Result<ServingCertificate, CertificateError> {
    let [leaf, key, authority] = ["tls.crt", "tls.key", "ca.crt"].map(|name| dir.join(name));
    let (chain, roots) = (certificates(&leaf)?, certificates(&authority)?);
    let Ok(private) = PrivateKeyDer::from_pem_slice(text(&key)?.as_bytes()) else {
        return Err(CertificateError::NoKey(key));
    };
    let verify = || -> Result<(), Cause> {
        let verifier = WebPkiServerVerifier::builder_with_provider(store(&roots)?, provider());
        let (own, rest) = chain.split_first().ok_or("it is empty")?;
        let name = ServerName::try_from(host)?;
        verifier.build()?.verify_server_cert(own, rest, &name, &[], UnixTime::now())?;
        Ok(())
    };
    if let Err(cause) = verify() {
        return Err(CertificateError::Untrusted { authority, leaf, host: host.to_owned(), cause });
    }
    let last_root = roots.iter().filter_map(expiry).max();
    let expires = chain.iter().filter_map(expiry).chain(last_root).min().unwrap_or(now);
    // Written afresh, so that nothing else in the file is ever published.
    let certificate = roots.iter().map(|root| pem(root)).collect();
    let authority = Authority { certificate, key: None, added: now, expires, kept_until: now };
    Ok(ServingCertificate { chain, key: Arc::new(private), authority })
}

pub fn certificates(path: &Path) -> Result<Chain, CertificateError> {
    let found: Result<Chain, _> = CertificateDer::pem_slice_iter(text(path)?.as_bytes()).collect();
    let found = found.ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| CertificateError::NoCertificate(path.to_owned()))
}

pub fn store(roots: &Chain) -> Result<Arc<RootCertStore>, rustls::Error> {
    let mut store = RootCertStore::empty();
    roots.iter().try_for_each(|root| store.add(root.clone()))?;
    Ok(Arc::new(store))
}

fn text(path: &Path) -> Result<String, CertificateError> {
    let read = File::open(path).map_err(Into::into).and_then(|file| decode(&file, None));
    let text = read
        .map_err(|error| CertificateError::Read { path: path.to_owned(), cause: error.into() })?;
    Ok(text.lines().flat_map(|line| [line.trim(), "\n"]).collect())
}

fn expiry(certificate: &CertificateDer<'_>) -> Option<Timestamp> {
    let certificate = Certificate::from_der(certificate).ok()?;
    certificate.tbs_certificate().validity().not_after.to_system_time().try_into().ok()
}

fn pem(der: &[u8]) -> String {
    let lines: String = der.chunks(48).map(|bytes| BASE64_STANDARD.encode(bytes) + "\n").collect();
    format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
}

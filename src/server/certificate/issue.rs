//! The server's own authority, and the certificates that replicas sign for themselves under it.
//!
//! A replica's key never leaves its memory, and a new Service name needs no change to the Secret.

use std::time::Duration;

use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use rustls::pki_types::PrivatePkcs8KeyDer;

use super::trust::{Authority, Rotation};
use super::{CertificateError, ServingCertificate};

/// The API server's clock may be behind.
const BACKDATED: Duration = Duration::from_hours(24);

pub fn authority(rotation: Rotation, now: Timestamp) -> Result<Authority, CertificateError> {
    let failed = CertificateError::Authority;
    let expires = now.checked_add(rotation.lifetime).unwrap_or(now);
    let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).map_err(failed)?;
    let certificate =
        lasting(authority_params(), now, expires).self_signed(&key).map_err(failed)?;
    let (certificate, key) = (certificate.pem(), Some(key.serialize_pem()));
    Ok(Authority { certificate, key, added: now, expires, kept_until: now })
}

/// It lasts as long as its authority.
pub fn serving(authority: &Authority, host: &str) -> Result<ServingCertificate, CertificateError> {
    let sign = || -> Result<ServingCertificate, rcgen::Error> {
        let issuer = KeyPair::from_pem(authority.key.as_deref().unwrap_or_default())?;
        let mut params = CertificateParams::new([host.to_owned()])?;
        params.distinguished_name.push(DnType::CommonName, "driftgate");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        let certificate = lasting(params, authority.added, authority.expires)
            .signed_by(&key, &Issuer::new(authority_params(), issuer))?;
        Ok(ServingCertificate {
            chain: vec![certificate.der().clone()],
            key: std::sync::Arc::new(PrivatePkcs8KeyDer::from(key.serialize_der()).into()),
            authority: authority.clone(),
        })
    };
    sign().map_err(|cause| CertificateError::Sign { host: host.to_owned(), cause })
}

fn authority_params() -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "driftgate authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params
}

fn lasting(mut params: CertificateParams, from: Timestamp, until: Timestamp) -> CertificateParams {
    let since_1970 = |time: Timestamp| Duration::from_secs(time.as_second().unsigned_abs());
    let epoch = rcgen::date_time_ymd(1970, 1, 1);
    params.not_before = epoch + since_1970(from).saturating_sub(BACKDATED);
    params.not_after = epoch + since_1970(until);
    params
}

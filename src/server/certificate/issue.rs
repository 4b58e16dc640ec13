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

use super::Serving;
use super::trust::{Anchor, Pace};

/// The API server's clock may be behind.
const BACKDATED: Duration = Duration::from_hours(24);

pub fn authority(pace: Pace, now: Timestamp) -> Result<Anchor, String> {
    let failed = |error| format!("failed to make a certificate authority: {error}");
    let expires = now.checked_add(pace.lifetime).unwrap_or(now);
    let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).map_err(failed)?;
    let certificate =
        lasting(authority_params(), now, expires).self_signed(&key).map_err(failed)?;
    let (certificate, key) = (certificate.pem(), Some(key.serialize_pem()));
    Ok(Anchor { certificate, key, added: now, expires, kept_until: now })
}

/// It lasts as long as its authority.
pub fn serving(anchor: &Anchor, host: &str) -> Result<Serving, String> {
    let sign = || -> Result<Serving, rcgen::Error> {
        let issuer = KeyPair::from_pem(anchor.key.as_deref().unwrap_or_default())?;
        let mut params = CertificateParams::new([host.to_owned()])?;
        params.distinguished_name.push(DnType::CommonName, "driftgate");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        let certificate = lasting(params, anchor.added, anchor.expires)
            .signed_by(&key, &Issuer::new(authority_params(), issuer))?;
        Ok(Serving {
            chain: vec![certificate.der().clone()],
            key: std::sync::Arc::new(PrivatePkcs8KeyDer::from(key.serialize_der()).into()),
            anchor: anchor.clone(),
        })
    };
    sign().map_err(|error| format!("failed to sign a certificate for {host}: {error}"))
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

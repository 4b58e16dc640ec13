//! What a replica serves TLS with, what the API server is to trust, and the token in the webhooks'
//! paths.
//!
//! A certificate comes from the server's own authority (`issue`) or from `files`. Either way its
//! authority is listed in one shared Secret, from which the leader makes the `caBundle`, and `trust`
//! says when a replica may move to a new one.

mod files;
mod issue;
mod trust;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use tokio::sync::watch;
use tokio::time::sleep;
use tracing::{info, warn};

use self::files::Chain;
use self::trust::{Anchor, Observations, Pace};
use super::registered::Registered;
use crate::k8s::{Api, SecretData, SharedSecret, amend, random_bytes};
use crate::object::hex;
use crate::registration::TLS_SECRET;

#[derive(Clone)]
pub struct TlsOptions {
    /// Where `tls.crt`, `tls.key` and `ca.crt` are. Without it, the server makes its own.
    pub dir: Option<PathBuf>,
    pub client_ca: Option<PathBuf>,
    /// That of the server's own authority.
    pub lifetime: Duration,
}

pub struct Credentials {
    pub tls: Arc<ServerConfig>,
    pub expires: Timestamp,
    /// The PEM of the authority that `tls` is under.
    pub authority: String,
    /// Every authority in use, as a webhook's `caBundle`.
    pub ca_bundle: String,
    /// Known only to those who can read the webhook configurations.
    pub token: String,
}

/// What the Secret holds.
pub struct Trust {
    anchors: Vec<Anchor>,
    token: String,
}

pub struct TrustSecret;

impl SharedSecret for TrustSecret {
    type Value = Trust;
    const NAME: &'static str = TLS_SECRET;

    fn generate(&self) -> Result<SecretData, String> {
        let token = hex(&random_bytes::<20>().ok_or("failed to get random bytes for a token")?);
        Ok(Trust { anchors: Vec::new(), token }.to_data())
    }

    fn read(&self, data: &SecretData) -> Result<Trust, String> {
        let field = |name: &str| data.get(name).map_or(&[][..], |ByteString(bytes)| bytes);
        let anchors: Vec<Anchor> = serde_json::from_slice(field("authorities"))
            .map_err(|_| "its authorities cannot be read")?;
        let token = String::from_utf8_lossy(field("token")).into_owned();
        if token.is_empty() || !token.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
        {
            return Err("its token is not lower-case letters and digits".to_owned());
        }
        Ok(Trust { anchors, token })
    }
}

impl Trust {
    fn to_data(&self) -> SecretData {
        let anchors = serde_json::to_vec(&self.anchors).unwrap_or_default();
        let fields = [("authorities", anchors), ("token", self.token.clone().into_bytes())];
        fields.map(|(name, bytes)| (name.to_owned(), ByteString(bytes))).into()
    }
}

/// A certificate with its key, and the authority that vouches for it.
#[derive(Clone)]
struct Serving {
    chain: Chain,
    key: Arc<PrivateKeyDer<'static>>,
    anchor: Anchor,
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds with no CMake")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn server_config(serving: &Serving, clients: Option<&Chain>) -> Result<ServerConfig, String> {
    let build = || -> Result<ServerConfig, Box<dyn std::error::Error>> {
        let verifier = match clients {
            Some(roots) => {
                WebPkiClientVerifier::builder_with_provider(files::store(roots)?, provider())
                    .build()?
            }
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_client_cert_verifier(verifier)
            .with_single_cert(serving.chain.clone(), serving.key.clone_key())?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(config)
    };
    build().map_err(|error| format!("failed to use the certificate with its key: {error}"))
}

/// Keeps one replica's credentials current.
pub struct CertificateManager {
    api: Api,
    namespace: String,
    host: String,
    options: TlsOptions,
    pace: Pace,
    trust: watch::Receiver<Arc<Trust>>,
    registered: Registered,
    observations: Observations,
    /// What is being served, and the authorities of clients that it was set up with.
    current: Option<(Serving, Option<Chain>, Arc<ServerConfig>)>,
}

impl CertificateManager {
    pub fn new(
        api: &Api,
        namespace: &str,
        host: String,
        options: TlsOptions,
        trust: watch::Receiver<Arc<Trust>>,
        registered: Registered,
    ) -> Self {
        let pace = Pace { lifetime: options.lifetime.try_into().unwrap_or(SignedDuration::MAX) };
        let (api, namespace, observations) =
            (api.clone(), namespace.to_owned(), Observations::default());
        Self { api, namespace, host, options, pace, trust, registered, observations, current: None }
    }

    /// The first credentials, and the future that keeps them current for ever. Only now is a
    /// certificate that cannot be used an error: later, the one before it stays.
    pub async fn start(
        mut self,
    ) -> Result<(watch::Receiver<Arc<Credentials>>, impl Future<Output = ()>), String> {
        let (first, problem) = self.step().await;
        let (published, credentials) =
            watch::channel(Arc::new(first.ok_or_else(|| problem.unwrap_or_default())?));
        let keep = async move {
            let mut reported = None;
            loop {
                tokio::select! {
                    Ok(()) = self.trust.changed() => {}
                    () = sleep(self.pace.tick()) => {}
                }
                let (next, problem) = self.step().await;
                if let Some(cause) = problem.as_ref().filter(|_| problem != reported) {
                    warn!(cause, "keeping the present certificate");
                }
                reported = problem;
                if let Some(next) = next.filter(|next| !next.is_like(&published.borrow())) {
                    published.send_replace(Arc::new(next));
                }
            }
        };
        Ok((credentials, keep))
    }

    /// The credentials as they now stand, and what went wrong on the way, if anything.
    async fn step(&mut self) -> (Option<Credentials>, Option<String>) {
        let (now, trust) = (Timestamp::now(), self.trust.borrow_and_update().clone());
        let bundle = self.registered.bundle();
        self.observations.note(&trust.anchors, &bundle, self.current.is_none(), now);
        let (wanted, mut problem) = match self.advance(&trust.anchors, now) {
            Ok(wanted) => (Some(wanted), None),
            Err(problem) => (None, Some(problem)),
        };
        let Some((Serving { anchor, .. }, _, tls)) = &self.current else { return (None, problem) };

        let needs: Vec<_> = [anchor].into_iter().chain(&wanted).collect();
        let anchors = self.pace.tend(&trust.anchors, &needs, now);
        if anchors != trust.anchors {
            // If another replica was quicker, its list comes by the watch, and is tended in turn.
            let edit = |stored: Trust| {
                (stored.anchors == trust.anchors)
                    .then(|| Trust { anchors: anchors.clone(), ..stored }.to_data())
            };
            let amended = amend(&self.api, &self.namespace, &TrustSecret, edit).await;
            let failed =
                amended.err().map(|error| format!("failed to list its authority: {error}"));
            problem = problem.or(failed);
        }
        let bundle: String = anchors.iter().map(|anchor| anchor.certificate.as_str()).collect();
        let credentials = Credentials {
            tls: tls.clone(),
            expires: anchor.expires,
            authority: anchor.certificate.clone(),
            ca_bundle: BASE64_STANDARD.encode(bundle),
            token: trust.token.clone(),
        };
        (Some(credentials), problem)
    }

    /// Moves to the newest certificate if it is time, and returns its authority either way.
    fn advance(&mut self, anchors: &[Anchor], now: Timestamp) -> Result<Anchor, String> {
        let clients = self.options.client_ca.as_deref().map(files::certificates).transpose()?;
        let current = self.current.as_ref().map(|(serving, ..)| serving);
        let stays = |old: &Anchor, new: &Anchor| self.observations.stays(self.pace, old, new, now);
        let (serving, wanted) = if let Some(dir) = &self.options.dir {
            let offered = files::serving(dir, &self.host, now)?;
            let kept = current.filter(|current| stays(&current.anchor, &offered.anchor));
            (kept.unwrap_or(&offered).clone(), offered.anchor)
        } else {
            let own = self.pace.own(anchors, now).cloned();
            let wanted = own.map_or_else(|| issue::authority(self.pace, now), Ok)?;
            // A replica that has just started may have to begin under an older one.
            let mut older = anchors.iter().rev().filter(|anchor| anchor.key.is_some());
            let under = match current {
                Some(Serving { anchor, .. }) => Some(anchor).filter(|it| stays(it, &wanted)),
                None => older.find(|it| stays(it, &wanted)),
            };
            let under = under.unwrap_or(&wanted);
            let kept = current.filter(|it| it.anchor.certificate == under.certificate).cloned();
            (kept.map_or_else(|| issue::serving(under, &self.host), Ok)?, wanted)
        };
        let is_same = |(old, known, _): &(Serving, _, _)| {
            old.chain == serving.chain
                && old.anchor.certificate == serving.anchor.certificate
                && *known == clients
        };
        if !self.current.as_ref().is_some_and(is_same) {
            let tls = Arc::new(server_config(&serving, clients.as_ref())?);
            info!(until = %serving.anchor.expires, "serving a new certificate");
            self.current = Some((serving, clients, tls));
        }
        Ok(wanted)
    }
}

impl Credentials {
    fn is_like(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.tls, &other.tls)
            && self.ca_bundle == other.ca_bundle
            && self.token == other.token
    }
}

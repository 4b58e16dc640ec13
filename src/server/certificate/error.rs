//! Why a certificate could not be made, read or used.

use std::path::PathBuf;

use crate::k8s::ApiError;

pub type Cause = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub enum CertificateError {
    #[error("failed to read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: Cause },
    #[error("{} holds no whole PEM certificate", .0.display())]
    NoCertificate(PathBuf),
    #[error("{} holds no unencrypted PEM key", .0.display())]
    NoKey(PathBuf),
    #[error("{} does not vouch for {} as {host}: {cause}", authority.display(), leaf.display())]
    Untrusted { authority: PathBuf, leaf: PathBuf, host: String, cause: Cause },
    #[error("failed to make a certificate authority: {0}")]
    Authority(rcgen::Error),
    #[error("failed to sign a certificate for {host}: {cause}")]
    Sign { host: String, cause: rcgen::Error },
    #[error("failed to use the certificate with its key: {0}")]
    Unusable(Cause),
    #[error("failed to list its authority: {0}")]
    Publish(ApiError),
}

//! What can go wrong that is peculiar to Helm.

use crate::object::printable;
use crate::tools::driver::DriverError;
use crate::tools::state::StateError;

#[derive(Debug, thiserror::Error)]
pub enum HelmError {
    #[error("HELM_DRIVER is {}, and a run can check and repair only releases that are kept in Secrets", printable(.0))]
    OtherStorage(String),
    #[error(
        "it holds no Helm release; leave out --state, or run `kubectl get secrets -l owner=helm -o json`"
    )]
    NoRelease,
    #[error("the release in {} is missing or damaged", printable(secret))]
    Damaged { secret: String },
}

impl From<HelmError> for DriverError {
    fn from(error: HelmError) -> Self {
        Self::Blocked(error.into())
    }
}

impl From<HelmError> for StateError {
    fn from(error: HelmError) -> Self {
        Self::Content(error.into())
    }
}

//! The two phases of admission, each with a webhook configuration of its own.

use derive_more::Display;

use serde::Deserialize;

use crate::k8s::{Collection, Resource};

/// The name of both webhook configurations.
pub const CONFIGURATION_NAME: &str = "driftgate";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Deserialize)]
#[display("{}", self.name())]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Mutate,
    Validate,
}

impl Phase {
    pub const BOTH: [Self; 2] = [Self::Validate, Self::Mutate];

    pub fn name(self) -> &'static str {
        match self {
            Self::Mutate => "mutate",
            Self::Validate => "validate",
        }
    }

    pub fn collection(self) -> Collection {
        match self {
            Self::Mutate => Resource::MUTATING_WEBHOOKS.within(None),
            Self::Validate => Resource::VALIDATING_WEBHOOKS.within(None),
        }
    }

    pub fn describe(self) -> String {
        format!("{} {CONFIGURATION_NAME}", self.collection().resource.kind)
    }
}

//! The numbers and names in which a change is described.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

macro_rules! counter {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize)]
        pub struct $name(pub u64);

        impl $name {
            pub fn next(self) -> Self {
                Self(self.0.saturating_add(1))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

counter! {
    /// An entry's place in the order of recording, from 1. It is not the order of landing.
    Seq
}
counter! {
    /// One run of a stack's tool, from 1.
    Deploy
}
counter! {
    /// An object's count of stamped changes, from 1.
    Generation
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    Create,
    Update,
    Delete,
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// By what right a change was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Via {
    Deploy,
    BreakGlass,
    /// By an `allow` rule, or as a write that the verdict always lets through.
    Allowed,
    /// It would have been refused in `enforce` mode.
    OutOfBand,
    /// It never reached the gate.
    Observed,
    Rollback,
}

impl Via {
    /// Whether the change is the tool's, or was made in its name.
    pub fn is_the_tools(self) -> bool {
        matches!(self, Self::Deploy | Self::Rollback)
    }

    pub fn moves_the_stamp(self) -> bool {
        !matches!(self, Self::Allowed | Self::Observed)
    }
}

impl fmt::Display for Via {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

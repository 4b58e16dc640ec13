//! Where requests to the server are filed.

use super::{Collection, Resource};

/// The two kinds of object that carry a request to the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RequestKind {
    StackRequest,
    BreakGlass,
}

impl std::fmt::Display for RequestKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Debug::fmt(self, f)
    }
}

impl RequestKind {
    pub fn within(self, namespace: &str) -> Collection {
        let (kind, plural) = match self {
            Self::StackRequest => ("StackRequest", "stackrequests"),
            Self::BreakGlass => ("BreakGlass", "breakglasses"),
        };
        Resource::fixed("driftgate.dev/v1alpha1", kind, plural, true).within(Some(namespace))
    }
}

//! The three annotations that an accepted change leaves on an object.

use serde_json::{Map, Value};

/// The annotations as found on an object. Any of them may be missing or forged.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    pub stack: Option<String>,
    pub deploy: Option<String>,
    pub generation: Option<String>,
}

impl Stamp {
    pub const STACK: &str = "driftgate.dev/stack";
    pub const DEPLOY: &str = "driftgate.dev/deploy";
    pub const GENERATION: &str = "driftgate.dev/generation";

    pub(super) fn take(annotations: &mut Map<String, Value>) -> Self {
        let mut take = |name| annotations.remove(name)?.as_str().map(str::to_owned);
        Self {
            stack: take(Self::STACK),
            deploy: take(Self::DEPLOY),
            generation: take(Self::GENERATION),
        }
    }

    pub fn names(&self, stack: &str) -> bool {
        self.stack.as_deref() == Some(stack)
    }

    /// The annotations in which `wanted` differs from this stamp, with the wanted values.
    pub fn differences<'a>(
        &'a self,
        wanted: &'a Self,
    ) -> impl Iterator<Item = (&'static str, Option<&'a str>)> {
        [
            (Self::STACK, &self.stack, &wanted.stack),
            (Self::DEPLOY, &self.deploy, &wanted.deploy),
            (Self::GENERATION, &self.generation, &wanted.generation),
        ]
        .into_iter()
        .filter(|(_, present, wanted)| present != wanted)
        .map(|(name, _, wanted)| (name, wanted.as_deref()))
    }
}

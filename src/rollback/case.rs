//! The inputs from which one step of a rollback is planned.

use super::raw::Raw;
use super::timeline::Timeline;
use crate::object::Object;

/// All that is known of one object name that the deploy wrote.
pub struct Case<'a> {
    pub timeline: Timeline<'a>,
    pub snapshot: Option<Raw>,
    pub live: Option<Raw>,
    /// Whether the ledger has the live object as the stack's.
    pub is_owned: bool,
    /// Whether another stack has come to have an equal claim to it.
    pub is_contested: bool,
}

impl Case<'_> {
    /// The live object and then the snapshot, as far as they exist.
    pub fn copies(&self) -> impl Iterator<Item = &Object> {
        self.live.iter().chain(&self.snapshot).map(|raw| &raw.object)
    }
}

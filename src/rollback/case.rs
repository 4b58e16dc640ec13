//! What is known of one name that a deploy wrote.

use super::raw::Raw;
use super::trail::Trail;

/// All that is known of one name.
pub struct Case<'a> {
    pub trail: Trail<'a>,
    pub image: Option<Raw>,
    pub live: Option<Raw>,
    /// Whether the ledger has the live object as the stack's.
    pub is_owned: bool,
    /// Whether another stack has come to have an equal claim to it.
    pub is_contested: bool,
}

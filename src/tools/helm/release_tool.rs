//! What the core asks about every stack's objects and states, because Helm may run inside any other
//! tool. Nothing here does I/O.

pub use super::advice::{advise as add_advice, is_held, lagging_release};
pub use super::objects::*;
pub use super::revision::is_stuck;
pub use super::state::history;

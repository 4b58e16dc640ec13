//! What becomes of a write to an owned object. Nothing here does I/O.

mod attempt;
mod occasion;
mod refusal;
mod release;
mod side_doors;
pub mod stamp;
mod system;
mod verdict;

pub use self::{
    attempt::{Attempt, Route},
    occasion::Occasion,
    refusal::{Offence, Refusal, as_warning},
    release::ReleaseStep,
    system::{PLATFORM_USERS, system_identities},
    verdict::{
        Verdict, is_beyond_saving, is_restart, verdict, verdict_on_contents, verdict_on_release,
    },
};

#[cfg(test)]
mod tests;

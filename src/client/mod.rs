//! What the commands do, on the side of the user.

pub mod install;
pub mod requests;
pub mod run;

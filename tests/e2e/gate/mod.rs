//! The verdict, the stamp and the record, case by case.

mod allow;
mod charts;
mod controllers;
mod dead_ends;
mod deletes;
mod deploys;
mod hand_edits;
mod https;
mod ledger;
mod log;
mod modes;
mod neighbour;
mod operators;
mod other_webhooks;
mod ownership;
mod protection;
mod redaction;
mod refusals;
mod reviews;
mod side_doors;
mod stacks;
mod stamp;
mod tampering;

pub use self::https::{Certificate, Connection};

//! The webhooks. `review` reads and writes the wire format, `ruling` decides without I/O, `gate`
//! does the ledger write, and `routes` is the HTTP around them. `releases` looks up what Helm is
//! doing, and `matching` waits for the API server's rules to take a write's object in.

mod gate;
mod image;
mod matching;
mod releases;
mod review;
mod routes;
mod ruling;
mod scale;
mod tally;

pub use self::{
    gate::{Gate, Refused},
    routes::routes,
};
#[cfg(any(test, fuzzing))]
pub use self::{review::Review, ruling::Ruling};

#[cfg(test)]
mod tests;

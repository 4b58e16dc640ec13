//! What `status` and `repair` do whichever tool wrote the state.

mod files;
mod limits;
mod without_state;

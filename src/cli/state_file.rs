//! A file that a user hands over, or standard input for `-`.

use std::fs::File;
use std::io;
use std::path::Path;

use super::Error;
use crate::tools;
use crate::tools::state::{self, StateError, ToolState};

pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// Says which file an error is about.
pub fn about(path: &Path) -> impl Fn(StateError) -> Error {
    let file =
        if is_stdin(path) { "standard input".to_owned() } else { path.display().to_string() };
    move |source| Error::State { file: file.clone(), source }
}

pub fn text(path: &Path) -> Result<String, Error> {
    let read = || {
        if is_stdin(path) {
            return state::decode(io::stdin().lock(), None);
        }
        let file = File::open(path)?;
        state::decode(&file, Some(file.metadata()?.len()))
    };
    read().map_err(about(path))
}

/// The state, and the text that it was read from.
pub fn read(path: &Path) -> Result<(ToolState, String), Error> {
    let text = text(path)?;
    Ok((tools::read_state(&text).map_err(about(path))?, text))
}

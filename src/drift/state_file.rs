//! Reads a state or a plan from a file that the user names, or from standard input for `-`.

use std::fs::File;
use std::io;
use std::path::Path;

use crate::tools;
use crate::tools::driver::StateExport;
use crate::tools::state::{self, StateError};

#[derive(Debug, thiserror::Error)]
pub enum StateFileError {
    #[error("failed to use {file}: {source}")]
    Unusable { file: String, source: StateError },
    #[error("--plan goes with a Terraform state only")]
    UnexpectedPlan,
}

pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// Says which file an error is about.
pub fn about(path: &Path) -> impl Fn(StateError) -> StateFileError {
    let file =
        if is_stdin(path) { "standard input".to_owned() } else { path.display().to_string() };
    move |source| StateFileError::Unusable { file: file.clone(), source }
}

pub fn text(path: &Path) -> Result<String, StateFileError> {
    let read = || {
        if is_stdin(path) {
            return state::decode(io::stdin().lock(), None);
        }
        let file = File::open(path)?;
        state::decode(&file, Some(file.metadata()?.len()))
    };
    read().map_err(about(path))
}

/// Reads a state, and adds the creates that `plan` names.
pub fn read(path: &Path, plan: Option<&Path>) -> Result<StateExport, StateFileError> {
    let export = text(path)?;
    let mut state = tools::read_state(&export).map_err(about(path))?;
    if let Some(plan) = plan {
        let add_plan = state.tool().plan_reader.ok_or(StateFileError::UnexpectedPlan)?;
        add_plan(&mut state, &text(plan)?).map_err(about(plan))?;
    }
    Ok(StateExport { text: export, state })
}

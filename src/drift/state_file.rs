//! Reads a state or a plan from a file that the user names, or from standard input for `-`.

use std::fs::File;
use std::io;
use std::path::Path;

use crate::tools;
use crate::tools::driver::StateExport;
use crate::tools::state::{self, StateError, ToolState};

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

pub fn read(path: &Path) -> Result<ToolState, StateFileError> {
    tools::read_state(&text(path)?).map_err(about(path))
}

/// A file that has been read, and is yet to be parsed.
pub struct StateFile<'a> {
    path: &'a Path,
    text: String,
}

impl<'a> StateFile<'a> {
    pub fn open(path: Option<&'a Path>) -> Result<Option<Self>, StateFileError> {
        path.map(|path| Ok(Self { path, text: text(path)? })).transpose()
    }

    /// Parses a state, and adds the creates that `plan` names.
    pub fn parse(self, plan: Option<Self>) -> Result<StateExport, StateFileError> {
        let mut state = tools::read_state(&self.text).map_err(about(self.path))?;
        if let Some(plan) = plan {
            let add_plan = state.tool().plan_reader.ok_or(StateFileError::UnexpectedPlan)?;
            add_plan(&mut state, &plan.text).map_err(about(plan.path))?;
        }
        Ok(StateExport { text: self.text, state })
    }
}

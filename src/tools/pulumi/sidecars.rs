//! The `.attrs` file beside each checkpoint of a file backend.
//!
//! A checkpoint is replaced all at once, but its sidecar is emptied and written again in place. A kill
//! in between leaves a whole checkpoint that no command of Pulumi's can read. Pulumi needs no
//! sidecar, so deleting an empty one loses nothing, even under a Pulumi that is about to fill it.

use std::fs;
use std::path::{Path, PathBuf};

use crate::tools::driver::DriverError;

/// Whether this is how Pulumi fails on an empty sidecar.
pub fn may_explain(error: &DriverError) -> bool {
    matches!(error, DriverError::Failed { stderr, .. } if stderr.contains("failed to load checkpoint: EOF"))
}

/// Deletes the empty ones in a backend's folder, and says whether there were any.
pub fn delete_empty(folder: &Path) -> bool {
    // The older layout has no folder for each project.
    let stacks = entries(&folder.join("stacks"));
    let files = stacks.iter().flat_map(|project| entries(project)).chain(stacks.clone());
    let is_empty_sidecar = |path: &PathBuf| {
        path.extension().is_some_and(|extension| extension == "attrs")
            && fs::symlink_metadata(path).is_ok_and(|file| file.is_file() && file.len() == 0)
    };
    files.filter(is_empty_sidecar).filter(|path| fs::remove_file(path).is_ok()).count() > 0
}

fn entries(dir: &Path) -> Vec<PathBuf> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

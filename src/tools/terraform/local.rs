//! The files of the local backend. It empties a state and writes it again in place, so a kill can
//! leave it truncated, and an empty one passes for no state at all.

use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::{fs, io};

use jiff::{SignedDuration, Timestamp};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::error::TerraformError;
use super::invocation::Invocation;
use super::lock;
use crate::tools::driver::{DriverError, Lock};

/// A file's time may be this much coarser than a lock's.
const MTIME_PRECISION: SignedDuration = SignedDuration::from_secs(2);

#[derive(Debug)]
pub struct Local {
    pub state: PathBuf,
    backup: PathBuf,
}

/// A state that was being written when its tool died.
pub struct TruncatedState {
    pub lock: Lock,
    /// The state as that tool found it.
    pub backup: Vec<u8>,
}

impl Local {
    /// `None` if the root module was initialised with another backend.
    pub fn find(invocation: &Invocation) -> Option<Self> {
        let root = &invocation.root;
        let settings = root.join(&invocation.data_dir).join("terraform.tfstate");
        let settings = fs::read(settings).unwrap_or_default();
        let backend = &serde_json::from_slice::<Value>(&settings).unwrap_or_default()["backend"];
        if backend["type"].as_str().is_some_and(|name| name != "local") {
            return None;
        }
        let setting =
            |name: &str, usual| Path::new(backend["config"][name].as_str().unwrap_or(usual));
        let workspace = invocation.workspace();
        let state = root.join(match &invocation.state {
            Some(path) => path.clone(),
            None if workspace == "default" => setting("path", "terraform.tfstate").to_owned(),
            None => setting("workspace_dir", "terraform.tfstate.d")
                .join(workspace)
                .join("terraform.tfstate"),
        });
        let backup = invocation.backup.as_ref().map(|path| root.join(path));
        Some(Self { backup: backup.unwrap_or_else(|| state.with_added_extension("backup")), state })
    }

    /// It outlasts a killed tool, which the lock itself does not.
    pub fn lock_file(&self) -> PathBuf {
        let name = self.state.file_name().unwrap_or_default().to_string_lossy();
        self.state.with_file_name(format!(".{}.lock.info", name.strip_prefix('.').unwrap_or(&name)))
    }

    pub fn read(&self) -> Result<Vec<u8>, DriverError> {
        read(&self.state)
    }

    /// An error where the state is truncated and nothing shows that the backup is the one before it.
    pub fn truncated(&self) -> Result<Option<TruncatedState>, DriverError> {
        let state = self.read()?;
        if !self.state.exists() || is_whole(&state) {
            return Ok(None);
        }
        let backup = read(&self.backup)?;
        if state.is_empty() && backup.is_empty() {
            // Taking the lock for a first apply makes the file.
            return Ok(None);
        }
        let saved = fs::metadata(&self.backup).and_then(|file| file.modified()).ok();
        let saved = saved.and_then(|time| Timestamp::try_from(time).ok());
        let is_its_backup = |lock: &Lock| {
            is_whole(&backup)
                && saved.is_some_and(|at| lock.taken.duration_since(at) <= MTIME_PRECISION)
        };
        if let Some(lock) = lock::from_file(&read(&self.lock_file())?).filter(is_its_backup) {
            return Ok(Some(TruncatedState { lock, backup }));
        }
        let (state, backup) = (self.state.clone(), self.backup.clone());
        Err(TerraformError::TruncatedState { state, backup }.into())
    }

    /// Puts the backup in the place of a truncated state, and keeps what there was of that.
    pub fn restore_backup(&self, truncated: &TruncatedState) -> Result<(), DriverError> {
        let kept = self.state.with_added_extension("torn");
        fs::copy(&self.state, &kept).map_err(|error| failed("write", &kept, error))?;
        self.write(&truncated.backup)
    }

    /// All at once, unlike the tool.
    pub fn write(&self, text: &[u8]) -> Result<(), DriverError> {
        let write = || -> io::Result<()> {
            let path = fs::canonicalize(&self.state)?;
            let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
            file.write_all(text)?;
            file.as_file().set_permissions(fs::metadata(&path)?.permissions())?;
            file.as_file().sync_all()?;
            Ok(file.persist(path).map(drop)?)
        };
        write().map_err(|error| failed("write", &self.state, error))
    }
}

fn is_whole(text: &[u8]) -> bool {
    serde_json::from_slice::<IgnoredAny>(text).is_ok()
}

/// A file that is missing is empty.
pub fn read(path: &Path) -> Result<Vec<u8>, DriverError> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        read => read.map_err(|error| failed("read", path, error)),
    }
}

pub fn failed(verb: &'static str, path: &Path, source: io::Error) -> DriverError {
    TerraformError::File { verb, path: path.to_owned(), source }.into()
}

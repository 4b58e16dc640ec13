//! Copies of a stack's state on this machine. A state may hold secrets, so only their owner can
//! read them, and only the latest are kept.

use std::io::{self, Write as _};
use std::os::unix::fs::DirBuilderExt as _;
use std::path::{Path, PathBuf};
use std::{env, fs};

use itertools::Itertools as _;
use jiff::Timestamp;

use crate::api::Deploy;

/// How many of each sort are kept.
const KEPT: usize = 10;
const BEFORE_REPAIR: &str = "before-repair-";
const BEFORE_DEPLOY: &str = "before-deploy-";

pub struct Backups {
    folder: Option<PathBuf>,
}

impl Backups {
    /// `uid` tells apart the stacks of one name in several clusters.
    pub fn new(root: Option<&Path>, stack: &str, uid: &str) -> Self {
        let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|it| it.is_absolute());
        let usual = absolute("XDG_STATE_HOME")
            .or_else(|| Some(absolute("HOME")?.join(".local/state")))
            .map(|state| state.join("driftgate"));
        let uid: String = uid.chars().filter(char::is_ascii_alphanumeric).take(8).collect();
        let root = root.map(Path::to_owned).or(usual);
        Self { folder: root.map(|root| root.join(format!("{stack}-{uid}"))) }
    }

    pub fn keep_before_repair(&self, state: &[u8]) -> io::Result<PathBuf> {
        let now = Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ");
        self.keep(BEFORE_REPAIR, &now.to_string(), state)
    }

    pub fn keep_before_deploy(&self, deploy: Deploy, state: &[u8]) -> io::Result<PathBuf> {
        self.keep(BEFORE_DEPLOY, &deploy.to_string(), state)
    }

    /// The copy from before `deploy`, if this machine has it.
    pub fn before_deploy(&self, deploy: Deploy) -> Option<PathBuf> {
        let path = self.folder.as_ref()?.join(format!("{BEFORE_DEPLOY}{deploy}.json"));
        path.is_file().then_some(path)
    }

    fn keep(&self, sort: &str, name: &str, state: &[u8]) -> io::Result<PathBuf> {
        let Some(folder) = &self.folder else {
            return Err(io::Error::other("neither XDG_STATE_HOME nor HOME is set"));
        };
        let path = folder.join(format!("{sort}{name}.json"));
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)
            .and_then(|()| write_privately(&path, state))
            .map_err(|error| io::Error::other(format!("{}: {error}", path.display())))?;

        let others = fs::read_dir(folder)?.flatten().filter(|entry| {
            entry.file_name().to_string_lossy().starts_with(sort) && entry.path() != path
        });
        let dated = others
            .filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path())));
        for (_, old) in dated.sorted().rev().skip(KEPT - 1) {
            // One too many does no harm.
            drop(fs::remove_file(old));
        }
        Ok(path)
    }
}

/// Whole or not at all, and readable by its owner alone.
pub fn write_privately(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder =
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut file = tempfile::Builder::new().prefix(".driftgate-").tempfile_in(folder)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt as _;

    use super::*;

    #[test]
    fn only_the_latest_of_each_sort_are_kept_and_only_for_their_owner() {
        let root = tempfile::tempdir().unwrap();
        let backups = Backups::new(Some(root.path()), "shop", "0a1b-2c3d-4e");
        let repair = backups.keep_before_repair(b"{}").unwrap();
        for deploy in 10..25 {
            backups.keep_before_deploy(Deploy(deploy), b"{}").unwrap();
        }

        let kept = (10..25).filter(|deploy| backups.before_deploy(Deploy(*deploy)).is_some());
        assert_eq!(kept.collect::<Vec<_>>(), (15..25).collect::<Vec<_>>());
        let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
        assert_eq!((mode(&repair), mode(repair.parent().unwrap())), (0o600, 0o700));
        let elsewhere = Backups::new(Some(root.path()), "shop", "ffff");
        assert_eq!(elsewhere.before_deploy(Deploy(24)), None);
    }
}

//! Who holds a stack, and how a dead holder's lock is lifted.

use std::fs;
use std::path::Path;

use super::backend::{self, Update};
use super::command::Invocation;
use super::error::PulumiError;
use crate::tools::driver::{DriverError, Holder, Lock, Shell};

/// How a run's id starts where Pulumi notes what started it.
pub const AGENT: &str = "driftgate/";

struct Held {
    lock: Lock,
    /// Its file within a DIY backend's folder of locks.
    file: Option<String>,
}

pub fn list(pulumi: &Invocation, shell: &dyn Shell) -> Result<Vec<Lock>, DriverError> {
    // Each start of Pulumi costs a deploy time, and a file backend nearly always holds no lock at all.
    if backend::folder(pulumi, shell)?.is_some_and(|folder| holds_no_file(&folder.join("locks"))) {
        return Ok(Vec::new());
    }
    Ok(held(pulumi, shell)?.into_iter().map(|own| own.lock).collect())
}

/// Whether it is a folder with nothing in it but empty folders.
fn holds_no_file(folder: &Path) -> bool {
    fs::read_dir(folder).is_ok_and(|mut entries| {
        entries.all(|entry| entry.is_ok_and(|it| holds_no_file(&it.path())))
    })
}

/// `pulumi cancel` lifts every lock, whoever has taken one since the last look. So a file backend's
/// are deleted one by one, and elsewhere the last look comes just before.
pub fn lift(pulumi: &Invocation, shell: &dyn Shell, dead: &[Lock]) -> Result<(), DriverError> {
    let folder = backend::folder(pulumi, shell)?.map(|folder| folder.join("locks"));
    let folder = folder.filter(|folder| folder.is_dir());
    let held = held(pulumi, shell)?;
    if let Some(new) = held.iter().find(|own| !dead.contains(&own.lock)) {
        return Err(PulumiError::JustLocked { holder: new.lock.id.clone() }.into());
    }
    let files = held.iter().map(|own| Some(folder.as_ref()?.join(own.file.as_ref()?)));
    let Some(files) = files.collect::<Option<Vec<_>>>() else {
        return shell.read(&pulumi.on_stack(&["cancel", "--yes"])).map(drop);
    };
    // The sidecar goes last: a lock can be read without one, and one without a lock is ignored.
    for file in files.iter().flat_map(|file| [file.clone(), file.with_added_extension("attrs")]) {
        if let Err(error) = fs::remove_file(&file)
            && error.kind() != std::io::ErrorKind::NotFound
        {
            return Err(PulumiError::DeleteLock { file, source: error }.into());
        }
    }
    Ok(())
}

fn held(pulumi: &Invocation, shell: &dyn Shell) -> Result<Vec<Held>, DriverError> {
    if !backend::is_cloud(pulumi, shell)? {
        return lock_files(pulumi, shell);
    }
    let running = backend::history(pulumi, shell)?.into_iter().take(1);
    let running = running.filter(|update| update.result == "in-progress");
    Ok(running.map(|update| Held { lock: lock_of(update), file: None }).collect())
}

fn lock_of(Update { version, kind, start_time, environment, .. }: Update) -> Lock {
    let agent = environment.and_then(|mut environment| environment.remove("exec.agent"));
    let run = agent.as_deref().and_then(|agent| agent.strip_prefix(AGENT));
    let holder = run.map_or(Holder::Operation(kind), |id| Holder::Run(id.to_owned()));
    Lock { id: format!("update {version}"), host: None, taken: start_time, holder }
}

/// No command lists a DIY backend's locks, but each that would take one names them. Renaming a stack
/// to the name that it has gets that far, and is then refused before it reads or writes the state.
fn lock_files(pulumi: &Invocation, shell: &dyn Shell) -> Result<Vec<Held>, DriverError> {
    let name = if let Some(name) = &pulumi.stack {
        name.clone()
    } else {
        let shown = shell.read(&pulumi.plain(&["stack", "--show-name"]))?;
        String::from_utf8_lossy(&shown).trim().to_owned()
    };
    let probe = pulumi.plain(&["stack", "rename", &format!("--stack={name}"), &name]);
    let stderr = shell.output(&probe)?.stderr;
    if stderr.contains("unexpected end of JSON input") {
        return Err(PulumiError::EmptyLock.into());
    }
    parse_refusal(&stderr).ok_or_else(|| DriverError::Failed {
        command: probe.to_string(),
        stderr: stderr.trim().to_owned(),
    })
}

/// `None` unless it is one of the two refusals, with every lock accounted for.
fn parse_refusal(stderr: &str) -> Option<Vec<Held>> {
    let Some((_, rest)) = stderr.split_once("the stack is currently locked by ") else {
        return stderr.contains("already exists").then(Vec::new);
    };
    let count: usize = rest.split_once(' ')?.0.parse().ok()?;
    let locks: Vec<_> = rest.lines().filter_map(parse_lock).collect();
    (locks.len() == count).then_some(locks)
}

/// `URL: created by USER@HOST (pid N) at TIME`. The id leaves the URL out, since it may hold a token.
fn parse_lock(line: &str) -> Option<Held> {
    let (url, rest) = line.rsplit_once(": created by ")?;
    let (holder, time) = rest.rsplit_once(" at ")?;
    let (account, pid) = holder.strip_suffix(')')?.rsplit_once(" (pid ")?;
    let lock = Lock {
        id: holder.to_owned(),
        host: Some(account.rsplit_once('@')?.1.to_owned()),
        taken: time.trim().parse().ok()?,
        holder: Holder::Process(pid.parse().ok()?),
    };
    let file = url.rsplit_once(".pulumi/locks/").and_then(|(_, rest)| rest.split('?').next());
    Some(Held { lock, file: file.map(str::to_owned) })
}

//! Who holds a state's lock. No command prints that, but every backend says it when it refuses.

use jiff::Timestamp;
use jiff::fmt::strtime;
use serde::Deserialize;

use crate::tools::driver::{Holder, Lock};

/// What begins the account of a lock in an error.
pub const INFO: &str = "Lock Info:";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Info {
    #[serde(rename = "ID")]
    id: String,
    #[serde(default)]
    operation: String,
    who: String,
    created: Timestamp,
}

impl From<Info> for Lock {
    fn from(Info { id, operation, who, created }: Info) -> Self {
        // With no host, a lock would be matched to a dead run by its time alone.
        let host = who.rsplit_once('@').map_or(who.as_str(), |(_, host)| host);
        Self {
            id,
            host: Some(host.to_owned()),
            taken: created,
            holder: Holder::Operation(operation),
        }
    }
}

/// From the file that the local backend keeps beside a state while it is locked.
pub fn from_file(bytes: &[u8]) -> Option<Lock> {
    serde_json::from_slice::<Info>(bytes).ok().map(Lock::from)
}

/// From the error of a `state rm` that `started` then.
///
/// A backend that does not know who holds its lock, such as HCP Terraform or `pg`, describes the one
/// that was asked for instead.
pub fn from_probe(stderr: &str, started: Timestamp) -> Option<Lock> {
    let info = from_error(stderr)?;
    if info.operation != "state-rm" || info.created < started {
        return Some(info.into());
    }
    let id = "the backend does not say by whom".to_owned();
    Some(Lock { id, host: None, taken: info.created, holder: Holder::Unnamed })
}

fn from_error(stderr: &str) -> Option<Info> {
    let (_, info) = stderr.split_once(INFO)?;
    let field = |name: &str| {
        let mut lines = info.lines().map(|line| line.trim_start_matches(['│', ' ']));
        lines.find_map(|line| line.strip_prefix(name)).map(str::trim)
    };
    // Go ends a time with the name of its zone, which the offset makes needless.
    let created: Vec<_> = field("Created:")?.split(' ').take(3).collect();
    let created = strtime::parse("%Y-%m-%d %H:%M:%S%.f %z", created.join(" ")).ok()?;
    let (id, who) = (field("ID:")?.to_owned(), field("Who:")?.to_owned());
    let operation = field("Operation:").unwrap_or_default().to_owned();
    Some(Info { id, operation, who, created: created.to_timestamp().ok()? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_is_read_from_an_error_or_a_file() {
        let lock = |taken: &str| {
            Some(Lock {
                id: "7".into(),
                host: Some("ci-1".into()),
                taken: taken.parse().unwrap(),
                holder: Holder::Operation("state-rm".into()),
            })
        };
        let error = |margin: &str, created: &str| {
            let lines =
                ["Lock Info:", "  ID:   7", "  Operation: state-rm", "  Who:  a@b@ci-1", created];
            let started = "2026-01-02T04:00:00Z".parse().unwrap();
            from_probe(&lines.map(|line| format!("{margin}{line}\n")).concat(), started)
        };
        assert_eq!(
            error("", "  Created: 2026-01-02 03:04:05.25 +0000 UTC"),
            lock("2026-01-02T03:04:05.25Z")
        );
        assert_eq!(
            error("│ ", "  Created: 2026-01-02 03:04:05 +0100 CET"),
            lock("2026-01-02T02:04:05Z")
        );
        assert_eq!(error("", "  Created: soon"), None);
        let own = error("", "  Created: 2026-01-02 04:00:01 +0000 UTC").unwrap();
        assert_eq!((own.holder, own.host), (Holder::Unnamed, None), "it is the probe's own");
        let file = br#"{"ID": "7", "Operation": "state-rm", "Who": "a@ci-1", "Created": "2026-01-02T03:04:05Z"}"#;
        assert_eq!(from_file(file), lock("2026-01-02T03:04:05Z"));
    }
}

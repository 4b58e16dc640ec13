//! Who holds a state's lock. No command prints that, but every backend says it when it refuses.

use jiff::{Timestamp, fmt::strtime};
use serde::Deserialize;

use crate::tools::driver::{Holder, Lock};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Info {
    #[serde(rename = "ID")]
    id: String,
    who: String,
    created: Timestamp,
}

impl From<Info> for Lock {
    fn from(Info { id, who, created }: Info) -> Self {
        // With no host, a lock would be matched to a dead run by its time alone.
        let host = who.rsplit_once('@').map_or(who.as_str(), |(_, host)| host);
        Self { id, host: Some(host.to_owned()), taken: created, holder: Holder::Unnamed }
    }
}

/// From the file that the local backend keeps beside a state while it is locked.
pub fn from_file(bytes: &[u8]) -> Option<Lock> {
    serde_json::from_slice::<Info>(bytes).ok().map(Lock::from)
}

/// From the `Lock Info` in an error.
pub fn from_error(stderr: &str) -> Option<Lock> {
    let (_, info) = stderr.split_once("Lock Info:")?;
    let field = |name: &str| {
        let mut lines = info.lines().map(|line| line.trim_start_matches(['│', ' ']));
        lines.find_map(|line| line.strip_prefix(name)).map(str::trim)
    };
    // Go ends a time with the name of its zone, which the offset makes needless.
    let created: Vec<_> = field("Created:")?.split(' ').take(3).collect();
    let created = strtime::parse("%Y-%m-%d %H:%M:%S%.f %z", created.join(" ")).ok()?;
    let (id, who) = (field("ID:")?.to_owned(), field("Who:")?.to_owned());
    Some(Info { id, who, created: created.to_timestamp().ok()? }.into())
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
                holder: Holder::Unnamed,
            })
        };
        let error = |margin: &str, created: &str| {
            let lines = ["Lock Info:", "  ID:   7", "  Who:  a@b@ci-1", created];
            from_error(&lines.map(|line| format!("{margin}{line}\n")).concat())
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
        let file = br#"{"ID": "7", "Who": "a@ci-1", "Created": "2026-01-02T03:04:05Z"}"#;
        assert_eq!(from_file(file), lock("2026-01-02T03:04:05Z"));
    }
}

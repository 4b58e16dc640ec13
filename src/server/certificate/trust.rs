//! The authorities that the API server is told to trust, and which one a replica serves under.
//! Nothing here does I/O.
//!
//! An authority stays in the bundle for as long as some replica serves under it or is about to, and
//! for an overlap after that. A replica moves to a new one only once the API server has had it for a
//! while. So no replica ever shows a certificate that the API server does not know.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Authority {
    /// PEM. One that a user supplies may hold several certificates.
    pub certificate: String,
    /// Only for one that the server made itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    pub added: Timestamp,
    pub expires: Timestamp,
    /// Each replica that needs it puts this off.
    pub kept_until: Timestamp,
}

/// When each step of a rotation is due, which follows from how long an authority lasts.
#[derive(Clone, Copy)]
pub struct Rotation {
    pub lifetime: SignedDuration,
}

impl Rotation {
    pub fn overlap(self) -> SignedDuration {
        (self.lifetime / 4).min(SignedDuration::from_hours(24))
    }

    /// Time enough for every API server to load a new bundle.
    fn lead(self) -> SignedDuration {
        (self.lifetime / 16).min(SignedDuration::from_secs(30))
    }

    pub fn tick(self) -> std::time::Duration {
        (self.lifetime / 100).unsigned_abs().min(std::time::Duration::from_secs(2))
    }

    /// The server's own newest authority, unless it is past half its life.
    pub fn own(self, authorities: &[Authority], now: Timestamp) -> Option<&Authority> {
        let is_young =
            |authority: &&Authority| authority.expires.duration_since(now) > self.lifetime / 2;
        authorities.iter().rfind(|authority| authority.key.is_some()).filter(is_young)
    }

    /// The list with all that this replica `needs` in it, and less what nobody does.
    pub fn updated_list(
        self,
        authorities: &[Authority],
        needs: &[&Authority],
        now: Timestamp,
    ) -> Vec<Authority> {
        let mut authorities = authorities.to_vec();
        let until = now.checked_add(self.overlap()).unwrap_or(now);
        for needed in needs {
            match authorities.iter_mut().find(|own| own.certificate == needed.certificate) {
                Some(own) if own.kept_until.duration_since(now) > self.overlap() * 3 / 4 => {}
                Some(own) => own.kept_until = until,
                None => authorities.push(Authority { kept_until: until, ..(*needed).clone() }),
            }
        }
        authorities.retain(|authority| authority.kept_until > now);
        authorities
    }
}

/// What one replica has seen of the registered bundle.
#[derive(Default)]
pub struct BundleHistory(HashMap<String, Timestamp>);

impl BundleHistory {
    /// Notes which authorities the `bundle` has. On the first look, their age has to do.
    pub fn note(
        &mut self,
        authorities: &[Authority],
        bundle: &str,
        is_first: bool,
        now: Timestamp,
    ) {
        let registered =
            authorities.iter().filter(|authority| bundle.contains(&authority.certificate));
        let since = |authority: &Authority| {
            let known = self.0.get(&authority.certificate).copied();
            let since = known.unwrap_or(if is_first { authority.added } else { now });
            (authority.certificate.clone(), since)
        };
        self.0 = registered.map(since).collect();
    }

    /// Whether to go on serving under `current` rather than move to `wanted`.
    pub fn stays(
        &self,
        rotation: Rotation,
        current: &Authority,
        wanted: &Authority,
        now: Timestamp,
    ) -> bool {
        let is_loaded = |since: &Timestamp| now.duration_since(*since) >= rotation.lead();
        current.certificate != wanted.certificate
            && now < current.expires
            && self.0.contains_key(&current.certificate)
            && !self.0.get(&wanted.certificate).is_some_and(is_loaded)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROTATION: Rotation = Rotation { lifetime: SignedDuration::from_secs(160) };

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn authority(name: &str, added: i64) -> Authority {
        let (certificate, key) = (name.to_owned(), Some(String::new()));
        Authority {
            certificate,
            key,
            added: at(added),
            expires: at(added + 160),
            kept_until: at(added),
        }
    }

    fn names(authorities: &[Authority]) -> String {
        authorities.iter().map(|authority| authority.certificate.as_str()).collect()
    }

    #[test]
    fn an_authority_is_renewed_at_half_its_life_and_kept_while_anyone_needs_it() {
        let (old, new) = (authority("A", 0), authority("B", 80));
        let authorities = ROTATION.updated_list(&[], &[&old], at(0));
        assert!(
            ROTATION.own(&authorities, at(79)).is_some()
                && ROTATION.own(&authorities, at(80)).is_none()
        );
        assert!(
            ROTATION.updated_list(&authorities, &[&old], at(5)) == authorities,
            "it would write at every tick"
        );

        let authorities = ROTATION.updated_list(&authorities, &[&old, &new], at(80));
        assert_eq!(names(&ROTATION.updated_list(&authorities, &[&new], at(119))), "AB");
        assert_eq!(names(&ROTATION.updated_list(&authorities, &[&new], at(120))), "B");
        assert_eq!(names(&ROTATION.updated_list(&authorities, &[&old, &new], at(150))), "AB");
    }

    #[test]
    fn a_replica_moves_only_to_what_the_api_server_has_had_for_a_while() {
        let (authorities, mut seen) =
            ([authority("A", 0), authority("B", 80)], BundleHistory::default());
        let mut stays = |bundle, second| {
            seen.note(&authorities, bundle, false, at(second));
            seen.stays(ROTATION, &authorities[0], &authorities[1], at(second))
        };
        assert!(stays("A", 100), "it is not registered");
        assert!(stays("AB", 101) && stays("AB", 110) && !stays("AB", 111));
        assert!(stays("A", 112), "the registration was undone");
        assert!(!stays("B", 113) && !stays("", 114), "the old one is of no use");
        assert!(!stays("A", 160), "the old one has expired");
    }
}

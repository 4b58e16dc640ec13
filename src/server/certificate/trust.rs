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
pub struct Anchor {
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

/// The pace of a rotation, which follows from how long an authority lasts.
#[derive(Clone, Copy)]
pub struct Pace {
    pub lifetime: SignedDuration,
}

impl Pace {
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
    pub fn own(self, anchors: &[Anchor], now: Timestamp) -> Option<&Anchor> {
        let is_young = |anchor: &&Anchor| anchor.expires.duration_since(now) > self.lifetime / 2;
        anchors.iter().rfind(|anchor| anchor.key.is_some()).filter(is_young)
    }

    /// The list with all that this replica `needs` in it, and less what nobody does.
    pub fn tend(self, anchors: &[Anchor], needs: &[&Anchor], now: Timestamp) -> Vec<Anchor> {
        let mut anchors = anchors.to_vec();
        let until = now.checked_add(self.overlap()).unwrap_or(now);
        for needed in needs {
            match anchors.iter_mut().find(|own| own.certificate == needed.certificate) {
                Some(own) if own.kept_until.duration_since(now) > self.overlap() * 3 / 4 => {}
                Some(own) => own.kept_until = until,
                None => anchors.push(Anchor { kept_until: until, ..(*needed).clone() }),
            }
        }
        anchors.retain(|anchor| anchor.kept_until > now);
        anchors
    }
}

/// What one replica has seen of the registered bundle.
#[derive(Default)]
pub struct Observations(HashMap<String, Timestamp>);

impl Observations {
    /// Notes which anchors the `bundle` has. On the first look, their age has to do.
    pub fn note(&mut self, anchors: &[Anchor], bundle: &str, is_first: bool, now: Timestamp) {
        let registered = anchors.iter().filter(|anchor| bundle.contains(&anchor.certificate));
        let since = |anchor: &Anchor| {
            let known = self.0.get(&anchor.certificate).copied();
            (anchor.certificate.clone(), known.unwrap_or(if is_first { anchor.added } else { now }))
        };
        self.0 = registered.map(since).collect();
    }

    /// Whether to go on serving under `current` rather than move to `wanted`.
    pub fn stays(&self, pace: Pace, current: &Anchor, wanted: &Anchor, now: Timestamp) -> bool {
        let is_loaded = |since: &Timestamp| now.duration_since(*since) >= pace.lead();
        current.certificate != wanted.certificate
            && now < current.expires
            && self.0.contains_key(&current.certificate)
            && !self.0.get(&wanted.certificate).is_some_and(is_loaded)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PACE: Pace = Pace { lifetime: SignedDuration::from_secs(160) };

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn anchor(name: &str, added: i64) -> Anchor {
        let (certificate, key) = (name.to_owned(), Some(String::new()));
        Anchor {
            certificate,
            key,
            added: at(added),
            expires: at(added + 160),
            kept_until: at(added),
        }
    }

    fn names(anchors: &[Anchor]) -> String {
        anchors.iter().map(|anchor| anchor.certificate.as_str()).collect()
    }

    #[test]
    fn an_authority_is_renewed_at_half_its_life_and_kept_while_anyone_needs_it() {
        let (old, new) = (anchor("A", 0), anchor("B", 80));
        let anchors = PACE.tend(&[], &[&old], at(0));
        assert!(PACE.own(&anchors, at(79)).is_some() && PACE.own(&anchors, at(80)).is_none());
        assert!(PACE.tend(&anchors, &[&old], at(5)) == anchors, "it would write at every tick");

        let anchors = PACE.tend(&anchors, &[&old, &new], at(80));
        assert_eq!(names(&PACE.tend(&anchors, &[&new], at(119))), "AB");
        assert_eq!(names(&PACE.tend(&anchors, &[&new], at(120))), "B");
        assert_eq!(names(&PACE.tend(&anchors, &[&old, &new], at(150))), "AB");
    }

    #[test]
    fn a_replica_moves_only_to_what_the_api_server_has_had_for_a_while() {
        let (anchors, mut seen) = ([anchor("A", 0), anchor("B", 80)], Observations::default());
        let mut stays = |bundle, second| {
            seen.note(&anchors, bundle, false, at(second));
            seen.stays(PACE, &anchors[0], &anchors[1], at(second))
        };
        assert!(stays("A", 100), "it is not registered");
        assert!(stays("AB", 101) && stays("AB", 110) && !stays("AB", 111));
        assert!(stays("A", 112), "the registration was undone");
        assert!(!stays("B", 113) && !stays("", 114), "the old one is of no use");
        assert!(!stays("A", 160), "the old one has expired");
    }
}

//! How large and how deep a state may be. Both are checked before anything is built from it.

use std::ops::RangeInclusive;

use serde::Deserialize;

use super::StateError;
use crate::object::printable;

/// Sets another limit, for a machine with more memory.
const VARIABLE: &str = "DRIFTGATE_MAX_STATE_MIB";
const DEFAULT_MIB: u64 = 64;
/// What a parsed map takes at least, and any other value.
const MAP_BYTES: u64 = 640;
const VALUE_BYTES: u64 = 80;
/// How many times the limit a state's values may take, once they are parsed.
const MAX_GROWTH: u64 = 4;
/// `serde_json` reads no value that is nested 128 deep.
pub const MAX_DEPTH: usize = 120;
/// From those of a Terraform state to those of a Pulumi checkpoint's pending operations.
const RESOURCE_DEPTHS: RangeInclusive<usize> = 3..=6;

/// The most bytes that are read, after decompression.
pub fn max_size() -> u64 {
    let chosen = std::env::var(VARIABLE).ok().and_then(|text| text.trim().parse::<u32>().ok());
    chosen.filter(|mib| *mib > 0).map_or(DEFAULT_MIB, u64::from) << 20
}

/// Completes "it is larger than ".
pub fn describe() -> String {
    let mib = max_size() >> 20;
    format!(
        "the limit of {mib} MiB; split the stack, or set {VARIABLE} to a higher number and allow \
         16 times that much memory"
    )
}

/// What tells a resource of Pulumi or Terraform from any other map.
#[derive(Deserialize)]
struct Resource {
    urn: Option<String>,
    mode: Option<String>,
    #[serde(default)]
    name: String,
    #[serde(rename = "type")]
    type_name: String,
}

impl Resource {
    fn at_start_of(text: &str) -> Option<Self> {
        let found = Self::deserialize(&mut serde_json::Deserializer::from_str(text)).ok()?;
        (found.urn.is_some() || found.mode.is_some()).then_some(found)
    }

    /// The properties of any other stay text.
    fn is_parsed(&self) -> bool {
        ["kube", "helm", "kustomiz"].iter().any(|prefix| self.type_name.starts_with(prefix))
    }

    fn address(self) -> String {
        self.urn.unwrap_or_else(|| format!("{}.{}", self.type_name, self.name))
    }
}

/// Refuses valid JSON that would not fit in memory, or of which a reader would have to drop a part.
pub fn check(text: &str) -> Result<(), StateError> {
    let (mut depth, mut bytes, max_bytes) = (0, 0, max_size() * MAX_GROWTH);
    let (mut in_string, mut is_escaped, mut last) = (false, false, b' ');
    // The resource that is being passed through, its depth, and whether it is parsed.
    let mut within: Option<(Resource, usize, bool)> = None;
    for (at, byte) in text.bytes().enumerate() {
        if in_string {
            in_string = is_escaped || byte != b'"';
            is_escaped = !is_escaped && byte == b'\\';
            continue;
        }
        if byte.is_ascii_whitespace() {
            continue;
        }
        match byte {
            b'"' => in_string = true,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => {
                within.take_if(|(_, own, _)| *own == depth);
                depth -= 1;
            }
            _ => {}
        }
        if byte == b'{' && within.is_none() && RESOURCE_DEPTHS.contains(&depth) {
            within = Resource::at_start_of(&text[at..]).map(|it| {
                let is_parsed = it.is_parsed();
                (it, depth, is_parsed)
            });
        }
        // Of any resource, its instances are parsed.
        if within.as_ref().is_none_or(|(_, own, is_parsed)| *is_parsed || depth <= own + 2) {
            bytes += match (last, byte) {
                (b'{', b'"') => MAP_BYTES,
                (_, b'[') => 2 * VALUE_BYTES,
                (_, b',') => VALUE_BYTES,
                _ => 0,
            };
            if bytes > max_bytes {
                return Err(StateError::TooManyValues);
            }
            if depth > MAX_DEPTH {
                return Err(too_deep(within.map(|(resource, ..)| resource), &text[..at]));
            }
        }
        last = byte;
    }
    Ok(())
}

fn too_deep(resource: Option<Resource>, before: &str) -> StateError {
    let subject =
        resource.map_or("it".to_owned(), |it| format!("its resource {}", printable(&it.address())));
    let line = before.matches('\n').count() + 1;
    StateError::TooDeep { subject, line }
}

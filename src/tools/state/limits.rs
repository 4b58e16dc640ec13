//! How large and how deep a state may be. Both are checked before anything is built from it.

use serde::Deserialize;

use super::StateError;
use crate::object::printable;

/// Sets another limit, for a machine with more memory.
const VARIABLE: &str = "DRIFTGATE_MAX_STATE_MIB";
const DEFAULT_MIB: u64 = 64;
/// What a parsed map takes at least, and any other value.
const MAP_BYTES: u64 = 640;
const VALUE_BYTES: u64 = 96;
/// How many times the limit a state's values may take, once they are parsed.
const MAX_GROWTH: u64 = 8;
/// `serde_json` reads no value that is nested 128 deep.
const MAX_DEPTH: usize = 120;
/// No tool keeps its resources further down than this.
const RESOURCE_DEPTH: usize = 6;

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
    #[serde(alias = "name")]
    urn: String,
    #[serde(rename = "type")]
    type_name: String,
}

/// Refuses valid JSON that would not fit in memory, or of which a reader would have to drop a part.
pub fn check(text: &str) -> Result<(), StateError> {
    let (mut open, mut bytes, max_bytes) = (Vec::new(), 0, max_size() * MAX_GROWTH);
    let (mut in_string, mut is_escaped, mut last) = (false, false, b' ');
    // Where the latest resource starts that is deep, and that no reader looks into.
    let mut excused = None;
    for (at, byte) in text.bytes().enumerate() {
        if in_string {
            in_string = is_escaped || byte != b'"';
            is_escaped = !is_escaped && byte == b'\\';
            continue;
        }
        match byte {
            b'"' => {
                in_string = true;
                bytes += if last == b'{' { MAP_BYTES } else { 0 };
            }
            b',' => bytes += VALUE_BYTES,
            b'{' | b'[' => {
                open.push(at);
                bytes += if byte == b'[' { 2 * VALUE_BYTES } else { 0 };
                let is_excused = || open.iter().take(RESOURCE_DEPTH).any(|it| excused == Some(*it));
                if open.len() > MAX_DEPTH && !is_excused() {
                    excused = Some(foreign_resource(text, &open)?);
                }
            }
            b'}' | b']' => drop(open.pop()),
            _ if byte.is_ascii_whitespace() => continue,
            _ => {}
        }
        last = byte;
        if bytes > max_bytes {
            return Err(StateError::Unusable(format!(
                "it holds too many values for {}",
                describe()
            )));
        }
    }
    Ok(())
}

/// Where the resource starts that all of `open` lead into, if it is in no cluster.
fn foreign_resource(text: &str, open: &[usize]) -> Result<usize, StateError> {
    let found = open.iter().take(RESOURCE_DEPTH).find_map(|&start| {
        let map = Some(&text[start..]).filter(|rest| rest.starts_with('{'))?;
        Some((start, Resource::deserialize(&mut serde_json::Deserializer::from_str(map)).ok()?))
    });
    let is_in_a_cluster = |it: &Resource| {
        ["kube", "helm", "kustomiz"].iter().any(|prefix| it.type_name.starts_with(prefix))
    };
    let subject = match found {
        Some((start, resource)) if !is_in_a_cluster(&resource) => return Ok(start),
        Some((_, Resource { urn, .. })) if urn.starts_with("urn:") => format!("its resource {urn}"),
        Some((_, Resource { urn, type_name })) => format!("its resource {type_name}.{urn}"),
        None => "it".to_owned(),
    };
    let line = text[..open.last().copied().unwrap_or(0)].matches('\n').count() + 1;
    Err(StateError::Unusable(format!(
        "{} is nested more than {MAX_DEPTH} levels deep at line {line}, which driftgate cannot read",
        printable(&subject)
    )))
}

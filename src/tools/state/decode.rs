//! From the bytes of a file, as backends store it and shells save it, to its text.

use std::io::{self, BufRead as _, BufReader, Read};

use super::{StateError, max_size};

const GZIP: &[u8] = &[0x1f, 0x8b];
const ZSTD: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];

/// `length` is that of the file, where it is known, so that one too large fails at once.
pub fn decode(input: impl Read, length: Option<u64>) -> Result<String, StateError> {
    if length.is_some_and(|length| length > max_size()) {
        return Err(StateError::TooLarge);
    }
    let mut bytes = read_all(input)?;
    if bytes.starts_with(GZIP) {
        bytes = read_all(flate2::read::MultiGzDecoder::new(bytes.as_slice()))
            .map_err(unpacking("gzip"))?;
    } else if bytes.starts_with(ZSTD) {
        let decoder = ruzstd::decoding::StreamingDecoder::new(bytes.as_slice());
        let unpacked = decoder.map_err(|error| io::Error::other(error).into()).and_then(read_all);
        bytes = unpacked.map_err(unpacking("zstd"))?;
    }
    if bytes.starts_with(b"PK\x03\x04") {
        let remedy =
            "run `terraform state pull` for a state, or `terraform show -json FILE` for --plan";
        return Err(StateError::NotAState {
            what: "a zip archive, as a saved Terraform plan is".to_owned(),
            remedy: remedy.to_owned(),
        });
    }
    let mut text = to_text(bytes)?;
    // Some editors add a mark at each save, and DOS an end-of-file character.
    text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
    text.truncate(text.trim_end_matches(|c: char| c == '\u{1a}' || c.is_whitespace()).len());
    if text.contains('\r') {
        text = text.replace("\r\n", "\n");
    }
    text.shrink_to_fit();
    Ok(text)
}

fn read_all(input: impl Read) -> Result<Vec<u8>, StateError> {
    let (mut input, mut bytes) = (BufReader::new(input).take(max_size()), Vec::new());
    input.read_to_end(&mut bytes)?;
    if input.into_inner().fill_buf()?.is_empty() { Ok(bytes) } else { Err(StateError::TooLarge) }
}

fn unpacking(format: &'static str) -> impl Fn(StateError) -> StateError {
    move |error| match error {
        StateError::Io(_) => StateError::Compressed { format },
        other => other,
    }
}

/// Windows PowerShell's `>` writes UTF-16 with a mark. Without one, the zero bytes give it away.
fn to_text(bytes: Vec<u8>) -> Result<String, StateError> {
    let unit = match bytes.as_slice() {
        [0xff, 0xfe, ..] | [1..=0xff, 0, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] | [0, 1..=0xff, ..] => u16::from_be_bytes,
        _ => {
            return String::from_utf8(bytes).map_err(|error| {
                let (error, offset) = (error.utf8_error(), error.utf8_error().valid_up_to());
                error.error_len().map_or(StateError::Truncated, |_| StateError::NotText { offset })
            });
        }
    };
    let (pairs, []) = bytes.as_chunks() else { return Err(StateError::Truncated) };
    let text: Result<_, _> = char::decode_utf16(pairs.iter().copied().map(unit)).collect();
    text.map_err(|_| StateError::InvalidUtf16)
}

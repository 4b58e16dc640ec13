use std::io::{self, Read as _, Write as _};

use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::api::Stack;
use crate::examples::seeded;
use crate::tools::read_state;

const EXPORT: &str =
    "{\n  \"version\": 3,\n  \"deployment\": {\"note\": \"é\", \"resources\": []}\n}";

fn error_of(bytes: &[u8]) -> String {
    decode(bytes, None).and_then(|text| read_state(&text)).unwrap_err().to_string()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    ruzstd::encoding::compress_to_vec(bytes, ruzstd::encoding::CompressionLevel::Fastest)
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let windows = format!("\u{feff}{}\r\n", EXPORT.replace('\n', "\r\n"));
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| {
        text.encode_utf16().flat_map(bytes).collect::<Vec<_>>()
    };
    for saved in [
        windows.clone().into_bytes(),
        utf16(&windows, u16::to_le_bytes),
        utf16(&windows, u16::to_be_bytes),
        utf16(EXPORT, u16::to_le_bytes),
        gzip(windows.as_bytes()),
        zstd(EXPORT.as_bytes()),
    ] {
        assert_eq!(decode(saved.as_slice(), None).unwrap(), EXPORT);
    }
    assert_eq!(read_state(EXPORT).unwrap().tool, ToolName::Pulumi);
}

#[test]
fn what_is_no_state_gets_an_error_that_says_what_it_is() {
    let half = |bytes: Vec<u8>| bytes[..bytes.len() / 2].to_vec();
    let text = |value: serde_json::Value| value.to_string().into_bytes();
    for (bytes, cause) in [
        (Vec::new(), "empty"),
        (half(EXPORT.into()), "cut short"),
        (half(gzip(EXPORT.as_bytes())), "gzip data is cut short"),
        (half(zstd(EXPORT.as_bytes())), "zstd data is cut short"),
        (b"PK\x03\x04\xff".to_vec(), "saved Terraform plan"),
        (b"{\"a\": \"\xe9\"}".to_vec(), "neither UTF-8 nor UTF-16"),
        (b"error: no stack selected".to_vec(), "not a JSON object"),
        (text(json!({"format_version": "1.2", "planned_values": {}})), "a Terraform plan"),
        (b"apiVersion: v1\nitems: []".to_vec(), "use `-o json`"),
        (text(json!([{"name": "web", "revision": "1"}])), "as `helm list` prints"),
        (text(json!({"steps": []})), "a Pulumi preview or plan"),
        (text(json!({"lineage": "a", "encrypted_data": "b"})), "encrypted"),
        (text(json!({"version": 99, "deployment": {}})), "99"),
        (text(json!({"version": 99, "lineage": "a"})), "99"),
        (text(json!({"hello": "world"})), "not a state"),
    ] {
        let error = error_of(&bytes);
        assert!(error.contains(cause), "expected {cause:?} in: {error}");
    }
}

#[test]
fn a_file_past_the_limit_is_refused_unread_and_so_is_an_endless_stream() {
    assert!(matches!(decode(io::empty(), Some(max_size() + 1)), Err(StateError::TooLarge)));
    assert!(matches!(
        decode(io::repeat(b' ').take(max_size() + 1), None),
        Err(StateError::TooLarge)
    ));
}

#[test]
fn a_state_of_another_stack_or_tool_is_refused() {
    let identity = StateIdentity {
        project: Some("shop".into()),
        stack: Some("prod".into()),
        ..<_>::default()
    };
    let state = ToolState { identity, ..read_state(EXPORT).unwrap() };
    let check =
        |spec| state.check(&Stack::example("shop", &spec)).map_err(|error| error.to_string());
    assert_eq!(
        check(json!({"tool": "pulumi", "state": {"project": "shop", "stack": "acme/shop/prod"}})),
        Ok(())
    );
    assert!(
        check(json!({"tool": "pulumi", "state": {"stack": "dev"}}))
            .unwrap_err()
            .contains("its stack is \"prod\"")
    );
    assert!(check(json!({"tool": "terraform"})).unwrap_err().contains("a state of Pulumi"));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_bytes_cause_a_panic(start in prop::sample::select(vec![&b""[..], b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xff\xfe", b"{\"deployment\":"]), rest: Vec<u8>) {
        drop(decode([start, &rest].concat().as_slice(), None).and_then(|text| read_state(&text)));
    }
}

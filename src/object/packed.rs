//! JSON that is kept for every object of a stack and is rarely read, and so is kept compressed.

use std::ops::Deref;
use std::sync::OnceLock;

use serde_json::Value;

/// The default holds null. The encoding is `MessagePack`, which gives a float back bit for bit.
#[derive(Clone, Debug, Default)]
pub struct Packed {
    bytes: Box<[u8]>,
    borrowed: OnceLock<Box<Value>>,
}

impl Packed {
    pub fn new(value: &Value) -> Self {
        // A `Value` cannot fail to be written to memory.
        let encoded = rmp_serde::to_vec(value).unwrap_or_default();
        let bytes = lz4_flex::block::compress_prepend_size(&encoded).as_slice().into();
        Self { bytes, borrowed: OnceLock::new() }
    }

    /// A copy of the value. Borrowing it instead keeps it unpacked from then on.
    pub fn value(&self) -> Value {
        let encoded = lz4_flex::block::decompress_size_prepended(&self.bytes).unwrap_or_default();
        rmp_serde::from_slice(&encoded).unwrap_or_default()
    }
}

impl From<Value> for Packed {
    fn from(value: Value) -> Self {
        Self::new(&value)
    }
}

impl Deref for Packed {
    type Target = Value;

    fn deref(&self) -> &Value {
        self.borrowed.get_or_init(|| self.value().into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn gives_back_exactly_what_was_packed() {
        let deep = (0..200).fold(json!("core"), |inner, _| json!({"a": inner}));
        let numbers = json!([u64::MAX, i64::MIN, 1.0, 0.1 + 0.2, 2.225_073_858_507_201e-308, -0.5]);
        for value in [json!(null), json!({"": [], "é\n": {}, "t": true}), numbers, deep] {
            let packed = Packed::new(&value);
            assert_eq!((&packed.value(), &*packed), (&value, &value));
        }
        assert_eq!(Packed::default().value(), Value::Null);
    }
}

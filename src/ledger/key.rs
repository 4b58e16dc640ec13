//! The Secret that holds the key of the ledger's digests.

use k8s_openapi::ByteString;

use crate::k8s::{SecretData, SecretError, SharedSecret, random_bytes};
use crate::object::Key;

const FIELD: &str = "key";
const LENGTH: usize = 32;

pub struct DigestKey;

impl SharedSecret for DigestKey {
    type Value = Key;
    const NAME: &'static str = "driftgate-key";

    fn generate(&self) -> Result<SecretData, SecretError> {
        let key = random_bytes::<LENGTH>()?;
        Ok(SecretData::from([(FIELD.to_owned(), ByteString(key.to_vec()))]))
    }

    fn read(&self, data: &SecretData) -> Result<Key, SecretError> {
        let key = data.get(FIELD).filter(|ByteString(key)| key.len() >= LENGTH);
        key.map(|ByteString(key)| Key::new(key))
            .ok_or(SecretError::Malformed { field: FIELD, expected: "at least 32 bytes" })
    }
}

//! Encrypts a message to one recipient: X25519, HKDF-SHA-256 and ChaCha20-Poly1305.
//!
//! Both sides make a key pair for the one message and never store it. That an envelope is the
//! server's is for the admission policy to ensure, which lets nobody else answer a request.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce};
use ring::agreement::{EphemeralPrivateKey, UnparsedPublicKey, X25519, agree_ephemeral};
use ring::error::Unspecified;
use ring::hkdf::{HKDF_SHA256, Salt};
use ring::rand::SystemRandom;

const PURPOSE: &[u8] = b"driftgate before-images 1";
const KEY_LENGTH: usize = 32;

#[derive(Debug, thiserror::Error)]
#[error("a key or an envelope is malformed, or they do not belong together")]
pub struct EnvelopeError;

impl From<Unspecified> for EnvelopeError {
    fn from(_: Unspecified) -> Self {
        Self
    }
}

pub struct Recipient {
    private: EphemeralPrivateKey,
    public: Vec<u8>,
}

impl Recipient {
    pub fn new() -> Result<Self, EnvelopeError> {
        let private = EphemeralPrivateKey::generate(&X25519, &SystemRandom::new())?;
        Ok(Self { public: private.compute_public_key()?.as_ref().to_vec(), private })
    }

    /// What to [`seal`] to.
    pub fn key(&self) -> String {
        BASE64_STANDARD.encode(&self.public)
    }

    pub fn open(self, envelope: &str) -> Result<Vec<u8>, EnvelopeError> {
        let mut envelope = BASE64_STANDARD.decode(envelope).map_err(|_| EnvelopeError)?;
        let (sender, sealed) = envelope.split_at_mut_checked(KEY_LENGTH).ok_or(EnvelopeError)?;
        let key = agree(self.private, sender, [sender, &self.public])?;
        Ok(key.open_in_place(nonce(), Aad::empty(), sealed)?.to_vec())
    }
}

/// The sender's public key and the ciphertext, in base64.
pub fn seal(recipient: &str, mut message: Vec<u8>) -> Result<String, EnvelopeError> {
    let recipient = BASE64_STANDARD.decode(recipient).map_err(|_| EnvelopeError)?;
    let Recipient { private, public } = Recipient::new()?;
    let key = agree(private, &recipient, [&public, &recipient])?;
    key.seal_in_place_append_tag(nonce(), Aad::empty(), &mut message)?;
    Ok(BASE64_STANDARD.encode([public, message].concat()))
}

/// `parties` are the public keys of the sender and the recipient.
fn agree(
    own: EphemeralPrivateKey,
    peer: &[u8],
    parties: [&[u8]; 2],
) -> Result<LessSafeKey, Unspecified> {
    agree_ephemeral(own, &UnparsedPublicKey::new(&X25519, peer), |shared| {
        let secret = Salt::new(HKDF_SHA256, PURPOSE).extract(shared);
        secret.expand(&parties, &CHACHA20_POLY1305).map(|key| LessSafeKey::new(key.into()))
    })?
}

/// A key seals one message, so a fixed nonce is never used twice with it.
fn nonce() -> Nonce {
    Nonce::assume_unique_for_key([0; NONCE_LEN])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_recipient_opens_an_envelope() {
        let (recipient, other) = (Recipient::new().unwrap(), Recipient::new().unwrap());
        let envelope = seal(&recipient.key(), b"hunter2".to_vec()).unwrap();
        assert!(other.open(&envelope).is_err());
        assert_eq!(recipient.open(&envelope).unwrap(), b"hunter2");
    }

    #[test]
    fn what_is_no_key_or_no_envelope_is_an_error() {
        for text in ["", "not base64", "c2hvcnQ=", &BASE64_STANDARD.encode([0; KEY_LENGTH])] {
            assert!(seal(text, Vec::new()).is_err(), "{text}");
            assert!(Recipient::new().unwrap().open(text).is_err(), "{text}");
        }
    }
}

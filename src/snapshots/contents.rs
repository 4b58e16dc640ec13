//! Which objects some pieces are the images of.

use std::collections::BTreeMap;
use std::io::Read as _;

use flate2::read::GzDecoder;
use k8s_openapi::ByteString;

use super::{MAX_SNAPSHOT, Pieces};
use crate::object::{Object, ObjectRef};

/// `None` if one of the images is not whole, since nothing then says whose its pieces are.
pub fn objects(pieces: &Pieces) -> Option<Vec<ObjectRef>> {
    let mut images = BTreeMap::<_, BTreeMap<usize, _>>::new();
    for (name, ByteString(piece)) in pieces {
        let (image, index) = name.rsplit_once('-')?;
        images.entry(image).or_default().insert(index.parse().ok()?, piece.as_slice());
    }
    let object = |pieces: BTreeMap<_, &[u8]>| {
        let (packed, mut json) = (pieces.into_values().collect::<Vec<_>>().concat(), Vec::new());
        GzDecoder::new(packed.as_slice()).take(MAX_SNAPSHOT).read_to_end(&mut json).ok()?;
        Some(Object::parse(serde_json::from_slice(&json).ok()?).ok()?.id)
    };
    images.into_values().map(object).collect()
}

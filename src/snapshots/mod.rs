//! Snapshots, which messages call before-images: each object as it was stored when a deploy first changed it.
//!
//! They hold Secrets' data, so they are Secrets themselves, in the ledger's namespace. No deployer
//! may read those: the namespace also holds the server's keys and other stacks' snapshots. The server
//! hands a stack's own over through a request, in an `envelope` that only the requester can open.

mod envelope;
mod store;

use std::collections::BTreeMap;
use std::io::{self, Read as _, Write as _};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::envelope::{Recipient, seal};
pub use self::store::{KEPT_DEPLOYS, STACK_LABEL, Store};
use crate::api::Deploy;
use crate::object::{Object, ObjectRef, ResourceVersion, Uid, sha256};

/// Half of what a Secret holds, so that one also fits in a request's status, encoded twice.
const MAX_PIECE: usize = 512 << 10;
/// More than the JSON of any object that an API server stores.
const MAX_SNAPSHOT: u64 = 16 << 20;

/// Pieces of gzipped JSON, by the names of their Secrets.
pub type Pieces = BTreeMap<String, ByteString>;

/// As many pieces as fit in the answer to one request.
#[derive(Serialize, Deserialize)]
pub struct Page {
    pub pieces: Pieces,
    pub more: bool,
}

/// Which object, at which version, before which deploy.
#[derive(Clone, Copy)]
pub struct SnapshotId<'a> {
    pub stack: &'a str,
    pub deploy: Deploy,
    pub uid: &'a Uid,
    pub base: ResourceVersion,
}

/// A uid is any text that its API server likes, so a piece's name has its hash.
fn digest(uid: &Uid) -> String {
    sha256(&[uid.as_str()]).chars().take(20).collect()
}

/// The [`digest`] in a piece's name.
fn digest_in(name: &str) -> Option<&str> {
    name.rsplit('-').nth(2)
}

impl SnapshotId<'_> {
    fn name(self, piece: usize) -> String {
        let uid = digest(self.uid);
        format!("{}.image-{}-{uid}-{}-{piece}", self.stack, self.deploy, self.base.0)
    }

    pub fn pack(self, json: &[u8]) -> io::Result<Pieces> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(json)?;
        let packed = encoder.finish()?;
        let pieces = packed.chunks(MAX_PIECE).enumerate();
        Ok(pieces.map(|(index, piece)| (self.name(index), ByteString(piece.to_vec()))).collect())
    }

    /// `None` unless all its pieces are there and whole, which gzip's checksum tells.
    pub fn unpack(self, pieces: &Pieces) -> Option<Value> {
        let own = (0..pieces.len()).map_while(|index| pieces.get(&self.name(index)));
        decompress(own)
    }
}

fn decompress<'a>(pieces: impl Iterator<Item = &'a ByteString>) -> Option<Value> {
    let packed: Vec<u8> = pieces.flat_map(|ByteString(piece)| piece).copied().collect();
    let mut json = Vec::new();
    GzDecoder::new(packed.as_slice()).take(MAX_SNAPSHOT).read_to_end(&mut json).ok()?;
    serde_json::from_slice(&json).ok()
}

/// Which objects these are the snapshots of. `None` if a snapshot is not whole, since nothing then
/// says whose its pieces are.
pub fn objects_in(pieces: &Pieces) -> Option<Vec<ObjectRef>> {
    let mut snapshots = BTreeMap::<_, BTreeMap<usize, _>>::new();
    for (name, piece) in pieces {
        let (snapshot, index) = name.rsplit_once('-')?;
        snapshots.entry(snapshot).or_default().insert(index.parse().ok()?, piece);
    }
    let object = |pieces: BTreeMap<_, _>| Object::parse(decompress(pieces.into_values())?).ok();
    snapshots.into_values().map(|pieces| Some(object(pieces)?.id)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_image_too_large_for_one_secret_comes_back_only_if_all_its_pieces_do() {
        let mut random = fastrand::Rng::with_seed(7);
        let noise: String = (0..800_000).map(|_| random.alphanumeric()).collect();
        let (object, uid) = (json!({"data": noise}), Uid::from("a/b"));
        let id =
            SnapshotId { stack: "shop", deploy: Deploy(2), uid: &uid, base: ResourceVersion(9) };
        let mut pieces = id.pack(object.to_string().as_bytes()).unwrap();
        assert_eq!(pieces.len(), 2);
        assert_eq!(id.unpack(&pieces), Some(object));
        assert_eq!(SnapshotId { base: ResourceVersion(10), ..id }.unpack(&pieces), None);
        pieces.pop_last();
        assert_eq!(id.unpack(&pieces), None);
    }
}

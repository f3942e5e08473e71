//! Digests of several parts. They are stored, so none of this may change.

use aws_lc_rs::digest::{SHA256, digest};

pub type Digest = [u8; 32];

/// SHA-256 over parts that stay distinct: "a:" and "b" is not "a" and ":b".
pub struct Hasher(pub(super) Vec<u8>);

impl Default for Hasher {
    fn default() -> Self {
        Self(Vec::with_capacity(128))
    }
}

impl Hasher {
    pub fn part(&mut self, part: impl AsRef<[u8]>) -> &mut Self {
        let part = part.as_ref();
        self.0.extend_from_slice(&(part.len() as u64).to_be_bytes());
        self.0.extend_from_slice(part);
        self
    }

    pub fn finish(&self) -> Digest {
        let mut bytes = Digest::default();
        bytes.copy_from_slice(digest(&SHA256, &self.0).as_ref());
        bytes
    }
}

//! SHA-256 hashes, which identify a page's content, a token or a request's body.
//!
//! A hash is 32 bytes in the log and 64 hexadecimal digits everywhere else. The core stores hashes,
//! and clients present them as bases.

use std::fmt;
use std::str::FromStr;

use minicbor::{Decode, Encode};
use serde::{Serialize, Serializer};
use sha2::Digest;

use crate::Refusal;

/// A SHA-256 hash, written as 64 hexadecimal digits.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(transparent)]
pub struct Sha256(#[cbor(n(0), with = "minicbor::bytes")] pub [u8; 32]);

impl Sha256 {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self::of_parts(&[bytes.as_ref()])
    }

    /// Hashes the parts as if they were joined, so that a caller need not copy them into one
    /// buffer.
    #[doc(hidden)]
    pub fn of_parts(parts: &[&[u8]]) -> Self {
        let hasher = parts.iter().fold(sha2::Sha256::new(), Digest::chain_update);
        Self(hasher.finalize().into())
    }
}

/// Hashes bytes that are too many to hold at once.
#[derive(Default)]
pub struct Hashing(sha2::Sha256);

impl Hashing {
    pub fn add(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.update(bytes);
    }

    pub fn finish(self) -> Sha256 {
        Sha256(self.0.finalize().into())
    }
}

impl FromStr for Sha256 {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let mut bytes = [0; 32];
        // The text is not echoed: it may be a token given by mistake.
        const_hex::decode_to_slice(text, &mut bytes)
            .map_err(|_| Refusal::invalid("a SHA-256 is 64 hexadecimal digits"))?;
        Ok(Self(bytes))
    }
}

impl fmt::Display for Sha256 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(const_hex::Buffer::<32>::new().format(&self.0))
    }
}

impl fmt::Debug for Sha256 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Sha256 {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

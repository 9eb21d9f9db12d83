//! Typed keys. A table names the type of its key, so the compiler refuses a lookup by anything
//! else.
//!
//! A key is stored as bytes that sort as its values do. A key of several parts is a pair, which may
//! hold further pairs. These bytes are in `state.redb`, so changing them means raising
//! `State::SCHEMA`.
//!
//! Every table and span encodes its keys through [`Key`].

use std::sync::Arc;

use memhold_model::{AgentName, Path, Revision, Sha256};
use smallvec::SmallVec;

/// A key as a table stores it.
pub type KeyBytes = Arc<[u8]>;

/// Each write makes several keys of parts, so the usual ones take no memory of their own.
type Joined = SmallVec<[u8; 96]>;

/// A value by which a table with keys of type `K` can be searched.
pub trait Key<K> {
    /// Text has no fixed length, so a NUL ends it when another part follows.
    const IS_TEXT: bool = false;

    /// Returns the bytes of the key.
    fn encode(&self) -> impl AsRef<[u8]>;

    /// Returns the same bytes in the form that a table keeps.
    fn to_shared(&self) -> KeyBytes {
        self.encode().as_ref().into()
    }
}

/// A path or an agent's name that is already in the folded form in which keys compare.
#[derive(Clone, Copy)]
pub struct Folded<'a>(pub &'a str);

macro_rules! keys {
    ($($value:ty => $key:ty, is_text: $is_text:literal, |$it:ident| $bytes:expr;)*) => {$(
        impl Key<$key> for $value {
            const IS_TEXT: bool = $is_text;

            fn encode(&self) -> impl AsRef<[u8]> {
                let $it = self;
                $bytes
            }
        }
    )*};
}

keys! {
    () => (), is_text: false, |_only| [];
    bool => bool, is_text: false, |flag| [u8::from(*flag)];
    u8 => u8, is_text: false, |byte| [*byte];
    u64 => u64, is_text: false, |number| number.to_be_bytes();
    Revision => Revision, is_text: false, |revision| revision.0.to_be_bytes();
    Sha256 => Sha256, is_text: false, |hash| hash.0;
    [u8] => KeyBytes, is_text: false, |bytes| bytes;
    str => String, is_text: true, |text| text;
    AgentName => AgentName, is_text: true, |name| name.key();
    Folded<'_> => AgentName, is_text: true, |name| name.0;
    Folded<'_> => Path, is_text: true, |path| path.0;
}

impl Key<Path> for Path {
    const IS_TEXT: bool = true;

    fn encode(&self) -> impl AsRef<[u8]> {
        self.key()
    }

    /// A path shares its key with the table, which spares each write a copy.
    fn to_shared(&self) -> KeyBytes {
        self.key_bytes()
    }
}

impl<K, T: Key<K> + ?Sized> Key<K> for &T {
    const IS_TEXT: bool = T::IS_TEXT;

    fn encode(&self) -> impl AsRef<[u8]> {
        T::encode(self)
    }

    fn to_shared(&self) -> KeyBytes {
        T::to_shared(self)
    }
}

/// Returns the bytes of a pair whose first part is `first`, and whose second is encoded as
/// `second`.
pub(super) fn join<K, T: Key<K>>(first: &T, second: &[u8]) -> Joined {
    let mut joined = Joined::from_slice(first.encode().as_ref());
    if T::IS_TEXT {
        joined.push(0);
    }
    joined.extend_from_slice(second);
    joined
}

/// Returns the path with which a key of several parts begins, spelled as its key is.
pub(crate) fn leading_path(key: &[u8]) -> Path {
    let path = key.split(|byte| *byte == 0).next().unwrap_or_default();
    Path::from_key(&String::from_utf8_lossy(path))
}

impl<K, L, A: Key<K>, B: Key<L>> Key<(K, L)> for (A, B) {
    const IS_TEXT: bool = B::IS_TEXT;

    fn encode(&self) -> impl AsRef<[u8]> {
        join(&self.0, self.1.encode().as_ref())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes<K>(key: impl Key<K>) -> Vec<u8> {
        key.to_shared().to_vec()
    }

    /// Tables that a release stored are read with these bytes.
    #[test]
    fn a_nul_ends_text_that_another_part_follows() {
        let (ann, page) = (AgentName::parse("Ann").unwrap(), Path::parse("A/b").unwrap());
        assert_eq!(bytes((&ann, &page)), b"ann\0a/b");
        assert_eq!(bytes(((&page, true), Revision(2))), b"a/b\0\x01\0\0\0\0\0\0\0\x02");
        assert_eq!(bytes(((b's', "Run"), Revision(2))), b"sRun\0\0\0\0\0\0\0\0\x02");
        assert_eq!(bytes((1_u64, (&ann, "id"))), b"\0\0\0\0\0\0\0\x01ann\0id");
    }
}

//! Counting a reply against its agent until the connection has taken it.
//!
//! The HTTP library keeps a reply's bytes for as long as the client does not read. So each piece
//! carries its share of the budget, which is given back when the library lets go of the piece.

use std::sync::Arc;

use axum::body::Bytes;
use memhold_engine::{Account, Part, Share};

struct Unsent<H> {
    bytes: Bytes,
    _share: Share,
    _with_it: H,
}

impl<H> AsRef<[u8]> for Unsent<H> {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Charges a piece of a reply to an account, and keeps `with_it` for as long as the piece.
pub fn charged(account: &Arc<Account>, bytes: Bytes, with_it: impl Send + 'static) -> Bytes {
    let _share = account.charge(Part::Unsent, bytes.len());
    Bytes::from_owner(Unsent { bytes, _share, _with_it: with_it })
}

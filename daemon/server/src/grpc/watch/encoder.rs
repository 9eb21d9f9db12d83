//! Encodes the replies of watches. An event is encoded once for all the watches that it goes to.

use memhold_core::events::EventId;
use memhold_engine::read::{Side, VisibleEvent};
use memhold_model::Revision;
use prost::Message;
use prost::bytes::BufMut;
use quick_cache::sync::Cache;
use tonic::Status;
use tonic::codegen::Bytes;

use crate::wire::{PREFIX_BYTES, ToWire};

const CACHED_EVENTS: usize = 8192;

/// A reply whose events are already encoded. On the wire it is the same as `v1::WatchResponse`.
#[derive(Message)]
pub struct EncodedReply {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    events: Vec<Bytes>,
    #[prost(uint64, tag = "2")]
    revision: u64,
}

/// Events that have the same key look the same on the wire.
pub fn key(shown: &VisibleEvent) -> (EventId, Side) {
    (shown.entry.id(), shown.side)
}

pub struct Encoder(Cache<(EventId, Side), Bytes>);

impl Encoder {
    pub fn new() -> Self {
        Self(Cache::new(CACHED_EVENTS))
    }

    pub fn reply(&self, events: &[VisibleEvent], revision: Revision) -> EncodedReply {
        let events = events.iter().map(|shown| self.event(shown)).collect();
        EncodedReply { events, revision: revision.0 }
    }

    fn event(&self, shown: &VisibleEvent) -> Bytes {
        self.0.get(&key(shown)).unwrap_or_else(|| {
            let bytes = Bytes::from(shown.to_wire().encode_to_vec());
            self.0.insert(key(shown), bytes.clone());
            bytes
        })
    }
}

/// Encodes a message after its prefix, in a buffer of just that size.
pub fn framed(message: &impl Message) -> Result<Bytes, Status> {
    let size = message.encoded_len();
    let mut framed = Vec::with_capacity(PREFIX_BYTES + size);
    framed.put_u8(0);
    framed.put_u32(size as u32);
    message.encode(&mut framed).map_err(|error| Status::internal(error.to_string()))?;
    Ok(framed.into())
}

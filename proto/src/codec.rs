//! Prost's codec, with a bound on what a message can cost to decode.
//!
//! An empty item of a list is two bytes on the wire and over a hundred in memory, so a message that
//! is within gRPC's size limit could otherwise take hundreds of megabytes.

use std::any::TypeId;
use std::marker::PhantomData;

use prost::Message;
use prost::bytes::Buf;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use tonic::Status;
use tonic::codec::{Codec, DecodeBuf, Decoder};
use tonic_prost::{ProstCodec, ProstEncoder};

use crate::v1::{CommitEachRequest, CommitStreamRequest};

/// This is far more than any list in a valid request or reply has.
const FIELDS: usize = 100_000;

#[derive(Default)]
pub struct Bounded<T, U>(ProstCodec<T, U>);

impl<T: Message + Send + 'static, U: Message + Default + Send + 'static> Codec for Bounded<T, U> {
    type Encode = T;
    type Decode = U;
    type Encoder = ProstEncoder<T>;
    type Decoder = BoundedDecoder<U>;

    fn encoder(&mut self) -> Self::Encoder {
        self.0.encoder()
    }

    fn decoder(&mut self) -> Self::Decoder {
        BoundedDecoder(PhantomData)
    }
}

pub struct BoundedDecoder<U>(PhantomData<U>);

impl<U: Message + Default + 'static> Decoder for BoundedDecoder<U> {
    type Item = U;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<U>, Status> {
        let message = decode(buffer.chunk());
        buffer.advance(buffer.remaining());
        message.map(Some)
    }
}

/// Decodes a whole message, unless it has too many items.
pub fn decode<U: Message + Default + 'static>(bytes: &[u8]) -> Result<U, Status> {
    // Only these requests have a list of messages below their top level.
    let nested = [TypeId::of::<CommitStreamRequest>(), TypeId::of::<CommitEachRequest>()];
    let depth = usize::from(nested.contains(&TypeId::of::<U>()));
    if bytes.len() > 2 * FIELDS && count_fields(bytes, depth) > FIELDS {
        return Err(Status::out_of_range(format!("the message has over {FIELDS} items")));
    }
    U::decode(bytes).map_err(|error| Status::invalid_argument(error.to_string()))
}

/// Stops at anything malformed, where decoding will stop too.
fn count_fields(mut bytes: &[u8], depth: usize) -> usize {
    let mut count = 0;
    while let Ok((tag, kind)) = decode_key(&mut bytes) {
        let mut inner = bytes;
        if skip_field(kind, tag, &mut bytes, DecodeContext::default()).is_err() {
            break;
        }
        count += 1;
        if depth > 0 && kind == WireType::LengthDelimited && decode_varint(&mut inner).is_ok() {
            count += count_fields(&inner[..inner.len() - bytes.len()], depth - 1);
        }
    }
    count
}

//! Cutting a request's body into gRPC messages.
//!
//! tonic would do that too, but only after it has made room for whatever length a message claims, and
//! its buffer stays that large for as long as a stream lasts. Here the length is checked and charged
//! first, and each message has memory of its own. A compressed message is charged for the length that
//! it claims to have when it is unpacked, and may not exceed that.

use std::io::Read;
use std::sync::Arc;

use flate2::bufread::GzDecoder;
use http_body_util::BodyExt;
use memhold_engine::{Account, Part, Share};
use memhold_model::{Refusal, limits};
use prost::bytes::{Buf, BufMut, Bytes, BytesMut};
use tonic::Status;
use tonic::body::Body;

use crate::wire::{PREFIX_BYTES, refusal};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// The flag of a message that is compressed with gzip.
const COMPRESSED: u8 = 1;

/// One message, with its prefix.
pub struct Framed {
    pub bytes: Bytes,
    /// Only a large message has this. Small ones are covered by the limit on calls.
    pub share: Option<Share>,
}

impl Framed {
    /// Returns the length that a compressed message claims to have. gzip ends with it.
    fn claimed_size(&self) -> Option<usize> {
        let packed = self.bytes.get(PREFIX_BYTES..).filter(|_| self.bytes[0] == COMPRESSED)?;
        // Other bytes claim nothing, and are refused for not being gzip.
        let packed = packed.strip_prefix(&GZIP_MAGIC)?;
        Some(u32::from_le_bytes(*packed.last_chunk()?) as usize)
    }

    /// Returns the message without compression, and with its prefix.
    pub fn unpacked(&self) -> Result<Bytes, Status> {
        let flaw = |why: &str| refusal::status(Refusal::invalid(format!("the request {why}")));
        let packed = match self.bytes.split_at_checked(PREFIX_BYTES) {
            Some(([0, ..], _)) => return Ok(self.bytes.clone()),
            Some(([COMPRESSED, ..], packed)) => packed,
            Some(_) => return Err(flaw("has a message with an unknown flag")),
            None => return Err(flaw("has no message")),
        };
        let size = self.claimed_size().unwrap_or_default();
        let mut plain = Vec::with_capacity(PREFIX_BYTES + size);
        plain.put_u8(0);
        plain.put_u32(size as u32);
        let mut unpacking = GzDecoder::new(packed).take(size as u64 + 1);
        let is_whole = packed.is_empty()
            || (unpacking.read_to_end(&mut plain).is_ok_and(|read| read == size)
                && unpacking.into_inner().into_inner().is_empty());
        is_whole.then(|| plain.into()).ok_or_else(|| flaw("is not one whole stream of gzip"))
    }

    pub fn decode<M: prost::Message + Default + 'static>(&self) -> Result<M, Status> {
        memhold_proto::decode(&self.unpacked()?[PREFIX_BYTES..])
    }
}

pub struct Messages {
    body: Body,
    account: Arc<Account>,
    /// The size of the largest message that is accepted.
    most_bytes: usize,
    /// What has come and is yet to be looked at.
    unread: Bytes,
    /// The start of a message that has not all come.
    partial: BytesMut,
    share: Option<Share>,
}

/// The size of the message that these bytes begin, with its prefix, if they hold all of that.
fn framed_size(bytes: &[u8]) -> Option<usize> {
    Some(PREFIX_BYTES + bytes.get(1..PREFIX_BYTES)?.get_u32() as usize)
}

impl Messages {
    pub fn new(body: Body, account: Arc<Account>, most_bytes: usize) -> Self {
        let (unread, partial, share) = Default::default();
        Self { body, account, most_bytes, unread, partial, share }
    }

    /// Gives the next message, or `None` at the end. Nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> Result<Option<Framed>, Status> {
        loop {
            if let Some(framed) = self.cut()? {
                return self.with_room_to_unpack(framed).map(Some).map_err(refusal::status);
            }
            match self.body.frame().await.transpose()? {
                Some(frame) => self.unread = frame.into_data().unwrap_or_default(),
                None if self.partial.is_empty() => return Ok(None),
                None => {
                    return Err(Status::internal("the request ends in the middle of a message"));
                }
            }
        }
    }

    /// Gives the whole body as one message, for a request that has no prefix of its own.
    pub async fn whole(mut self, is_compressed: bool) -> Result<Framed, Status> {
        let mut room = http_body::Body::size_hint(&self.body).lower() as usize;
        self.partial.put_bytes(0, PREFIX_BYTES);
        self.make_room(room).map_err(refusal::status)?;
        while let Some(frame) = self.body.frame().await.transpose()? {
            let part = frame.into_data().unwrap_or_default();
            let size = self.partial.len() - PREFIX_BYTES + part.len();
            if size > room {
                room = (2 * room).min(self.most_bytes).max(size);
                self.make_room(room).map_err(refusal::status)?;
            }
            self.partial.put(part);
        }
        let mut bytes = std::mem::take(&mut self.partial);
        let (mut prefix, message) = bytes.split_at_mut(PREFIX_BYTES);
        prefix.put_u8(if is_compressed { COMPRESSED } else { 0 });
        prefix.put_u32(message.len() as u32);
        let framed = Framed { bytes: bytes.freeze(), share: self.share.take() };
        self.with_room_to_unpack(framed).map_err(refusal::status)
    }

    fn with_room_to_unpack(&self, mut framed: Framed) -> memhold_core::Result<Framed> {
        if let Some(size) = framed.claimed_size() {
            framed.share = None;
            framed.share = self.take_share(size, framed.bytes.len())?;
        }
        Ok(framed)
    }

    /// Takes a whole message from what has come, or else keeps all that has.
    fn cut(&mut self) -> Result<Option<Framed>, Status> {
        let is_here = |size: &usize| *size <= self.unread.len().min(limits::SMALL_BYTES);
        if let Some(size) =
            framed_size(&self.unread).filter(|it| self.partial.is_empty() && is_here(it))
        {
            return Ok(Some(Framed { bytes: self.unread.split_to(size), share: None }));
        }
        let had_prefix = self.partial.len() >= PREFIX_BYTES;
        self.fill(PREFIX_BYTES);
        let Some(size) = framed_size(&self.partial) else { return Ok(None) };
        if !had_prefix {
            self.make_room(size - PREFIX_BYTES).map_err(refusal::status)?;
        }
        self.fill(size);
        let is_whole = self.partial.len() == size;
        Ok(is_whole.then(|| Framed {
            bytes: std::mem::take(&mut self.partial).freeze(),
            share: self.share.take(),
        }))
    }

    /// Checks the size of a message, and charges it with the `more` that is held for it.
    fn take_share(&self, bytes: usize, more: usize) -> memhold_core::Result<Option<Share>> {
        limits::check("the request", bytes, self.most_bytes, "bytes")
            .inspect_err(|why| self.account.note_refusal(why))?;
        let is_large = bytes.max(more) > limits::SMALL_BYTES;
        is_large.then(|| self.account.take(Part::Arriving, bytes + more)).transpose()
    }

    /// Makes room for the partial message to have this many bytes after its prefix.
    fn make_room(&mut self, bytes: usize) -> memhold_core::Result<()> {
        self.share = None;
        self.share = self.take_share(bytes, 0)?;
        self.partial.reserve(PREFIX_BYTES + bytes - self.partial.len());
        Ok(())
    }

    /// Adds what has come to the partial message, until that has `size` bytes.
    fn fill(&mut self, size: usize) {
        let wanted = size.saturating_sub(self.partial.len()).min(self.unread.len());
        self.partial.put(self.unread.split_to(wanted));
    }
}

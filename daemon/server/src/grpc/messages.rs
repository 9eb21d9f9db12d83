//! Cutting a request's body into gRPC messages.
//!
//! tonic would do that too, but only after it has made room for whatever length a message claims, and
//! its buffer stays that large for as long as a stream lasts. Here the length is checked and charged
//! first, and each message has memory of its own.

use std::sync::Arc;

use http_body_util::BodyExt;
use memhold_engine::{Account, Part, Share};
use memhold_model::limits;
use prost::bytes::{Buf, BufMut, Bytes, BytesMut};
use tonic::Status;
use tonic::body::Body;

use crate::wire::refusal;

/// A flag for compression and a length come before each message.
pub const PREFIX_BYTES: usize = 5;

/// One message, with its prefix.
pub struct Framed {
    pub bytes: Bytes,
    /// Only a large message has this. Small ones are covered by the limit on calls.
    pub share: Option<Share>,
}

impl Framed {
    pub fn decode<M: prost::Message + Default + 'static>(&self) -> Result<M, Status> {
        match self.bytes.split_at_checked(PREFIX_BYTES) {
            Some(([0, ..], message)) => memhold_proto::decode(message),
            Some(_) => Err(Status::unimplemented("a message cannot be compressed")),
            None => Err(Status::internal("the request has no message")),
        }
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
                return Ok(Some(framed));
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
            self.make_room(size).map_err(refusal::status)?;
        }
        self.fill(size);
        let is_whole = self.partial.len() == size;
        Ok(is_whole.then(|| Framed {
            bytes: std::mem::take(&mut self.partial).freeze(),
            share: self.share.take(),
        }))
    }

    fn make_room(&mut self, size: usize) -> memhold_core::Result<()> {
        let bytes = size - PREFIX_BYTES;
        limits::check("the request", bytes, self.most_bytes, "bytes")
            .inspect_err(|why| self.account.note_refusal(why))?;
        if bytes > limits::SMALL_BYTES {
            self.share = Some(self.account.take(Part::Arriving, bytes)?);
        }
        self.partial.reserve(bytes);
        Ok(())
    }

    /// Adds what has come to the partial message, until that has `size` bytes.
    fn fill(&mut self, size: usize) {
        let wanted = size.saturating_sub(self.partial.len()).min(self.unread.len());
        self.partial.put(self.unread.split_to(wanted));
    }
}

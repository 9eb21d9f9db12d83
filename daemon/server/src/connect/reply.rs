//! Turns a service's gRPC reply into the form that its request had.

use std::sync::Arc;

use axum::body::Bytes;
use axum::http::{HeaderValue, Response, header};
use futures_util::stream;
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody};
use memhold_engine::{Account, Engine, Part};
use memhold_model::limits;
use prost::bytes::Buf;
use serde_json::json;
use tonic::body::Body;
use tonic::{Code, Status};

use super::form::{Form, Framing};
use super::{error, json};
use crate::wire::{PREFIX_BYTES, framed, refusal};

/// The flag of the envelope that ends a stream.
const END_OF_STREAM: u8 = 2;

/// Gives a reply's next messages, or `None` once it has ended well.
async fn next_messages(body: &mut Body) -> Result<Option<Bytes>, Status> {
    match body.frame().await.transpose()?.map(Frame::into_data) {
        Some(Ok(messages)) => Ok(Some(messages)),
        Some(Err(frame)) => {
            let status = frame.trailers_ref().and_then(Status::from_header_map);
            status.filter(|it| it.code() != Code::Ok).map_or(Ok(None), Err)
        }
        None => Ok(None),
    }
}

impl Form {
    fn respond(&self, body: Body) -> Response<Body> {
        let mut response = Response::new(body);
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(self.reply_type()));
        headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        if self.framing != Framing::Unary {
            // nginx would otherwise hold a watch's events back.
            headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
        }
        response
    }

    /// Returns the last part of a stream. Lines have one only if the stream fails.
    fn ending(&self, failure: Option<&Status>) -> Bytes {
        let end = failure.map_or(json!({}), |status| json!({ "error": error::to_json(status) }));
        match self.framing {
            Framing::Envelopes => framed(END_OF_STREAM, end.to_string().as_bytes()),
            _ if failure.is_some() => format!("{end}\n").into(),
            _ => Bytes::new(),
        }
    }

    /// Answers a call that has failed before its first reply.
    pub(super) fn failure(&self, status: &Status) -> Response<Body> {
        match self.framing {
            Framing::Envelopes => self.respond(Body::new(Full::new(self.ending(Some(status))))),
            _ => error::response(error::http_status(status), status),
        }
    }

    /// A service never splits a message between two parts of its reply.
    fn to_json(&self, mut messages: Bytes) -> Result<Bytes, Status> {
        let split = || Status::internal("a reply ends in the middle of a message");
        let mut text = Vec::new();
        while !messages.is_empty() {
            let size = messages.get(1..PREFIX_BYTES).ok_or_else(split)?.get_u32() as usize;
            let message = messages.get(PREFIX_BYTES..PREFIX_BYTES + size).ok_or_else(split)?;
            let start = text.len();
            json::write(self.method.output(), message, &mut text)?;
            if self.has_envelopes() {
                let line = text.split_off(start);
                text.extend(framed(0, &line));
            }
            messages.advance(PREFIX_BYTES + size);
        }
        // The budget counts the text's length, so it must not keep more room than that.
        Ok(text.into_boxed_slice().into())
    }

    async fn next_part(
        &self,
        body: &mut Body,
        engine: &Engine,
        account: &Arc<Account>,
    ) -> Result<Option<Bytes>, Status> {
        let Some(messages) = next_messages(body).await? else { return Ok(None) };
        match (self.is_json, self.framing) {
            (false, Framing::Unary) => Ok(messages.slice(PREFIX_BYTES.min(messages.len())..)),
            (false, _) => Ok(messages),
            (true, _) if messages.len() <= limits::SMALL_BYTES => self.to_json(messages),
            (true, _) => {
                let (form, share) = (self.clone(), account.charge(Part::Unsent, messages.len()));
                let work = engine.prepare(account.clone(), move || (form.to_json(messages), share));
                work.await.map_err(refusal::status)?.0
            }
        }
        .map(Some)
    }

    /// Translates a reply. A refusal stays as it is, since the relay has yet to look at it.
    pub async fn reply(
        self,
        reply: Response<Body>,
        engine: Engine,
        account: Arc<Account>,
    ) -> Result<Response<Body>, Status> {
        if Status::from_header_map(reply.headers()).is_some() {
            return Ok(reply);
        }
        let (head, mut body) = reply.into_parts();
        if self.framing == Framing::Unary {
            let message = self.next_part(&mut body, &engine, &account).await?;
            let mut response = self.respond(Body::new(Full::new(message.unwrap_or_default())));
            *response.extensions_mut() = head.extensions;
            return Ok(response);
        }
        let start = Some((self.clone(), body, engine, account));
        let parts = stream::unfold(start, async |going| {
            let (form, mut body, engine, account) = going?;
            Some(match form.next_part(&mut body, &engine, &account).await {
                Ok(Some(part)) => (part, Some((form, body, engine, account))),
                ended => (form.ending(ended.err().as_ref()), None),
            })
        });
        let frames = stream::StreamExt::map(parts, |part| Ok::<_, Status>(Frame::data(part)));
        Ok(self.respond(Body::new(StreamBody::new(frames))))
    }
}

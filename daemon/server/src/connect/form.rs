//! Which call a request is for, and how it and its reply are written. All of it comes from the
//! protocol's descriptor, so a new call needs nothing here.

use std::collections::HashMap;
use std::sync::LazyLock;

use axum::http::request::Parts;
use axum::http::{Method, header};
use memhold_model::limits;
use prost::Message;
use prost_reflect::{DescriptorPool, MethodDescriptor};
use prost_types::FileDescriptorSet;
use tonic::Status;

use super::json;

pub(super) const JSON: &str = "application/json";
const LINES: &str = "application/x-ndjson";
const STREAM_ENCODING: &str = "connect-content-encoding";

/// Each call by its path. It is made when the first is asked for, since most daemons never need it.
static METHODS: LazyLock<HashMap<String, MethodDescriptor>> = LazyLock::new(|| {
    let pool = |bytes: &[u8]| {
        let mut set = FileDescriptorSet::decode(bytes).ok()?;
        set.file.iter_mut().for_each(|file| file.source_code_info = None);
        DescriptorPool::from_file_descriptor_set(set).ok()
    };
    let sets = [memhold_proto::DESCRIPTORS, tonic_health::pb::FILE_DESCRIPTOR_SET];
    let mut methods = HashMap::new();
    for pool in sets.into_iter().filter_map(pool) {
        for service in pool.services() {
            let path = |it: &MethodDescriptor| format!("/{}/{}", service.full_name(), it.name());
            let served = service.methods().filter(|it| !it.is_client_streaming());
            methods.extend(served.map(|it| (path(&it), it)));
        }
    }
    methods
});

/// How the messages of a body are told apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Framing {
    /// The request and the reply are each one bare message.
    Unary,
    /// Each message comes after a flag and its length, as Connect's streams have it.
    Envelopes,
    /// The request is one bare message, and each reply is a line of JSON. This is memhold's own
    /// addition, since a shell can neither write nor read envelopes with ease.
    Lines,
}

/// Why a request is no call of this protocol.
pub(super) enum Unfit {
    Path,
    Method,
    /// It holds what the call takes.
    ContentType(&'static str),
    Encoding,
}

#[derive(Clone)]
pub struct Form {
    pub(super) method: &'static MethodDescriptor,
    pub(super) is_json: bool,
    pub(super) framing: Framing,
    /// The whole body is compressed. An envelope says that for itself.
    pub is_compressed: bool,
}

/// Returns a header's values in lower case, without their parameters.
fn words(head: &Parts, name: &str) -> Vec<String> {
    let values = head.headers.get_all(name).into_iter().filter_map(|it| it.to_str().ok());
    let word = |item: &str| item.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    values.flat_map(|it| it.split(',')).map(word).collect()
}

impl Form {
    pub(super) fn of(head: &Parts) -> Result<Self, Unfit> {
        let method = METHODS.get(head.uri.path()).ok_or(Unfit::Path)?;
        if head.method != Method::POST {
            return Err(Unfit::Method);
        }
        let takes_lines = || words(head, header::ACCEPT.as_str()).iter().any(|it| it == LINES);
        let content_type = words(head, header::CONTENT_TYPE.as_str()).join(",");
        let (is_json, framing) = match (&*content_type, method.is_server_streaming()) {
            (JSON, false) => (true, Framing::Unary),
            ("application/proto", false) => (false, Framing::Unary),
            ("application/connect+json", true) => (true, Framing::Envelopes),
            ("application/connect+proto", true) => (false, Framing::Envelopes),
            (JSON, true) if takes_lines() => (true, Framing::Lines),
            (_, false) => return Err(Unfit::ContentType("`Content-Type: application/json`")),
            (_, true) => {
                return Err(Unfit::ContentType(
                    "`Content-Type: application/json` with `Accept: application/x-ndjson`, or \
                     `Content-Type: application/connect+json`",
                ));
            }
        };
        let has_envelopes = framing == Framing::Envelopes;
        let name = if has_envelopes { STREAM_ENCODING } else { header::CONTENT_ENCODING.as_str() };
        let is_compressed = match &*words(head, name).join(",") {
            "" | "identity" => false,
            "gzip" => !has_envelopes,
            _ => return Err(Unfit::Encoding),
        };
        Ok(Self { method, is_json, framing, is_compressed })
    }

    pub fn has_envelopes(&self) -> bool {
        self.framing == Framing::Envelopes
    }

    pub(super) fn reply_type(&self) -> &'static str {
        match (self.framing, self.is_json) {
            (Framing::Unary, true) => JSON,
            (Framing::Unary, false) => "application/proto",
            (Framing::Envelopes, true) => "application/connect+json",
            (Framing::Envelopes, false) => "application/connect+proto",
            (Framing::Lines, _) => LINES,
        }
    }

    /// Returns the size of the largest request, where gRPC's may have `wire_bytes`.
    pub fn most_bytes(&self, wire_bytes: usize) -> usize {
        let is_escaped = self.is_json && wire_bytes > limits::SMALL_BYTES;
        if is_escaped { limits::JSON_REQUEST_BYTES } else { wire_bytes }
    }

    /// Returns the request in protobuf's binary form, unless it is so already.
    pub fn translate(&self, request: &[u8]) -> Result<Option<Vec<u8>>, Status> {
        let read =
            || json::read(self.method.input(), request).map_err(crate::wire::refusal::status);
        self.is_json.then(read).transpose()
    }
}

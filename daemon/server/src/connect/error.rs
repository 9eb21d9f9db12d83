//! A gRPC status as Connect's error. The refusal's reason and hint stand beside Connect's own fields,
//! so that a script need decode nothing.

use std::collections::BTreeMap;

use axum::http::{HeaderValue, Response, StatusCode, header};
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use http_body_util::Full;
use memhold_model::Refusal;
use prost::Message;
use serde_json::{Value, json};
use tonic::body::Body;
use tonic::{Code, Status};
use tonic_types::{StatusExt, pb};

use super::form::{JSON, Unfit};
use crate::wire::refusal;

/// Returns Connect's name for a code, and the HTTP status that goes with it.
fn describe(code: Code) -> (&'static str, u16) {
    match code {
        Code::Cancelled => ("canceled", 499),
        Code::Ok | Code::Unknown => ("unknown", 500),
        Code::InvalidArgument => ("invalid_argument", 400),
        Code::DeadlineExceeded => ("deadline_exceeded", 504),
        Code::NotFound => ("not_found", 404),
        Code::AlreadyExists => ("already_exists", 409),
        Code::PermissionDenied => ("permission_denied", 403),
        Code::ResourceExhausted => ("resource_exhausted", 429),
        Code::FailedPrecondition => ("failed_precondition", 400),
        Code::Aborted => ("aborted", 409),
        Code::OutOfRange => ("out_of_range", 400),
        Code::Unimplemented => ("unimplemented", 501),
        Code::Internal => ("internal", 500),
        Code::Unavailable => ("unavailable", 503),
        Code::DataLoss => ("data_loss", 500),
        Code::Unauthenticated => ("unauthenticated", 401),
    }
}

pub fn http_status(status: &Status) -> StatusCode {
    StatusCode::from_u16(describe(status.code()).1).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
}

pub fn to_json(status: &Status) -> Value {
    let mut error = json!({ "code": describe(status.code()).0, "message": status.message() });
    let Some(info) = status.get_details_error_info() else { return error };
    let metadata = BTreeMap::from_iter(info.metadata.clone());
    error["reason"] = json!(info.reason);
    for (key, value) in &metadata {
        error[key] = json!(value);
    }
    let debug = json!({ "reason": info.reason, "domain": info.domain, "metadata": metadata });
    let value = BASE64_STANDARD_NO_PAD.encode(pb::ErrorInfo::from(info).encode_to_vec());
    error["details"] = json!([{ "type": "google.rpc.ErrorInfo", "value": value, "debug": debug }]);
    error
}

pub fn response(code: StatusCode, status: &Status) -> Response<Body> {
    let mut response = Response::new(Body::new(Full::from(format!("{}\n", to_json(status)))));
    *response.status_mut() = code;
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(JSON));
    match code {
        StatusCode::UNAUTHORIZED => {
            headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))
        }
        StatusCode::METHOD_NOT_ALLOWED => {
            headers.insert(header::ALLOW, HeaderValue::from_static("POST"))
        }
        _ => None,
    };
    response
}

pub fn unfit(unfit: &Unfit) -> Response<Body> {
    let (code, message, hint) = match unfit {
        Unfit::Path => (
            StatusCode::NOT_FOUND,
            "there is no such call, or it takes a stream and needs gRPC",
            "a call's path is as in /memhold.v1.PageService/GetPage, with the same capitals and one / at its start".into(),
        ),
        Unfit::Method => (
            StatusCode::METHOD_NOT_ALLOWED,
            "a call is a POST",
            "send the request as its body".into(),
        ),
        Unfit::ContentType(taken) => (
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "the call does not take that content type, or cannot answer in what is accepted",
            format!("send {taken}"),
        ),
        Unfit::Encoding => (
            StatusCode::NOT_IMPLEMENTED,
            "the supported encodings are gzip and identity",
            "send the request without compression".into(),
        ),
    };
    let status = refusal::status(Refusal::invalid(message).with_hint(hint));
    response(code, &refusal::with_code(Code::Unimplemented, &status))
}

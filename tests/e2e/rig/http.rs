//! Calls made as plain HTTP, as curl or a browser makes them.

use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use memhold_client::Token;
use serde_json::Value;
use tonic::body::Body;
use tower::ServiceExt;

use super::{Home, in_time};

pub const JSON: (&str, &str) = ("content-type", "application/json");
pub const LINES: (&str, &str) = ("accept", "application/x-ndjson");

pub struct Answer(pub Response<Body>, Vec<u8>);

impl Home {
    /// Sends a POST, unless a header named `method` says otherwise.
    pub async fn post(
        &self,
        token: Option<&Token>,
        path: &str,
        headers: &[(&str, &str)],
        body: impl Into<Vec<u8>>,
    ) -> Answer {
        let mut request = Request::post(format!("{}{path}", self.url()));
        for (name, value) in headers {
            request = if *name == "method" {
                request.method(*value)
            } else {
                request.header(*name, *value)
            };
        }
        if let Some(token) = token {
            request = request.header("authorization", format!("Bearer {}", token.expose()));
        }
        let request = request.body(Body::new(Full::from(body.into()))).unwrap();
        Answer(in_time(self.channel().await.oneshot(request)).await.unwrap(), Vec::new())
    }
}

impl Answer {
    pub fn status(&self) -> u16 {
        self.0.status().as_u16()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.0.headers().get(name).map(|it| it.to_str().unwrap())
    }

    /// Reads on until `size` says how many bytes are wanted, and gives those.
    async fn take(&mut self, size: impl Fn(&[u8]) -> Option<usize>) -> Option<Vec<u8>> {
        loop {
            if let Some(size) = size(&self.1).filter(|size| *size <= self.1.len()) {
                return Some(self.1.drain(..size).collect());
            }
            let frame = in_time(self.0.body_mut().frame()).await?.unwrap();
            self.1.extend(frame.into_data().unwrap_or_default());
        }
    }

    pub async fn line(&mut self) -> Option<Value> {
        let line = self.take(|bytes| Some(bytes.iter().position(|it| *it == b'\n')? + 1)).await?;
        Some(serde_json::from_slice(&line).unwrap())
    }

    /// Gives the next envelope's flag and message.
    pub async fn envelope(&mut self) -> Option<(u8, Vec<u8>)> {
        let size =
            |bytes: &[u8]| Some(5 + u32::from_be_bytes(*bytes.get(1..)?.first_chunk()?) as usize);
        self.take(size).await.map(|bytes| (bytes[0], bytes[5..].to_vec()))
    }

    pub async fn bytes(mut self) -> Vec<u8> {
        self.take(|_| None).await;
        self.1
    }

    /// Checks that it is a refusal with this status and reason, and gives its fields.
    pub async fn refusal(mut self, status: u16, reason: &str) -> Value {
        let error = self.line().await.unwrap();
        assert_eq!((self.status(), error["reason"].as_str()), (status, Some(reason)), "{error}");
        assert!(error["hint"].is_string() && self.header("content-type") == Some(JSON.1));
        error
    }
}

//! One agent's calls on the bare protocol. The Rust client retries and pipelines, which would hide a
//! refusal of the quiet agent's and would calm a neighbour.

use std::collections::BTreeMap;
use std::time::Duration;

use http_body_util::{BodyExt, Full};
use memhold_client::Token;
use memhold_proto::v1::{self, change::Kind, page_service_client::PageServiceClient};
use memhold_proto::v1::{lease_service_client::LeaseServiceClient, search_service_client};
use prost::Message;
use prost::bytes::Bytes;
use tonic::body::Body;
use tonic::codegen::http;
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::{InterceptedService, ResponseBody};
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Status};
use tonic_types::StatusExt;
use tower::ServiceExt;

use crate::commands::bench::load::Tried;

pub type Answer<T = ()> = Result<T, Status>;

/// The `h2` crate closes a connection whose small unread messages come to half of this.
pub const WINDOW_BYTES: u32 = 64 << 20;

/// What an agent needs to connect, from any thread.
#[derive(Clone)]
pub struct Login {
    pub endpoint: Endpoint,
    bearer: Bearer,
    folder: String,
}

impl Login {
    pub fn new(address: &str, name: &str, token: &Token) -> Tried<Self> {
        Ok(Self {
            endpoint: Endpoint::from_shared(address.to_owned())?,
            bearer: Bearer(format!("Bearer {}", token.expose()).parse()?),
            folder: format!("agents/{name}/"),
        })
    }

    /// A connection that opens at its first call, and again if it breaks. The daemon can send it
    /// `window_bytes` beyond what has been read.
    pub fn connect(&self, window_bytes: u32) -> Raw {
        let channel = self.endpoint.clone().initial_connection_window_size(window_bytes);
        let service = InterceptedService::new(channel.connect_lazy(), self.bearer.clone());
        Raw { service, folder: self.folder.clone() }
    }
}

#[derive(Clone)]
pub struct Bearer(AsciiMetadataValue);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Answer<Request<()>> {
        request.metadata_mut().insert("authorization", self.0.clone());
        Ok(request)
    }
}

/// One connection. Its methods name pages within the agent's own folder.
#[derive(Clone)]
pub struct Raw {
    pub service: InterceptedService<Channel, Bearer>,
    pub folder: String,
}

impl Raw {
    pub fn path(&self, page: &str) -> String {
        format!("{}{page}", self.folder)
    }

    pub fn change(&self, page: &str, kind: Kind) -> v1::Change {
        v1::Change { path: self.path(page), kind: Some(kind), ..Default::default() }
    }

    pub fn create(&self, page: &str, content: String) -> v1::Change {
        self.change(page, Kind::Create(v1::Create { content }))
    }

    pub fn append(&self, page: &str, section: &str, text: &str) -> v1::Change {
        let append =
            v1::Append { text: text.into(), section: section.into(), ..Default::default() };
        self.change(page, Kind::Append(append))
    }

    /// Returns the commit's revision.
    pub async fn commit(&self, changes: Vec<v1::Change>) -> Answer<u64> {
        let request = v1::CommitRequest { changes, ..Default::default() };
        Ok(PageServiceClient::new(self.service.clone()).commit(request).await?.get_ref().revision)
    }

    /// Returns the lease's fence.
    pub async fn acquire(&self, page: &str, ttl: Duration, wait: Duration) -> Answer<u64> {
        let request = v1::AcquireLeaseRequest {
            path: self.path(page),
            ttl: ttl.try_into().ok(),
            wait: wait.try_into().ok(),
            ..Default::default()
        };
        let reply = LeaseServiceClient::new(self.service.clone()).acquire_lease(request).await?;
        Ok(reply.into_inner().lease.unwrap_or_default().fence)
    }

    /// Returns the paths of the hits.
    pub async fn search(&self, query: String) -> Answer<Vec<String>> {
        let request =
            v1::SearchRequest { query, folder: self.folder.clone(), ..Default::default() };
        let mut client = search_service_client::SearchServiceClient::new(self.service.clone());
        let hits = client.search(request).await?.into_inner().hits;
        Ok(hits.into_iter().filter_map(|hit| Some(hit.page?.path)).collect())
    }

    pub async fn grep(&self, path: String, history: bool) -> Answer {
        let request =
            v1::GrepRequest { text: "on no page".into(), path, history, ..Default::default() };
        let mut client = search_service_client::SearchServiceClient::new(self.service.clone());
        client.grep(request).await.map(drop)
    }

    /// Asks for a page, and returns once the reply has begun.
    pub async fn begin_get(&self, page: &str) -> Answer<ResponseBody<Body>> {
        let message = v1::GetPageRequest { path: self.path(page), ..Default::default() };
        let message = message.encode_to_vec();
        let frame = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
        let request = http::Request::post("/memhold.v1.PageService/GetPage")
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .body(Body::new(Full::new(Bytes::from(frame))))
            .map_err(|error| Status::from_error(error.into()))?;
        let reply = self.service.clone().oneshot(request).await;
        let reply = reply.map_err(|error| Status::from_error(error.into()))?;
        check(reply.headers())?;
        Ok(reply.into_body())
    }

    /// Gets a page, and drops its bytes as they come. A generated client would gather each reply,
    /// which for a thousand large ones takes a gigabyte.
    pub async fn get(&self, page: &str) -> Answer {
        let mut body = self.begin_get(page).await?;
        while let Some(frame) = body.frame().await {
            if let Some(trailers) = frame?.trailers_ref() {
                return check(trailers);
            }
        }
        Err(Status::data_loss("the reply has no status"))
    }
}

fn check(headers: &http::HeaderMap) -> Answer {
    Status::from_header_map(headers).filter(|status| status.code() != Code::Ok).map_or(Ok(()), Err)
}

/// The daemon's reason for a refusal, or else the name of gRPC's code.
pub fn reason(status: &Status) -> String {
    let info = status.get_details_error_info();
    info.map_or_else(|| format!("{:?}", status.code()), |info| info.reason)
}

/// How many calls failed, by their [`reason`].
pub type Reasons = BTreeMap<String, u64>;

/// Hangs up on a call that takes longer than `limit`.
pub async fn within<T>(limit: Duration, call: impl Future<Output = Answer<T>>) -> Answer<T> {
    let answer = tokio::time::timeout(limit, call).await;
    answer.unwrap_or_else(|_| Err(Status::deadline_exceeded("the caller hung up")))
}

//! A tonic service with memhold's messages that checks nothing and stores nothing.

use std::pin::Pin;
use std::process::Command;
use std::time::Duration;

use futures_util::{Stream, TryStreamExt};
use memhold_client::{Change, Client, Revision, Token};
use memhold_proto::v1::page_service_client::PageServiceClient;
use memhold_proto::v1::page_service_server::{PageService, PageServiceServer};
use memhold_proto::v1::{self, change, commit_stream_response::Outcome, page_outcome};
use rustix::process::Signal;
use tonic::transport::Channel;
use tonic::{Request, Response, Status, Streaming};

use crate::load::{self, Measured, Store, Tried};
use crate::server::{self, Server};
use crate::work::Work;

type Reply<T> = Result<Response<T>, Status>;

/// Holds the text that every read gets.
struct Nothing(String);

impl Nothing {
    fn page(&self) -> v1::GetPageResponse {
        v1::GetPageResponse { page: Some(v1::Page::default()), content: self.0.clone() }
    }
}

fn committed(request: v1::CommitRequest) -> v1::CommitResponse {
    let revision = match request.changes.first().and_then(|change| change.base.as_ref()) {
        Some(change::Base::BaseRevision(base)) => base + 1,
        _ => 1,
    };
    v1::CommitResponse { revision, results: Vec::new() }
}

#[tonic::async_trait]
impl PageService for Nothing {
    async fn get_page(&self, _: Request<v1::GetPageRequest>) -> Reply<v1::GetPageResponse> {
        Ok(Response::new(self.page()))
    }

    async fn get_pages(
        &self,
        request: Request<v1::GetPagesRequest>,
    ) -> Reply<v1::GetPagesResponse> {
        let found =
            |_| v1::PageOutcome { outcome: Some(page_outcome::Outcome::Found(self.page())) };
        let outcomes = request.get_ref().paths.iter().map(found).collect();
        Ok(Response::new(v1::GetPagesResponse { outcomes, revision: 1 }))
    }

    async fn commit(&self, request: Request<v1::CommitRequest>) -> Reply<v1::CommitResponse> {
        Ok(Response::new(committed(request.into_inner())))
    }

    type CommitStreamStream =
        Pin<Box<dyn Stream<Item = Result<v1::CommitStreamResponse, Status>> + Send>>;

    async fn commit_stream(
        &self,
        requests: Request<Streaming<v1::CommitStreamRequest>>,
    ) -> Reply<Self::CommitStreamStream> {
        Ok(Response::new(Box::pin(requests.into_inner().map_ok(|request| {
            let outcome = request.commit.map(committed).map(Outcome::Committed);
            v1::CommitStreamResponse { tag: request.tag, outcome }
        }))))
    }

    async fn list_pages(&self, _: Request<v1::ListPagesRequest>) -> Reply<v1::ListPagesResponse> {
        Err(Status::unimplemented("not measured"))
    }

    async fn list_history(
        &self,
        _: Request<v1::ListHistoryRequest>,
    ) -> Reply<v1::ListHistoryResponse> {
        Err(Status::unimplemented("not measured"))
    }

    async fn get_excerpt(
        &self,
        _: Request<v1::GetExcerptRequest>,
    ) -> Reply<v1::GetExcerptResponse> {
        Err(Status::unimplemented("not measured"))
    }

    async fn list_changes(
        &self,
        _: Request<v1::ListChangesRequest>,
    ) -> Reply<v1::ListChangesResponse> {
        Err(Status::unimplemented("not measured"))
    }

    async fn commit_each(
        &self,
        _: Request<v1::CommitEachRequest>,
    ) -> Reply<v1::CommitEachResponse> {
        Err(Status::unimplemented("not measured"))
    }

    async fn get_last_changes(
        &self,
        _: Request<v1::GetLastChangesRequest>,
    ) -> Reply<v1::GetLastChangesResponse> {
        Err(Status::unimplemented("not measured"))
    }

    async fn blame(&self, _: Request<v1::BlameRequest>) -> Reply<v1::BlameResponse> {
        Err(Status::unimplemented("not measured"))
    }
}

pub async fn serve(port: u16) -> Tried<()> {
    let service = PageServiceServer::new(Nothing(load::text(0, 1024)));
    let mut server = tonic::transport::Server::builder();
    Ok(server.add_service(service).serve(([127, 0, 0, 1], port).into()).await?)
}

/// Calls of their own go through the bare generated client, and shared ones through memhold's.
#[derive(Clone)]
struct Ceiling {
    bare: PageServiceClient<Channel>,
    sharing: Option<Client>,
}

impl Store for Ceiling {
    async fn write(&mut self, path: &str, content: String, base: Option<u64>) -> Tried<u64> {
        if let Some(client) = &self.sharing {
            let change = Change::replace(path, content, Revision(base.unwrap_or(0)));
            return Ok(client.commit(change).await?.revision.0);
        }
        let change = v1::Change {
            path: path.into(),
            kind: Some(change::Kind::Replace(v1::Replace { content })),
            base: base.map(change::Base::BaseRevision),
            ..Default::default()
        };
        let request = v1::CommitRequest { changes: vec![change], ..Default::default() };
        Ok(self.bare.commit(request).await?.into_inner().revision)
    }

    async fn read(&mut self, path: &str) -> Tried<usize> {
        if let Some(client) = &self.sharing {
            return Ok(client.get(path).await?.content.len());
        }
        let request = v1::GetPageRequest { path: path.into(), ..Default::default() };
        Ok(self.bare.get_page(request).await?.into_inner().content.len())
    }
}

pub async fn run(work: Work, connections: usize, span: Duration) -> Tried<Measured> {
    let (mut command, port) = (Command::new(std::env::current_exe()?), server::free_port()?);
    command.arg(format!("--serve-nothing={port}"));
    let mut server = Server::start(&mut command, tempfile::tempdir()?, Signal::KILL)?;
    let url = format!("http://127.0.0.1:{port}");
    let connect = async || {
        let client = Client::builder().address(&url).token(Token::generate()?).build()?;
        let sharing = (!work.is_apart).then_some(client);
        let channel = tonic::transport::Endpoint::new(url.clone())?.connect().await?;
        Ok(Ceiling { bare: PageServiceClient::new(channel), sharing })
    };
    work.on(&server.connect(connections, connect).await?, span).await
}

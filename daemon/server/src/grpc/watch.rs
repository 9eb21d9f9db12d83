//! `WatchService`.

use memhold_engine::Watch;
use memhold_model::Revision;
use memhold_proto::v1::{self, watch_service_server::WatchService};
use tonic::Request;

use super::call::{Replies, Reply, answer, replies};
use super::{Api, event, wire};

#[tonic::async_trait]
impl WatchService for Api {
    type WatchStream = Replies<v1::WatchResponse>;

    async fn watch(&self, request: Request<v1::WatchRequest>) -> Reply<Self::WatchStream> {
        answer(request, async |caller, query| {
            let watch = Watch::new(
                &self.engine,
                caller,
                wire::scope(&query.path)?,
                query.since.map(Revision),
            )?;
            Ok(replies(watch, async |mut watch| {
                let (events, revision) = watch.next().await?;
                Ok((v1::WatchResponse { events: event::all(&events), revision: revision.0 }, watch))
            }))
        })
        .await
    }
}

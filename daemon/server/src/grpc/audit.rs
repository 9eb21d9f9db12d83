//! `AuditService` lists the log's events, and follows new ones as they come.
//!
//! `repair.rs` reads the selection of an undo with the same filter.

use memhold_core::Result;
use memhold_engine::read::{Filter, Moment, list_events};
use memhold_model::{AgentName, EventKind, Path, Revision, Session};
use memhold_proto::v1::audit_service_server::AuditService;
use memhold_proto::v1::{self, moment};

use super::call::{Call, Replies, Reply, answer_with_stream, replies};
use super::{Api, page};
use crate::wire;

pub fn read_moment(moment: Option<v1::Moment>) -> Option<Moment> {
    Some(match moment?.kind? {
        moment::Kind::Revision(revision) => Moment::Revision(Revision(revision)),
        moment::Kind::Time(time) => Moment::Time(wire::read_time(time)),
    })
}

pub fn read_filter(filter: Option<v1::EventFilter>) -> Result<Filter> {
    let mut filter = filter.unwrap_or_default();
    // Each event is tested against every kind in the list, so repeats would only add work.
    filter.kinds.sort_unstable();
    filter.kinds.dedup();
    let kind = |kind| EventKind::from_wire(kind).ok_or_else(|| wire::unknown("a kind"));
    Ok(Filter {
        reason: None,
        path: Some(wire::scope(&filter.path)?).filter(|path| *path != Path::root()),
        agent: wire::optional(&filter.agent, AgentName::parse)?,
        session: Session::parse(&filter.session)?,
        kinds: filter.kinds.into_iter().map(kind).collect::<Result<_>>()?,
        since: read_moment(filter.since),
        until: read_moment(filter.until),
    })
}

#[tonic::async_trait]
impl AuditService for Api {
    async fn list_events(
        &self,
        call: Call<v1::ListEventsRequest>,
    ) -> Reply<v1::ListEventsResponse> {
        self.read(call, |view, query| {
            let filter = read_filter(query.filter)?;
            let paging = wire::paging(query.limit, query.cursor);
            let order = page::order(query.newest_first);
            let (part, revision) = list_events(view, &filter, order, &paging, wire::size)?;
            let (events, next_cursor) = wire::list(part);
            Ok(v1::ListEventsResponse { events, next_cursor, revision: revision.0 })
        })
        .await
    }

    type FollowEventsStream = Replies<v1::FollowEventsResponse>;

    async fn follow_events(
        &self,
        call: Call<v1::FollowEventsRequest>,
    ) -> Reply<Self::FollowEventsStream> {
        answer_with_stream(call, async |caller, query| {
            let follow =
                self.engine.follow(caller, read_filter(query.filter)?, &query.cursor.into())?;
            Ok(replies(follow, async |mut follow| {
                let (events, cursor) = follow.next(wire::size).await?;
                let (events, cursor) = (wire::all(&events), cursor.to_string());
                Ok((v1::FollowEventsResponse { events, cursor }, follow))
            }))
        })
        .await
    }
}

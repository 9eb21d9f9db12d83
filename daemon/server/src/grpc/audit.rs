//! `AuditService`.

use memhold_core::Result;
use memhold_engine::read::{Filter, Moment, list_events};
use memhold_model::{AgentName, EventKind, Path, Revision, Session};
use memhold_proto::v1::audit_service_server::AuditService;
use memhold_proto::v1::{self, moment};
use tonic::Request;

use super::call::{Replies, Reply, answer, replies};
use super::{Api, page};
use crate::wire;

pub fn read_filter(filter: Option<v1::EventFilter>) -> Result<Filter> {
    let mut filter = filter.unwrap_or_default();
    let moment = |moment: Option<v1::Moment>| {
        Some(match moment?.kind? {
            moment::Kind::Revision(revision) => Moment::Revision(Revision(revision)),
            moment::Kind::Time(time) => Moment::Time(wire::read_time(time)),
        })
    };
    // Each event is tested against every kind in the list.
    filter.kinds.sort_unstable();
    filter.kinds.dedup();
    let kinds = filter
        .kinds
        .iter()
        .map(|kind| EventKind::from_wire(*kind).ok_or_else(|| wire::unknown("a kind")));
    Ok(Filter {
        path: (!filter.path.is_empty())
            .then(|| Path::parse(&filter.path))
            .transpose()?
            .filter(|path| *path != Path::root()),
        agent: (!filter.agent.is_empty()).then(|| AgentName::parse(&filter.agent)).transpose()?,
        session: Session::parse(&filter.session)?,
        kinds: kinds.collect::<Result<_>>()?,
        since: moment(filter.since),
        until: moment(filter.until),
    })
}

#[tonic::async_trait]
impl AuditService for Api {
    async fn list_events(
        &self,
        request: Request<v1::ListEventsRequest>,
    ) -> Reply<v1::ListEventsResponse> {
        self.read(request, |view, query| {
            let (filter, paging) =
                (read_filter(query.filter)?, wire::paging(query.limit, query.cursor));
            let (part, revision) =
                list_events(view, &filter, page::order(query.newest_first), &paging, wire::size)?;
            Ok(v1::ListEventsResponse {
                events: wire::all(&part.items),
                next_cursor: part.next_cursor.to_string(),
                revision: revision.0,
            })
        })
        .await
    }

    type FollowEventsStream = Replies<v1::FollowEventsResponse>;

    async fn follow_events(
        &self,
        request: Request<v1::FollowEventsRequest>,
    ) -> Reply<Self::FollowEventsStream> {
        answer(request, async |caller, query| {
            let follow =
                self.engine.follow(caller, read_filter(query.filter)?, &query.cursor.into())?;
            Ok(replies(follow, async |mut follow| {
                let (events, cursor) = follow.next(wire::size).await?;
                Ok((
                    v1::FollowEventsResponse {
                        events: wire::all(&events),
                        cursor: cursor.to_string(),
                    },
                    follow,
                ))
            }))
        })
        .await
    }
}

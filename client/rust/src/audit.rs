//! The calls that read the audit log, for managers. A [`Follow`] keeps the daemon's cursor, so it
//! misses and repeats nothing when it reconnects.

use std::time::SystemTime;

use memhold_model::{EventKind, Revision};
use memhold_proto::v1::{self, audit_service_client::AuditServiceClient, moment};
use tonic::Streaming;

use crate::connection::Service;
use crate::listing::list;
use crate::retry::Replies;
use crate::{Client, Event, Listing, Order, Result, wire};

/// A point in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Moment {
    Revision(Revision),
    Time(SystemTime),
}

impl Moment {
    pub(crate) fn to_wire(self) -> Option<v1::Moment> {
        let kind = match self {
            Self::Revision(revision) => moment::Kind::Revision(revision.0),
            Self::Time(time) => moment::Kind::Time(time.into()),
        };
        Some(v1::Moment { kind: Some(kind) })
    }
}

/// Which events to read. By default, all that the caller may see.
#[derive(Clone, Debug, Default)]
pub struct EventFilter(v1::EventFilter);

impl EventFilter {
    /// Keeps the events at this page, or in this folder.
    pub fn path(self, path: impl Into<String>) -> Self {
        Self(v1::EventFilter { path: path.into(), ..self.0 })
    }

    /// Keeps the events in which this agent acted, held the lease, or is the subject.
    pub fn agent(self, agent: impl Into<String>) -> Self {
        Self(v1::EventFilter { agent: agent.into(), ..self.0 })
    }

    /// Keeps the events in which this session acted or held the lease.
    pub fn session(self, session: impl Into<String>) -> Self {
        Self(v1::EventFilter { session: session.into(), ..self.0 })
    }

    /// Keeps the events of any of these kinds.
    pub fn kinds(self, kinds: impl IntoIterator<Item = EventKind>) -> Self {
        let kinds = kinds.into_iter().map(EventKind::to_wire).collect();
        Self(v1::EventFilter { kinds, ..self.0 })
    }

    /// Keeps the events after this revision, or from this time on.
    pub fn since(self, since: impl Into<Option<Moment>>) -> Self {
        Self(v1::EventFilter { since: since.into().and_then(Moment::to_wire), ..self.0 })
    }

    /// Keeps the events up to and including this revision or time.
    pub fn until(self, until: impl Into<Option<Moment>>) -> Self {
        Self(v1::EventFilter { until: until.into().and_then(Moment::to_wire), ..self.0 })
    }
}

/// The audit log as it grows. It resumes by itself, as a [`crate::Watch`] does.
pub struct Follow {
    client: Client,
    request: v1::FollowEventsRequest,
    stream: Option<Streaming<v1::FollowEventsResponse>>,
}

impl Client {
    /// Past events at the paths that the caller manages.
    pub async fn events(&self, filter: EventFilter, order: Order) -> Result<Listing<Event>> {
        let newest_first = order == Order::NewestFirst;
        let request =
            v1::ListEventsRequest { filter: Some(filter.0), newest_first, ..Default::default() };
        list!(self, AuditServiceClient::list_events(request).events, revision)
    }

    /// Past events and then new ones, oldest first.
    pub fn follow_events(&self, filter: EventFilter) -> Follow {
        let request = v1::FollowEventsRequest { filter: Some(filter.0), cursor: String::new() };
        Follow { client: self.clone(), request, stream: None }
    }
}

impl Follow {
    /// Waits for at least one event. Dropping the future loses none.
    pub async fn next_events(&mut self) -> Result<Vec<Event>> {
        loop {
            let request = &self.request;
            let open = |service: Service| async move {
                let mut stub = AuditServiceClient::new(service.channel());
                stub.follow_events(request.clone()).await?.into_inner().with_first().await
            };
            let reply = self.client.next_reply(&mut self.stream, open).await?;
            self.request.cursor = reply.cursor;
            if !reply.events.is_empty() {
                return Ok(wire::records(reply.events));
            }
        }
    }
}

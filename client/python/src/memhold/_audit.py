"""The calls that read the audit log, which are part of `AsyncMemory`, and the log's follower.

The audit log has every event: refusals, leases and grants as well as changes to pages. A caller
sees those at the paths that it manages, and those about the agents that it added.
"""

from collections.abc import Iterable

from memhold import _listing, _wire
from memhold._client import Client
from memhold._feed import Feed
from memhold._generated import v1
from memhold._generated.records import Event
from memhold._listing import AsyncListing
from memhold._wire import Moment, Seconds


class AsyncFollow(Feed):
    """The audit log's events in order, once and without gaps, for one reader, as a watch is."""

    _request: v1.FollowEventsRequest
    _previous_cursor = ""

    @property
    def cursor(self) -> str:
        """Keep this to go on in another process. After `next_events`, it repeats no event."""
        # The daemon gives a cursor only for the end of a reply.
        return self._previous_cursor if self._ready else self._request.cursor

    async def next_events(self, *, timeout: Seconds | None = None) -> list[Event]:
        """Returns the next events, or none after `timeout` or once the follower is closed."""
        await self._fill(timeout)
        events = list(self._ready)
        self._ready.clear()
        return events

    def _advance(self, body: bytes) -> Iterable[v1.Event]:
        reply = v1.FollowEventsResponse.FromString(body)
        self._previous_cursor, self._request.cursor = self._request.cursor, reply.cursor
        return reply.events


def _filter(
    path: str,
    agent: str,
    session: str,
    kinds: Iterable[str],
    since: Moment | None,
    until: Moment | None = None,
) -> v1.EventFilter:
    return v1.EventFilter(
        path=_wire.text("path", path),
        agent=_wire.text("agent", agent),
        session=_wire.text("session", session),
        kinds=[str(_wire.enum("EventKind", kind)) for kind in _wire.several("kinds", kinds)],
        since=_wire.moment("since", since),
        until=_wire.moment("until", until),
    )


class Audit(Client):
    async def events(
        self,
        path: str = "",
        *,
        agent: str = "",
        session: str = "",
        kinds: Iterable[str] = (),
        since: Moment | None = None,
        until: Moment | None = None,
        newest_first: bool = False,
    ) -> AsyncListing[Event]:
        """For a manager: lists the audit log's events that match all that is given.

        `agent` acted, held the lease or is the event's subject. `kinds` are values of `Event.kind`.
        `since` and `until` are each a revision, a time or an age.
        """
        request = v1.ListEventsRequest(
            filter=_filter(path, agent, session, kinds, since, until), newest_first=newest_first
        )
        return await _listing.start(self._caller, request, "events", Event)

    async def follow_events(
        self,
        path: str = "",
        *,
        agent: str = "",
        session: str = "",
        kinds: Iterable[str] = (),
        since: Moment | None = None,
        cursor: str = "",
    ) -> AsyncFollow:
        """For a manager: gives what `events` would list, and then new events as they happen.

        With an earlier follower's `cursor` and the same arguments, it goes on from there.
        """
        request = v1.FollowEventsRequest(
            filter=_filter(path, agent, session, kinds, since), cursor=_wire.text("cursor", cursor)
        )
        follow = AsyncFollow(self._caller, request)
        await self._caller.repeat(follow._open)
        return follow

"""The call that watches pages change, which is part of `AsyncMemory`, and the watch itself.

A watch is a `Feed` whose cursor is a revision, and whose replies hold whole commits.
"""

from collections.abc import Iterable

import grpc

from memhold import _wire
from memhold._client import Client
from memhold._connection import Channel
from memhold._feed import Feed
from memhold._generated import v1
from memhold._generated.records import Event
from memhold._wire import Seconds


class AsyncWatch(Feed):
    """Page events in order, once and without gaps, for one reader.

    It resumes by itself after a broken connection or a restart, for as long as its client retries.
    After an error or a cancellation it is where it was, and can be asked again.
    """

    _request: v1.WatchRequest

    @property
    def revision(self) -> int:
        """Everything up to here has been returned. Keep it to go on in another process."""
        return self._ready[0].revision - 1 if self._ready else self._request.since

    async def next_commit(self, *, timeout: Seconds | None = None) -> list[Event]:
        """Returns the next commit's events, or none after `timeout` or once the watch is closed.

        Reconnecting may take longer than `timeout`.
        """
        await self._fill(timeout)
        events: list[Event] = []
        while self._ready and (not events or self._ready[0].revision == events[0].revision):
            events.append(self._ready.popleft())
        return events

    async def _open(self, channel: Channel) -> None:
        watches = channel.shared_watches
        if shared := watches.open(self._request, self._caller.headers(channel)):
            try:
                await self._begin(shared)
                return
            except grpc.RpcError as error:
                if error.code() != grpc.StatusCode.UNIMPLEMENTED:
                    raise
                watches.is_unknown_to_daemon = True
        await super()._open(channel)

    def _advance(self, body: bytes) -> Iterable[v1.Event]:
        reply = v1.WatchResponse.FromString(body)
        self._request.since = reply.revision
        return reply.events


class Watches(Client):
    async def watch(self, path: str = "", *, since: int | None = None) -> AsyncWatch:
        """Watches a folder or a page, after a revision or else from now on."""
        watch = AsyncWatch(
            self._caller, v1.WatchRequest(path=_wire.text("path", path), since=since)
        )
        await self._caller.repeat(watch._open)
        return watch

"""The call that watches pages change, which is part of `AsyncMemory`, and the watch itself.

A watch moves its cursor only when it has taken in a whole reply. A stream that breaks is opened
again from that cursor, so no event is missed or repeated.
"""

import math
import threading
import time
from collections import deque
from concurrent.futures import Future
from typing import Any

from memhold import _wire
from memhold._caller import Caller
from memhold._client import Client
from memhold._connection import Channel
from memhold._deadline import time_left
from memhold._generated import v1
from memhold._generated.records import Event
from memhold._refusal import Unavailable
from memhold._wire import Seconds

# A stream that misses four progress marks is taken for dead.
_SILENCE_SECONDS = 20


class _Stream:
    """A call whose next reply is awaited by a thread, since gRPC can only block for it."""

    def __init__(self, call: Any) -> None:
        self._call = call
        self.ask()

    def ask(self) -> None:
        self.reply: Future[bytes] = Future()
        self.dead_at = time.monotonic() + _SILENCE_SECONDS
        threading.Thread(target=self._receive, name="memhold-watch", daemon=True).start()

    def _receive(self) -> None:
        try:
            self.reply.set_result(next(self._call))
        except StopIteration:
            self.reply.set_exception(Unavailable("the stream ended"))
        except Exception as error:
            self.reply.set_exception(error)

    def cancel(self) -> None:
        self._call.cancel()


class AsyncWatch:
    """Page events in order, once and without gaps, for one reader.

    It resumes by itself after a broken connection or a restart, for as long as its client retries.
    After an error or a cancellation it is where it was, and can be asked again.
    """

    def __init__(self, caller: Caller, request: v1.WatchRequest) -> None:
        self._caller, self._request = caller, request
        self._stream: _Stream | None = None
        self._ready: deque[Event] = deque()
        self._is_closed = False

    @property
    def revision(self) -> int:
        """Everything up to here has been returned. Keep it to go on in another process."""
        return self._ready[0].revision - 1 if self._ready else self._request.since

    async def next_commit(self, *, timeout: Seconds | None = None) -> list[Event]:
        """Returns the next commit's events, or none after `timeout` or once the watch is closed.

        Reconnecting may take longer than `timeout`.
        """
        span = math.inf if timeout is None else _wire.seconds("timeout", timeout)
        await self._fill(time.monotonic() + span)
        events: list[Event] = []
        while self._ready and (not events or self._ready[0].revision == events[0].revision):
            events.append(self._ready.popleft())
        return events

    def close(self) -> None:
        """Ends the watch, and any loop over it. Another thread or task may call this."""
        self._is_closed = True
        if stream := self._stream:
            stream.cancel()

    def __aiter__(self) -> "AsyncWatch":
        return self

    async def __anext__(self) -> Event:
        await self._fill(math.inf)
        if not self._ready:
            raise StopAsyncIteration
        return self._ready.popleft()

    async def __aenter__(self) -> "AsyncWatch":
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    async def _fill(self, deadline: float) -> None:
        while not self._ready and not self._is_closed:
            if (stream := self._stream) is None:
                await self._caller.repeat(self._open)
                continue
            timeout = min(deadline, stream.dead_at) - time.monotonic()
            await self._caller.io_mode.wait(stream.reply, min(max(timeout, 0), time_left()))
            if not time_left():
                raise Unavailable("the deadline passed before the next commit")
            if stream.reply.done() and not stream.reply.exception():
                self._take(stream)
            elif stream.reply.done() or time.monotonic() >= stream.dead_at:
                # However the stream ends, opening it again gives the daemon's final word.
                stream.cancel()
                self._stream = None
            elif time.monotonic() >= deadline:
                return

    async def _open(self, channel: Channel) -> None:
        method: Any = channel.grpc_channel.unary_stream(_wire.METHODS["WatchRequest"])
        body = self._request.SerializeToString()
        stream = _Stream(method(body, metadata=self._caller.headers(channel)))
        try:
            await self._caller.io_mode.wait(stream.reply, min(_SILENCE_SECONDS, time_left()))
            if not stream.reply.done():
                raise Unavailable("the daemon did not answer in time")
            self._take(stream)
            self._stream = stream
        finally:
            if self._stream is not stream or self._is_closed:
                stream.cancel()

    def _take(self, stream: _Stream) -> None:
        reply = v1.WatchResponse.FromString(stream.reply.result())
        self._ready.extend(_wire.read_all(Event, reply.events))
        self._request.since = reply.revision
        stream.ask()


class Watches(Client):
    async def watch(self, path: str = "", *, since: int | None = None) -> AsyncWatch:
        """Watches a folder or a page, after a revision or else from now on."""
        watch = AsyncWatch(
            self._caller, v1.WatchRequest(path=_wire.text("path", path), since=since)
        )
        await self._caller.repeat(watch._open)
        return watch

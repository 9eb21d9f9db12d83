"""The part that a watch shares with a follower of the audit log: a stream of events that resumes.

A feed moves its cursor only when it has taken in a whole reply. A stream that breaks is opened
again from that cursor, so no event is missed or repeated.
"""

from __future__ import annotations

import math
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING

from google.protobuf.message import Message

from memhold import _wire
from memhold._caller import Caller
from memhold._connection import Channel
from memhold._deadline import time_left
from memhold._generated import v1
from memhold._generated.records import Event
from memhold._refusal import Unavailable
from memhold._shared_watches import SharedWatch
from memhold._stream import Stream, next_reply
from memhold._wire import Seconds

if TYPE_CHECKING:
    from typing_extensions import Self

# A stream that misses four progress marks is taken for dead.
_SILENCE_SECONDS = 20


class Feed(ABC):
    def __init__(self, caller: Caller, request: Message) -> None:
        self._caller, self._request = caller, request
        self._stream: Stream | SharedWatch | None = None
        self._ready: deque[Event] = deque()
        self._is_closed = False

    @abstractmethod
    def _advance(self, body: bytes) -> Iterable[v1.Event]:
        """Moves the request's cursor past a reply, and returns the reply's events."""

    def close(self) -> None:
        """Ends the stream, and any loop over it. Another thread or task may call this."""
        self._is_closed = True
        if stream := self._stream:
            stream.cancel()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        await self._fill(None)
        if not self._ready:
            raise StopAsyncIteration
        return self._ready.popleft()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    async def _fill(self, span: Seconds | None) -> None:
        deadline = math.inf if span is None else time.monotonic() + _wire.seconds("timeout", span)
        while not self._ready and not self._is_closed:
            if (stream := self._stream) is None:
                await self._caller.repeat(self._open)
                continue
            reply, dead_at = stream.reply, stream.asked_at + _SILENCE_SECONDS
            timeout = min(deadline, dead_at) - time.monotonic()
            await self._caller.io_mode.wait(reply, min(max(timeout, 0), time_left()))
            if not time_left():
                raise Unavailable("the deadline passed before the next commit")
            is_done = reply.done()
            if is_done and not reply.exception() and (body := reply.result()) is not None:
                self._take(body)
                stream.ask()
            elif is_done or time.monotonic() >= dead_at:
                # However the stream ends, opening it again gives the daemon's final word.
                stream.cancel()
                self._stream = None
            elif time.monotonic() >= deadline:
                return

    async def _open(self, channel: Channel) -> None:
        await self._begin(Stream.open(self._caller, channel, self._request))

    async def _begin(self, stream: Stream | SharedWatch) -> None:
        try:
            if (body := await next_reply(stream, self._caller.io_mode, _SILENCE_SECONDS)) is None:
                raise Unavailable("the stream ended")
            self._take(body)
            self._stream = stream
        finally:
            if self._stream is not stream or self._is_closed:
                stream.cancel()

    def _take(self, body: bytes) -> None:
        self._ready.extend(_wire.read_all(Event, self._advance(body)))

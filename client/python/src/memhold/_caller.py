"""Sends a request, and tries it again while the daemon is away or busy.

Every call of the clients goes through `Caller.read` or `Caller.write`, and a stream through
`Caller.repeat` or `Caller.retry`. All tries of a write carry one request id, so the write takes
effect at most once. If a try may have been applied and no later try settles that, the write raises
`OutcomeUnknown`. It is never reported as not applied.

Every wait here is bounded: a try by its timeout and the channel's pings, the tries together by
`retry_for`, and all of it by any `deadline` block around the call.
"""

import random
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import quote

import grpc
from google.protobuf.message import Message

from memhold import _casualties, _shared_calls, _wire
from memhold._casualties import Casualties
from memhold._connection import LATE, TRY_SECONDS, Channel, Connection, is_connection_lost
from memhold._deadline import time_left
from memhold._fences import Fences
from memhold._io_mode import Headers, IoMode
from memhold._refusal import (
    Busy,
    Damaged,
    OutcomeUnknown,
    Refusal,
    StoreFull,
    TooLarge,
    Unauthenticated,
    Unavailable,
)

T = TypeVar("T")
M = TypeVar("M", bound=Message)

# A try that lasts this long had a live daemon, since pings give up a silent one sooner.
_SERVED_SECONDS = 20
# No retry starts this close to a deadline. It would only be cut short, and turn a plain refusal
# into doubt.
_LAST_MOMENT_SECONDS = 0.1
_REQUEST_BYTES = 4 << 20
# The daemon gives these refusals before it has looked for the request's id, so they say nothing of
# an earlier try. Nor does a plain `Refusal`, whose reason this client does not know.
_ABOUT_ONE_TRY = (Refusal, Unavailable, Busy, Unauthenticated, StoreFull, Damaged, OutcomeUnknown)


class Backoff:
    """The pauses between tries. They grow, with jitter so that clients do not retry together."""

    # The pause stays short, because after a restart a lease may have only a second to be renewed.
    _LONGEST_PAUSE = 0.25

    def __init__(self, caller: "Caller") -> None:
        self._caller = caller
        self._pause = 0.004
        self.failing_since: float | None = None

    async def pause(self) -> bool:
        """Sleeps and returns true, unless `retry_for` or the deadline leaves no time to retry."""
        if self.failing_since is None:
            self.failing_since = time.monotonic()
        if time.monotonic() - self.failing_since >= self._caller.retry_for:
            return False
        pause = self._pause * random.uniform(0.5, 1)
        if time_left() < pause + _LAST_MOMENT_SECONDS:
            return False
        await self._caller.io_mode.sleep(pause)
        self._pause = min(self._pause * 2, self._LONGEST_PAUSE)
        return True


class InDoubt:
    """A request is in doubt from the start of its first try whose outcome is unknown.

    That moment is kept on both clocks, because the monotonic one stands still in a sleeping laptop.
    """

    since: tuple[float, float] | None = None

    def age(self) -> float | None:
        """Returns the seconds in doubt. They are never 0, which tells the daemon of a first try."""
        if self.since is None:
            return None
        return max(time.monotonic() - self.since[0], time.time() - self.since[1], 1e-6)


class Write(InDoubt):
    """A request that changes something, with the id that all its tries carry."""

    def __init__(self, request: Any, request_id: str | None) -> None:
        # Ids that start with the time land together in the daemon's table.
        request.request_id.id = request_id or f"{time.time_ns():016x}{secrets.token_hex(10)}"
        self._request = request
        self.wait: float = request.wait.ToNanoseconds() / 1e9 if hasattr(request, "wait") else 0
        self.timeout = TRY_SECONDS + self.wait
        self.size: int = request.ByteSize()
        if self.size > _REQUEST_BYTES - 1024:
            message = f"the request has {self.size} bytes, more than gRPC carries"
            raise TooLarge(message, hint="shorten it, or split it into smaller parts")

    def next_try(self) -> Any:
        """Returns the request, with its age if it is in doubt."""
        if age := self.age():
            self._request.request_id.age.FromNanoseconds(int(age * 1e9))
        return self._request

    def outcome(self, why: Refusal) -> Refusal:
        """Says what the last try's refusal means for the write as a whole."""
        if self.since is None or type(why) not in _ABOUT_ONE_TRY:
            return why
        request_id = self._request.request_id.id
        hint = why.hint if isinstance(why, OutcomeUnknown) else None
        unknown = OutcomeUnknown(
            f"request {request_id} may or may not have been applied: {why.message}",
            hint=hint or "retry with the same request id, or read to see what happened",
        )
        unknown.request_id = request_id
        return unknown


@dataclass(frozen=True)
class Caller:
    """A connection, with the session, the fences and the retry setting of one client."""

    connection: Connection
    fences: Fences
    io_mode: IoMode
    session: str | None
    act_as: str | None
    retry_for: float

    def headers(self, channel: Channel) -> Headers:
        labels = {"memhold-session": self.session, "memhold-as": self.act_as}
        given = [(name, quote(value, safe="")) for name, value in labels.items() if value]
        return (("authorization", channel.authorization), *given)

    async def read(self, request: Message, reply: type[M], timeout: float = TRY_SECONDS) -> M:
        """Makes a call that is safe to repeat."""
        return await self.repeat(lambda channel: self.send(channel, request, reply, timeout))

    async def repeat(self, attempt: Callable[[Channel], Awaitable[T]]) -> T:
        """Retries an attempt that is safe to repeat, so its outcome is never unknown."""
        try:
            return await self.retry(attempt, InDoubt(), wait=0)
        except OutcomeUnknown as why:
            hint = why.hint if why.hint == _casualties.HINT else "check that the daemon is running"
            raise Unavailable(why.message, hint=hint) from None

    async def write(self, request: Any, reply: type[M], request_id: str | None = None) -> M:
        """Makes a call that changes something. Every try carries the same request id."""
        write = Write(request, request_id)

        def attempt(channel: Channel) -> Awaitable[M]:
            return self.send(channel, write.next_try(), reply, write.timeout)

        try:
            return await self.retry(attempt, write, wait=write.wait)
        except Refusal as why:
            raise write.outcome(why) from None

    async def send(
        self, channel: Channel, request: Message, reply: type[M], timeout: float = TRY_SECONDS
    ) -> M:
        """Makes one try, in a call that it shares if others of its kind are under way."""
        headers, timeout = self.headers(channel), min(timeout, time_left())
        method = _wire.METHODS[request.DESCRIPTOR.name]

        async def alone(call: Callable[..., Awaitable[bytes | None]]) -> M:
            body, left = request.SerializeToString(), min(timeout, time_left())
            answer = await call(channel.grpc_channel, method, body, headers, left)
            return _wire.decode(reply, answer)

        if (kind := _shared_calls.kind_of(request)) is None:
            return await alone(self.io_mode.call)
        calls, shared = channel.shared_calls, None
        calls.under_way[kind].add(id(request))
        try:
            if len(calls.under_way[kind]) > 1:
                shared = await calls.share(kind, request, headers, self.io_mode, timeout)
            return shared if isinstance(shared, reply) else await alone(self.io_mode.quick_call)
        finally:
            calls.under_way[kind].discard(id(request))

    async def retry(
        self,
        attempt: Callable[[Channel], Awaitable[T]],
        in_doubt: InDoubt,
        *,
        wait: float,
        has_advanced: Callable[[], bool] = lambda: False,
    ) -> T:
        """Tries until there is a final answer, or the time for retries has passed.

        That time starts anew if `has_advanced` says that a failed try did a part of the work.
        """
        backoff = Backoff(self)
        casualties = Casualties()
        while True:
            began = time.monotonic()
            channel = None
            try:
                channel = await self.connection.channel(self.io_mode)
                return await self._try(channel, attempt, in_doubt, casualties)
            except (Unavailable, OutcomeUnknown, Busy):
                if channel is None:
                    # The daemon was already away while the client waited to connect.
                    backoff.failing_since = backoff.failing_since or began
                elif wait and _SERVED_SECONDS <= time.monotonic() - began < TRY_SECONDS + wait:
                    # A call that waited long for its turn was being served, so the outage is new.
                    backoff.failing_since = None
                    casualties.forget_all_but_the_last()
                elif has_advanced():
                    backoff.failing_since = None
                if channel:
                    casualties.check(self.connection)
                if not await backoff.pause():
                    raise

    async def _try(
        self,
        channel: Channel,
        attempt: Callable[[Channel], Awaitable[T]],
        in_doubt: InDoubt,
        casualties: Casualties,
    ) -> T:
        casualties.check(self.connection)
        if not time_left():
            raise Unavailable(LATE)
        sent = (time.monotonic(), time.time())
        try:
            return await attempt(channel)
        except grpc.RpcError as error:
            why = channel.refusal(error)
            if isinstance(why, OutcomeUnknown) and why.message != LATE and channel.has_others:
                lost = channel.address if is_connection_lost(error) else None
                casualties.note_cut_off(sent[0], lost)
        except grpc.FutureTimeoutError:
            why = OutcomeUnknown(LATE)
        except ValueError as error:
            why = channel.refusal(error)
        except Refusal as refusal:
            why = refusal
        # The admin token is read again too, since it may have been rotated.
        if isinstance(why, OutcomeUnknown | Unavailable | Unauthenticated):
            self.connection.discard(channel)
        if isinstance(why, OutcomeUnknown):
            in_doubt.since = in_doubt.since or sent
        raise why

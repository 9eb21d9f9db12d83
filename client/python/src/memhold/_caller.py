"""Making calls and trying again, without ever confusing "not applied" with "outcome unknown"."""

import random
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import quote

import grpc
from google.protobuf.message import Message

from memhold import _wire
from memhold._connection import Connection, Link
from memhold._fences import Fences
from memhold._pace import Headers, Pace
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

# How long one try may take, on top of any wait that the call asks for.
_TRY_SECONDS = 60
# Longer than it takes the channel's pings to give up a silent daemon.
_STEADY_SECONDS = 20
_REQUEST_BYTES = 4 << 20
# These are given before the daemon has looked for the request's id, so they say nothing of an
# earlier try. Nor does a failure with no known reason.
_ABOUT_ONE_TRY = (Refusal, Unavailable, Busy, Unauthenticated, StoreFull, Damaged, OutcomeUnknown)


class Patience:
    """Pauses that grow, with jitter so that a fleet does not return in step."""

    # Short, because a lease may have only a second to be renewed in after a restart.
    _LONGEST_PAUSE = 0.25

    def __init__(self, caller: "Caller") -> None:
        self._caller = caller
        self._pause = 0.004
        self.failing_since: float | None = None

    async def pause(self) -> bool:
        """False once the caller's time for retries has passed since the first failure."""
        if self.failing_since is None:
            self.failing_since = time.monotonic()
        if time.monotonic() - self.failing_since >= self._caller.retry_for:
            return False
        await self._caller.pace.sleep(self._pause * random.uniform(0.5, 1))
        self._pause = min(self._pause * 2, self._LONGEST_PAUSE)
        return True


class Doubt:
    """When the first try whose outcome is unknown began, if there was one.

    It is kept on both clocks: the monotonic one stands still while a laptop sleeps.
    """

    since: tuple[float, float] | None = None

    def age(self) -> float | None:
        """Never zero, which would mean a first try."""
        if self.since is None:
            return None
        return max(time.monotonic() - self.since[0], time.time() - self.since[1], 1e-6)


@dataclass(frozen=True)
class Caller:
    """An identity on a connection."""

    connection: Connection
    fences: Fences
    pace: Pace
    session: str | None
    act_as: str | None
    retry_for: float

    def headers(self, link: Link) -> Headers:
        labels = {"memhold-session": self.session, "memhold-as": self.act_as}
        given = [(name, quote(value, safe="")) for name, value in labels.items() if value]
        return (("authorization", link.authorization), *given)

    async def read(self, request: Message, reply: type[M], timeout: float = _TRY_SECONDS) -> M:
        """Makes a call that is safe to repeat."""
        return await self.repeat(lambda link: self._send(link, request, reply, timeout))

    async def repeat(self, attempt: Callable[[Link], Awaitable[T]]) -> T:
        try:
            return await self._persist(attempt, Doubt(), wait=0)
        except OutcomeUnknown as why:
            raise Unavailable(why.message, hint="check that the daemon is running") from None

    async def write(self, request: Any, reply: type[M], request_id: str | None = None) -> M:
        """Makes a call that changes something. Every try carries the same request id."""
        # Ids that start with the time land together in the daemon's table.
        request.request_id.id = request_id or f"{time.time_ns():016x}{secrets.token_hex(10)}"
        wait = request.wait.ToNanoseconds() / 1e9 if hasattr(request, "wait") else 0
        if (size := request.ByteSize()) > _REQUEST_BYTES - 1024:
            message = f"the request has {size} bytes, more than gRPC carries"
            raise TooLarge(message, hint="shorten it, or split it into smaller parts")
        doubt = Doubt()

        def attempt(link: Link) -> Awaitable[M]:
            if age := doubt.age():
                request.request_id.age.FromNanoseconds(int(age * 1e9))
            return self._send(link, request, reply, _TRY_SECONDS + wait)

        try:
            return await self._persist(attempt, doubt, wait=wait)
        except Refusal as why:
            if doubt.since is None or type(why) not in _ABOUT_ONE_TRY:
                raise
            hint = why.hint if isinstance(why, OutcomeUnknown) else None
            unknown = OutcomeUnknown(
                f"request {request.request_id.id} may or may not have been applied: {why.message}",
                hint=hint or "retry with the same request id, or read to see what happened",
            )
            unknown.request_id = request.request_id.id
            raise unknown from None

    async def _send(self, link: Link, request: Message, reply: type[M], timeout: float) -> M:
        method, body = _wire.METHODS[request.DESCRIPTOR.name], request.SerializeToString()
        answer = await self.pace.call(link.channel, method, body, self.headers(link), timeout)
        if answer is None:
            raise OutcomeUnknown("the call was cut off: its reply was dropped")
        return reply.FromString(answer)

    async def _persist(
        self, attempt: Callable[[Link], Awaitable[T]], doubt: Doubt, *, wait: float
    ) -> T:
        """Tries until there is a final answer, or the time for retries has passed."""
        patience = Patience(self)
        while True:
            began = time.monotonic()
            try:
                return await self._try(attempt, doubt)
            except (Unavailable, OutcomeUnknown, Busy):
                # A call that waited its turn for long was being served, so this is a new outage.
                if wait and _STEADY_SECONDS <= time.monotonic() - began < _TRY_SECONDS + wait:
                    patience.failing_since = None
                if not await patience.pause():
                    raise

    async def _try(self, attempt: Callable[[Link], Awaitable[T]], doubt: Doubt) -> T:
        link = await self.connection.link(self.pace)
        sent = (time.monotonic(), time.time())
        try:
            return await attempt(link)
        except (grpc.RpcError, ValueError) as error:
            why = link.refusal(error)
        except Refusal as refusal:
            why = refusal
        # The admin token is read again too, since it may have been rotated.
        if isinstance(why, OutcomeUnknown | Unavailable | Unauthenticated):
            self.connection.discard(link)
        if isinstance(why, OutcomeUnknown):
            doubt.since = doubt.since or sent
        raise why

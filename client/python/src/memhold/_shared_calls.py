"""Lets gets, or commits, that are made at the same time share a call, which costs more than most.

A request that finds no other of its kind under way has a call of its own. The rest are gathered
while other tasks or threads are ready to run, and so never wait for an earlier call. This makes
one try of one request. `Caller` stands around it, so a request is tried again, timed and given up
just as if it had a call of its own.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import grpc
from google.protobuf.message import Message

from memhold import _wire
from memhold._generated import v1
from memhold._io_mode import Headers, IoMode
from memhold._refusal import from_message

# With these, a shared call stays well within the daemon's limits.
_REQUESTS = 32
_REQUEST_BYTES = 16 << 10
_REQUEST_CHANGES = 16


@dataclass(frozen=True, eq=False)
class Kind:
    """How requests of one kind go into a call together, and come out of its reply."""

    combine: Callable[[list[Any]], Message]
    reply: type[v1.GetPagesResponse | v1.CommitEachResponse]


_GETS = Kind(lambda gets: v1.GetPagesRequest(paths=[it.path for it in gets]), v1.GetPagesResponse)
_COMMITS = Kind(lambda commits: v1.CommitEachRequest(commits=commits), v1.CommitEachResponse)


def kind_of(request: Message) -> Kind | None:
    """Returns `None` for a request that cannot share a call, or that would hold the others up."""
    if isinstance(request, v1.GetPageRequest):
        is_quick = not request.HasField("at")
        return _GETS if is_quick and request.ByteSize() <= _REQUEST_BYTES else None
    if isinstance(request, v1.CommitRequest):
        changes = request.changes
        is_small = len(changes) <= _REQUEST_CHANGES and request.ByteSize() <= _REQUEST_BYTES
        may_wait = request.HasField("wait") or any(change.append.cite for change in changes)
        return _COMMITS if is_small and not may_wait else None
    return None


class _Call:
    def __init__(self) -> None:
        # These are the requests whose callers still wait, by a number of their own.
        self.requests: dict[int, Message] = {}
        self.joined = 0
        self.sent: grpc.Future[bytes] | None = None
        # A request that is left without an outcome makes a call of its own.
        self.outcomes: Future[dict[int, Any]] = Future()


class SharedCalls:
    """The shared calls of one channel."""

    def __init__(self, channel: grpc.Channel, timeout: float) -> None:
        self._channel, self._timeout = channel, timeout
        self._lock = threading.Lock()
        self._gathering: dict[object, _Call] = {}
        self._unknown_to_daemon: set[Kind] = set()
        self.under_way: dict[Kind, set[int]] = {_GETS: set(), _COMMITS: set()}
        """`Caller` keeps the identity of each request here while it is being tried."""

    async def share(
        self, kind: Kind, request: Message, headers: Headers, io_mode: IoMode, timeout: float
    ) -> Any:
        """Returns the request's reply, or `None` if it must make a call of its own after all."""
        if kind in self._unknown_to_daemon:
            return None
        # A request waits only for its own event loop, since another may be blocked.
        key = (kind, headers, io_mode.scheduler())
        with self._lock:
            call = self._gathering.get(key)
            if call is None or call.joined == _REQUESTS:
                call = self._gathering[key] = _Call()
            number, call.joined = call.joined, call.joined + 1
            call.requests[number] = request
        try:
            if number == 0:
                await self._gather(key, call, io_mode)
            await io_mode.wait(call.outcomes, timeout)
        finally:
            with self._lock:
                call.requests.pop(number, None)
                abandoned = None if call.requests else call.sent
            if abandoned:
                abandoned.cancel()
        if not call.outcomes.done():
            raise grpc.FutureTimeoutError
        if (outcome := call.outcomes.result().get(number)) is None:
            return None
        if outcome.HasField("refusal"):
            raise from_message(outcome.refusal)
        return getattr(outcome, outcome.WhichOneof("outcome"))

    async def _gather(self, key: tuple[Kind, Headers, object], call: _Call, mode: IoMode) -> None:
        """Lets others join the call, and sends it even if its first request is cancelled."""
        try:
            await mode.sleep(0)
        except BaseException:
            del call.requests[0]
            raise
        finally:
            with self._lock:
                if self._gathering.get(key) is call:
                    del self._gathering[key]
                requests = call.requests.copy()
            if len(requests) > 1:
                self._send(key[0], key[1], call, requests)
            else:
                call.outcomes.set_result({})

    def _send(
        self, kind: Kind, headers: Headers, call: _Call, requests: dict[int, Message]
    ) -> None:
        def finish(sent: "grpc.Future[bytes]") -> None:
            try:
                call.outcomes.set_result(dict(zip(requests, self._read(kind, sent), strict=False)))
            except Exception as error:
                call.outcomes.set_exception(error)

        combined = kind.combine(list(requests.values()))
        try:
            method: Any = self._channel.unary_unary(_wire.METHODS[combined.DESCRIPTOR.name])
            body = combined.SerializeToString()
            sent = method.future(body, timeout=self._timeout, metadata=headers)
        except ValueError as error:
            # The channel has been closed.
            call.outcomes.set_exception(error)
        else:
            call.sent = sent
            sent.add_done_callback(finish)

    def _read(self, kind: Kind, sent: "grpc.Future[bytes]") -> Sequence[Any]:
        try:
            body: bytes | None = sent.result()
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.UNIMPLEMENTED:
                raise
            self._unknown_to_daemon.add(kind)
            return []
        reply: v1.GetPagesResponse | v1.CommitEachResponse = _wire.decode(kind.reply, body)
        return reply.outcomes

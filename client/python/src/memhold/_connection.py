"""Keeps a channel to a daemon, and turns gRPC's errors into refusals.

`Caller` asks its `Connection` for a channel before each try, and discards one that has failed. A
new channel is probed with a health check before it carries a request, so a daemon that cannot be
reached leaves no write in doubt. No open channel is carried through a fork.
"""

import os
import threading
import time
import weakref
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import grpc
from google.rpc import error_details_pb2, status_pb2

from memhold._deadline import time_left
from memhold._io_mode import IoMode
from memhold._refusal import OutcomeUnknown, Refusal, Unavailable, from_metadata
from memhold._route import Address, Route
from memhold._shared_calls import SharedCalls
from memhold._shared_watches import SharedWatches

LATE = "the daemon did not answer in time"
# One try may take this long, on top of any wait that the call asks for.
TRY_SECONDS = 60
_FORK_PAUSE_SECONDS = 0.1
_OPTIONS = (
    # Only `Caller` tries again, since a retry must state its age.
    ("grpc.enable_retries", 0),
    # The token goes to the daemon's address, and never to a proxy that the environment names.
    ("grpc.enable_http_proxy", 0),
    # With a shared pool, a new channel would inherit a failed one's pause before reconnecting.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.http2.max_pings_without_data", 0),
)


class _Timeouts(NamedTuple):
    """These say how long a daemon may be silent before the channel gives it up."""

    connect_ms: int
    # A connected daemon is given up within the sum of these two.
    ping_interval_ms: int
    ping_timeout_ms: int


_ONE_ADDRESS = _Timeouts(connect_ms=3_000, ping_interval_ms=5_000, ping_timeout_ms=10_000)
# A client with other addresses to try waits about as long as the daemons wait for a silent leader.
_SEVERAL_ADDRESSES = _Timeouts(connect_ms=1_000, ping_interval_ms=1_000, ping_timeout_ms=1_500)


def _connect(address: Address, authorities: bytes | None, timeouts: _Timeouts) -> grpc.Channel:
    target = f"dns:///{address.authority}"
    options = (
        *_OPTIONS,
        # Despite its name, this limits a try to connect. A channel that has given up a paused
        # daemon connects to it again by itself, and would wait 20 seconds for its greeting.
        ("grpc.min_reconnect_backoff_ms", timeouts.connect_ms),
        ("grpc.keepalive_time_ms", timeouts.ping_interval_ms),
        ("grpc.keepalive_timeout_ms", timeouts.ping_timeout_ms),
        ("grpc.http2.ping_timeout_ms", timeouts.ping_timeout_ms),
    )
    if address.scheme == "https":
        return grpc.secure_channel(target, grpc.ssl_channel_credentials(authorities), options)
    return grpc.insecure_channel(target, options)


@dataclass(eq=False)
class Channel:
    """A gRPC channel to one daemon. A failed one is dropped, and closes after its last call."""

    address: Address
    grpc_channel: grpc.Channel
    authorization: str = field(repr=False)
    has_others: bool
    """The client knows other daemons that it could turn to."""
    has_answered: bool = False
    is_closed: bool = False
    shared_calls: SharedCalls = field(init=False)
    shared_watches: SharedWatches = field(init=False)

    def __post_init__(self) -> None:
        self.shared_calls = SharedCalls(self.grpc_channel, TRY_SECONDS)
        self.shared_watches = SharedWatches(self.grpc_channel)

    def close(self) -> None:
        self.is_closed = True
        self.grpc_channel.close()

    def refusal(self, error: grpc.RpcError | ValueError) -> Refusal:
        """Explains a failed try. Its outcome is unknown unless it is known not to be applied."""
        if isinstance(error, ValueError):
            if not self.is_closed:
                raise error
            return Unavailable("the connection was closed")
        code, details = error.code(), error.details() or ""
        if refusal := _daemons_refusal(error.trailing_metadata()):
            return refusal
        if code == grpc.StatusCode.UNIMPLEMENTED:
            hint = "check that the address is a memhold daemon's, and that it is not too old"
            return Refusal(f"{self.address} does not know this call", hint=hint)
        # gRPC says this only in words. If they change, the outcome is unknown, which is safe.
        if code == grpc.StatusCode.UNAVAILABLE and details.startswith("failed to connect to all"):
            return _unreachable([f"{self.address}: {details}"])
        if code == grpc.StatusCode.DEADLINE_EXCEEDED:
            return OutcomeUnknown(LATE)
        return OutcomeUnknown(f"the call was cut off: {details}")


def is_connection_lost(error: grpc.RpcError) -> bool:
    """Says whether the connection itself died, as it does when its daemon dies.

    A daemon that refuses a call or resets its stream is alive, as a follower is when its leader
    dies. gRPC gives a reset another code.
    """
    is_broken = error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.UNKNOWN)
    return is_broken and not _daemons_refusal(error.trailing_metadata())


def _daemons_refusal(trailers: Any) -> Refusal | None:
    details = dict(trailers or ()).get("grpc-status-details-bin", b"")
    status, info = status_pb2.Status.FromString(details), error_details_pb2.ErrorInfo()
    for detail in status.details:
        if detail.Unpack(info) and info.domain == "memhold":
            return from_metadata(info.reason, status.message, info.metadata)
    return None


def _unreachable(failures: list[str]) -> Unavailable:
    hint = "check the address, and that the daemon is running"
    return Unavailable(f"cannot reach {'; '.join(failures)}", hint=hint)


_opening = threading.RLock()
_channels: "weakref.WeakSet[Channel]" = weakref.WeakSet()


def _close_before_fork() -> None:
    """gRPC cannot carry a channel through a fork. The calls that this cuts off are tried again."""
    _opening.acquire()
    if channels := [channel for channel in _channels if not channel.is_closed]:
        for channel in channels:
            channel.close()
        # gRPC's threads finish closing in the background, and do not say when. A lock that one of
        # them held at the fork would be held in the child for ever.
        time.sleep(_FORK_PAUSE_SECONDS)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_close_before_fork, after_in_parent=_opening.release, after_in_child=_opening.release
    )


class Connection:
    """A client's current channel, which threads, tasks and event loops share."""

    def __init__(self, route: Route) -> None:
        self.route = route
        self._channel: Channel | None = None
        self._address_index = 0
        # This says when each of several daemons last failed to answer, unless it has since.
        self._unreachable: dict[Address, float] = {}

    async def channel(self, io_mode: IoMode) -> Channel:
        """Returns a channel to the first address that answers, after the last one that failed."""
        addresses = self.route.find()
        failures: list[str] = []
        timeouts = _SEVERAL_ADDRESSES if len(addresses) > 1 else _ONE_ADDRESS
        for _ in addresses:
            if not time_left():
                raise _unreachable(failures) if failures else Unavailable(LATE)
            channel = self._open(addresses, timeouts)
            if channel.has_answered or not (failure := await _probe(channel, io_mode, timeouts)):
                channel.has_answered = True
                self._unreachable.pop(channel.address, None)
                return channel
            self.discard(channel)
            if channel.has_others:
                self._unreachable[channel.address] = time.monotonic()
            failures.append(f"{channel.address}: {failure}")
        raise _unreachable(failures)

    def unreachable_since(self, since: float) -> list[Address]:
        return [address for address, at in self._unreachable.copy().items() if at > since]

    def _open(self, addresses: tuple[Address, ...], timeouts: _Timeouts) -> Channel:
        with _opening:
            channel = self._channel
            if not channel or channel.is_closed or channel.address not in addresses:
                address = addresses[self._address_index % len(addresses)]
                authorization = self.route.authorization()
                grpc_channel = _connect(address, self.route.authorities, timeouts)
                has_others = len(addresses) > 1
                channel = self._channel = Channel(address, grpc_channel, authorization, has_others)
                _channels.add(channel)
            return channel

    def discard(self, failed: Channel) -> None:
        """Makes the next call connect again, unless another call has already seen to that."""
        with _opening:
            if self._channel is failed and not failed.is_closed:
                self._channel = None
                self._address_index += 1

    def close(self) -> None:
        with _opening:
            if self._channel:
                self._channel.close()


async def _probe(channel: Channel, io_mode: IoMode, timeouts: _Timeouts) -> str | None:
    """Connects without sending a change, so that a failure here leaves nothing in doubt."""
    codes = grpc.StatusCode
    timeout = min(timeouts.connect_ms / 1000, time_left())
    try:
        await io_mode.call(channel.grpc_channel, "/grpc.health.v1.Health/Check", b"", (), timeout)
    except grpc.RpcError as error:
        if error.code() in (codes.UNAVAILABLE, codes.DEADLINE_EXCEEDED, codes.CANCELLED):
            return error.details() or error.code().name
    except grpc.FutureTimeoutError:
        return LATE
    except ValueError as error:
        return channel.refusal(error).message
    return None

"""The channel to a daemon, and what its failures mean."""

import os
import threading
import time
import weakref
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import grpc
from google.rpc import error_details_pb2, status_pb2

from memhold._pace import Pace
from memhold._refusal import OutcomeUnknown, Refusal, Unavailable, from_metadata
from memhold._route import Address, Route

_SETTLE_SECONDS = 0.1
_OPTIONS = (
    # Only `Caller` tries again, since a retry must state its age.
    ("grpc.enable_retries", 0),
    # The token goes to the address, and never to a proxy that the environment names.
    ("grpc.enable_http_proxy", 0),
    # Otherwise a new channel would inherit a failed one's pause before reconnecting.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.http2.max_pings_without_data", 0),
)


class _Silence(NamedTuple):
    """How long a daemon may be silent."""

    connect_ms: int
    # Once connected, it is given up within the sum of these.
    ping_interval_ms: int
    ping_timeout_ms: int


_PATIENT = _Silence(connect_ms=3_000, ping_interval_ms=5_000, ping_timeout_ms=10_000)
# With other addresses to try. It is about as long as the daemons wait for a silent leader.
_HASTY = _Silence(connect_ms=1_000, ping_interval_ms=1_000, ping_timeout_ms=1_500)


def _open_channel(address: Address, authorities: bytes | None, silence: _Silence) -> grpc.Channel:
    target = f"dns:///{address.authority}"
    options = (
        *_OPTIONS,
        # Despite its name, this limits a try to connect. A channel that has given up a paused
        # daemon connects to it again by itself, and would wait 20 seconds for its greeting.
        ("grpc.min_reconnect_backoff_ms", silence.connect_ms),
        ("grpc.keepalive_time_ms", silence.ping_interval_ms),
        ("grpc.keepalive_timeout_ms", silence.ping_timeout_ms),
        ("grpc.http2.ping_timeout_ms", silence.ping_timeout_ms),
    )
    if address.scheme == "https":
        return grpc.secure_channel(target, grpc.ssl_channel_credentials(authorities), options)
    return grpc.insecure_channel(target, options)


@dataclass(eq=False)
class Link:
    """One channel. A failed one is dropped, and closes when its last call has ended."""

    address: Address
    channel: grpc.Channel
    authorization: str = field(repr=False)
    has_answered: bool = False
    is_closed: bool = False

    def close(self) -> None:
        self.is_closed = True
        self.channel.close()

    def refusal(self, error: grpc.RpcError | ValueError) -> Refusal:
        """What a failed try means. Unless it is known not to have been sent, it may be applied."""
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
            return OutcomeUnknown("the daemon did not answer in time")
        return OutcomeUnknown(f"the call was cut off: {details}")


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
_links: "weakref.WeakSet[Link]" = weakref.WeakSet()


def _close_before_fork() -> None:
    """gRPC cannot carry a channel through a fork. The calls that this cuts off are tried again."""
    _opening.acquire()
    if links := [link for link in _links if not link.is_closed]:
        for link in links:
            link.close()
        # gRPC's threads finish closing in the background, and do not say when. A lock that one of
        # them held at the fork would be held in the child for ever.
        time.sleep(_SETTLE_SECONDS)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_close_before_fork, after_in_parent=_opening.release, after_in_child=_opening.release
    )


class Connection:
    """Shared by threads, tasks and event loops."""

    def __init__(self, route: Route) -> None:
        self.route = route
        self._link: Link | None = None
        self._turn = 0

    async def link(self, pace: Pace) -> Link:
        """A link to the first address that answers, starting after the last one that failed."""
        addresses, failures = self.route.find(), []
        silence = _HASTY if len(addresses) > 1 else _PATIENT
        for _ in addresses:
            link = self._open(addresses, silence)
            if link.has_answered or not (failure := await _probe(link, pace, silence)):
                link.has_answered = True
                return link
            self.discard(link)
            failures.append(f"{link.address}: {failure}")
        raise _unreachable(failures)

    def _open(self, addresses: tuple[Address, ...], silence: _Silence) -> Link:
        with _opening:
            if not self._link or self._link.is_closed or self._link.address not in addresses:
                address = addresses[self._turn % len(addresses)]
                authorization = self.route.authorization()
                channel = _open_channel(address, self.route.authorities, silence)
                self._link = Link(address, channel, authorization)
                _links.add(self._link)
            return self._link

    def discard(self, failed: Link) -> None:
        """Makes the next call connect again, unless another call has already seen to that."""
        with _opening:
            if self._link is failed and not failed.is_closed:
                self._link = None
                self._turn += 1

    def close(self) -> None:
        with _opening:
            if self._link:
                self._link.close()


async def _probe(link: Link, pace: Pace, silence: _Silence) -> str | None:
    """Connects without sending a change, so that a failure here leaves nothing in doubt."""
    codes, timeout = grpc.StatusCode, silence.connect_ms / 1000
    try:
        await pace.call(link.channel, "/grpc.health.v1.Health/Check", b"", (), timeout)
    except grpc.RpcError as error:
        if error.code() in (codes.UNAVAILABLE, codes.DEADLINE_EXCEEDED, codes.CANCELLED):
            return error.details() or error.code().name
    except ValueError as error:
        return link.refusal(error).message
    return None

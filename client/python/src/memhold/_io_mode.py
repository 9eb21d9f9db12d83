"""The two ways in which a call can wait, which are all that tells the two clients apart.

Each call is written once, as a coroutine that waits only through its caller's `IoMode`. With
`AsyncIo` it yields to the event loop. With `BlockingIo` it never suspends, so `run_blocking` can
run it to its end without an event loop.
"""

import asyncio
import concurrent.futures
import contextlib
import functools
import math
import time
from collections.abc import Callable, Coroutine
from typing import Any, Protocol, TypeVar

import grpc

from memhold import _call_threads
from memhold._deadline import time_left

T = TypeVar("T")
Headers = tuple[tuple[str, str], ...]

# gRPC does not end a call at its timeout while the request is stuck in a full socket. So a call is
# also timed here, and given this much longer for gRPC to speak first.
_GRACE_SECONDS = 0.1
# A request of this size may be the one that fills the socket.
_LARGE_BYTES = 64 << 10


class IoMode(Protocol):
    def scheduler(self) -> object:
        """Returns the event loop that runs the calling task, or `None` for a thread."""

    async def sleep(self, seconds: float) -> None: ...

    async def run(self, work: Callable[[], T]) -> T:
        """Does work that blocks, such as writing a file, without holding up an event loop."""

    async def wait(self, future: "concurrent.futures.Future[Any]", timeout: float | None) -> None:
        """Returns when the future is done or the time is up, and never cancels it."""

    async def call(
        self, channel: grpc.Channel, method: str, body: bytes, headers: Headers, timeout: float
    ) -> bytes | None:
        """Returns the reply, or `None` if the channel closed between its status and its message.

        It raises gRPC's error, or `grpc.FutureTimeoutError` if gRPC overruns the timeout.
        """

    async def quick_call(
        self, channel: grpc.Channel, method: str, body: bytes, headers: Headers, timeout: float
    ) -> bytes | None:
        """Does as `call`, for a small request that the daemon need not be told to give up."""


def _unary(channel: grpc.Channel, method: str) -> "grpc.UnaryUnaryMultiCallable[bytes, bytes]":
    return channel.unary_unary(method)


class BlockingIo:
    def scheduler(self) -> object:
        return None

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def run(self, work: Callable[[], T]) -> T:
        return work()

    async def wait(self, future: "concurrent.futures.Future[Any]", timeout: float | None) -> None:
        concurrent.futures.wait([future], timeout)

    async def call(
        self, channel: grpc.Channel, method: str, body: bytes, headers: Headers, timeout: float
    ) -> bytes:
        # A future costs a thread, which the common call is spared.
        if len(body) < _LARGE_BYTES and time_left() == math.inf:
            return _unary(channel, method)(body, timeout=timeout, metadata=headers)
        future = _unary(channel, method).future(body, timeout=timeout, metadata=headers)
        try:
            return future.result(timeout + _GRACE_SECONDS)
        finally:
            future.cancel()

    quick_call = call


class AsyncIo:
    """It uses an ordinary channel's futures, as a `grpc.aio` channel is tied to one event loop."""

    def scheduler(self) -> object:
        return asyncio.get_running_loop()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def run(self, work: Callable[[], T]) -> T:
        return await asyncio.to_thread(work)

    async def wait(
        self, future: "concurrent.futures.Future[Any] | grpc.Future[Any]", timeout: float | None
    ) -> None:
        loop, woken = asyncio.get_running_loop(), asyncio.Event()

        def wake(_: object) -> None:
            # The loop may have closed meanwhile.
            with contextlib.suppress(RuntimeError):
                loop.call_soon_threadsafe(woken.set)

        future.add_done_callback(wake)
        with contextlib.ExitStack() as timers:
            if timeout is not None:
                timers.callback(loop.call_later(timeout, woken.set).cancel)
            await woken.wait()

    async def call(
        self, channel: grpc.Channel, method: str, body: bytes, headers: Headers, timeout: float
    ) -> bytes:
        future = _unary(channel, method).future(body, timeout=timeout, metadata=headers)
        try:
            await self.wait(future, timeout + _GRACE_SECONDS)
            return future.result(0)
        finally:
            # If the task was cancelled, this takes its call out of any queue for a lease.
            future.cancel()

    async def quick_call(
        self, channel: grpc.Channel, method: str, body: bytes, headers: Headers, timeout: float
    ) -> bytes:
        call = functools.partial(_unary(channel, method), body, timeout=timeout, metadata=headers)
        future = _call_threads.submit(call)
        try:
            await self.wait(future, timeout + _GRACE_SECONDS)
            if not future.done():
                raise grpc.FutureTimeoutError
            return future.result()
        finally:
            future.cancel()


def run_blocking(call: Coroutine[Any, Any, T]) -> T:
    """Runs a call that was made in the blocking mode to its end."""
    try:
        call.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    call.close()
    raise TypeError("Memory cannot wait for a coroutine: use AsyncMemory")

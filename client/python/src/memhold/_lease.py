"""The calls on leases, which are part of `AsyncMemory`, and the guard that renews a lease.

A lease is an owner's exclusive hold on one page. Its guard renews it from a thread of its own,
until the lease is released or lost, or the guard is collected. `_pool` uses the same guard for a
claim.
"""

from __future__ import annotations

import contextvars
import dataclasses
import os
import threading
import weakref
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, asynccontextmanager, suppress
from typing import TYPE_CHECKING

from memhold import _listing, _wire
from memhold._caller import Caller
from memhold._change import Change
from memhold._commit import CommitOptions, Commits, Rewrite
from memhold._generated import v1
from memhold._generated.records import Lease, PageResult
from memhold._io_mode import BlockingIo, run_blocking
from memhold._listing import AsyncListing
from memhold._refusal import LeaseLost, Refusal, StoreFull
from memhold._wire import Seconds

if TYPE_CHECKING:
    from typing_extensions import Unpack

# Renewals are at most this many seconds apart, so a holder soon hears that its lease was broken.
_LONGEST_INTERVAL = 5
_SHORTEST_INTERVAL = 0.01


def _renew(caller: Caller, lease: Lease, stopped: threading.Event, lost: Future[Refusal]) -> None:
    """Renews a lease until it is stopped or refused, and then puts the reason into `lost`."""
    # A daemon that comes back gives the lease a fresh time to live, so it is worth waiting for.
    retry_for = caller.retry_for + lease.ttl
    caller = dataclasses.replace(caller, io_mode=BlockingIo(), retry_for=retry_for)
    request = v1.RenewLeaseRequest(path=lease.path, fence=lease.fence)
    interval = min(lease.ttl / 3, _LONGEST_INTERVAL)
    time_left = lease.time_left
    why: Refusal = LeaseLost("the lease is no longer being renewed")
    try:
        # The time left is less than an interval only when the longest hold is about to end.
        while not stopped.wait(max(min(interval, time_left), _SHORTEST_INTERVAL)):
            # On a full disk the daemon still renews the lease, and logs that at a later renewal.
            with suppress(StoreFull):
                reply = run_blocking(caller.read(request, v1.RenewLeaseResponse, lease.ttl / 2))
                time_left = _wire.read(Lease, reply.lease).time_left
    except Refusal as refusal:
        why = refusal
    finally:
        lost.set_result(why)


class AsyncLeaseGuard:
    """A lease that is renewed from a thread of its own, so it survives a blocked event loop."""

    def __init__(self, memory: Commits, lease: Lease) -> None:
        self._memory, self._lease, self._pid = memory, lease, os.getpid()
        self._lost: Future[Refusal] = Future()
        stopped = threading.Event()
        self._stop_renewing = weakref.finalize(self, stopped.set)
        self._stop_renewing.atexit = False
        arguments = (_renew, memory._caller, lease, stopped, self._lost)
        # Some Pythons give a thread its starter's context, whose deadline the lease must outlive.
        run = contextvars.Context().run
        threading.Thread(target=run, args=arguments, name="memhold-lease", daemon=True).start()

    @property
    def lease(self) -> Lease:
        """This is the lease as it was granted. Renewals do not change it."""
        return self._lease

    @property
    def fence(self) -> int:
        return self._lease.fence

    @property
    def is_lost(self) -> bool:
        """This is true once `lost` would return a refusal without waiting."""
        return self._lost.done()

    async def lost(self, *, timeout: Seconds | None = None) -> Refusal | None:
        """Waits until the lease is lost and says why, or returns `None` after `timeout`.

        Safety does not depend on it: a change under a lost lease is always refused.
        """
        limit = None if timeout is None else _wire.seconds("timeout", timeout)
        await self._memory._caller.io_mode.wait(self._lost, limit)
        return self._lost.result() if self._lost.done() else None

    async def apply(self, change: Change, **options: Unpack[CommitOptions]) -> PageResult:
        """Commits a change to the leased page with the fence, from any thread or task."""
        return await self._memory.apply(change.fence(self.fence), **options)

    async def update(self, rewrite: Rewrite, *, message: str = "") -> PageResult:
        """Runs `update` on the leased page with the fence, from any thread or task."""
        with self._carry():
            return await self._memory.update(self._lease.path, rewrite, message=message)

    def _carry(self) -> AbstractContextManager[None]:
        return self._memory._caller.fences.carry(self._lease.path, self.fence)

    def _is_held(self) -> bool:
        """A forked child does not hold its parent's lease, and so must not end it."""
        return self._stop_renewing.alive and self._pid == os.getpid()

    async def _release(self, message: str = "") -> None:
        self._stop_renewing()
        request = v1.ReleaseLeaseRequest(path=self._lease.path, fence=self.fence, message=message)
        await self._memory._caller.write(request, v1.ReleaseLeaseResponse)

    async def _release_if_held(self, message: str = "") -> None:
        # A refusal here loses nothing: the lease has ended or will lapse, and every change under it
        # has had its own answer.
        if self._is_held():
            with suppress(Refusal):
                await self._release(message)


class Leases(Commits):
    @asynccontextmanager
    async def lease(
        self,
        path: str,
        *,
        ttl: Seconds | None = None,
        max_hold: Seconds | None = None,
        wait: Seconds = 0,
    ) -> AsyncIterator[AsyncLeaseGuard]:
        """Holds the lease on a page that the caller owns, for the length of a `with` block.

        The block's changes to that page carry the fence. Those of other threads and tasks do not,
        even if the block started them: hand them the guard.

        Without a renewal the lease lives for `ttl`, 30 seconds by default, and no renewal takes it
        past `max_hold`. It waits up to `wait` for a live lease to end.
        """
        request = v1.AcquireLeaseRequest(
            path=_wire.text("path", path),
            ttl=_wire.duration("ttl", ttl),
            max_hold=_wire.duration("max_hold", max_hold),
            wait=_wire.duration("wait", wait or None),
        )
        reply = await self._caller.write(request, v1.AcquireLeaseResponse)
        guard = AsyncLeaseGuard(self, _wire.read(Lease, reply.lease))
        try:
            with guard._carry():
                yield guard
        finally:
            await guard._release_if_held()

    async def break_lease(self, path: str, *, fence: int | None = None, message: str = "") -> Lease:
        """For a manager: ends whichever lease a page has, or only the one with this fence."""
        request = v1.BreakLeaseRequest(path=_wire.text("path", path), fence=fence, message=message)
        return _wire.read(Lease, (await self._caller.write(request, v1.BreakLeaseResponse)).lease)

    async def leases(self, folder: str = "") -> AsyncListing[Lease]:
        """Lists the live leases below a folder."""
        request = v1.ListLeasesRequest(folder=_wire.text("folder", folder))
        return await _listing.start(self._caller, request, "leases", Lease)

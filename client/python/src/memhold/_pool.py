"""The calls on the pool, which are part of `AsyncMemory`, and a worker's claim.

The pool hands paths to workers that may die or hang. A claim is a lease on one path. Work that is
not marked done before that lease ends goes back to the pool, until it runs out of attempts.
"""

import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from types import TracebackType
from typing import Literal

from memhold import _listing, _wire
from memhold._change import Change
from memhold._generated import v1
from memhold._generated.records import Lease, PageResult, Work
from memhold._lease import AsyncLeaseGuard, Leases
from memhold._listing import AsyncListing
from memhold._refusal import (
    LeaseLost,
    OutcomeUnknown,
    PoolEmpty,
    Refusal,
    StoreFull,
    Unauthenticated,
    Unavailable,
)
from memhold._wire import Seconds

_PATHS_PER_CALL = 1000
# One request waits this long for work, which is far less than the time in which it can be retried.
_CLAIM_WAIT_SECONDS = 20
# These refusals are not about one page, so going on would use up the attempts of every other.
_STOPS_EVERYTHING = (Unavailable, OutcomeUnknown, Unauthenticated, StoreFull)


@dataclass(frozen=True, kw_only=True)
class WorkCounts:
    """How much work is in each state."""

    waiting: int
    held: int
    done: int
    failed: int

    @property
    def is_finished(self) -> bool:
        """The work is finished when nothing is waiting or held."""
        return self.waiting + self.held == 0


class AsyncClaim:
    """Claimed work, whose lease renews itself.

    In its `with` block, changes to the page carry the fence. Leaving the block marks the work
    done, and an exception gives it back.
    """

    def __init__(self, work: Work, guard: AsyncLeaseGuard) -> None:
        self._work, self._guard, self._entered = work, guard, ExitStack()

    @property
    def work(self) -> Work:
        return self._work

    @property
    def path(self) -> str:
        return self._work.path

    @property
    def lease(self) -> AsyncLeaseGuard:
        """Other threads and tasks can write the page through this guard."""
        return self._guard

    async def done(self) -> None:
        """Marks the work done. `LeaseLost` means that it had already gone back to the pool."""
        self._guard._stop_renewing()
        request = v1.MarkDoneRequest(path=self.path, fence=self._guard.fence)
        await self._guard._memory._caller.write(request, v1.MarkDoneResponse)

    async def done_with(self, change: Change, *, message: str = "") -> PageResult:
        """Makes the last change and marks the work done, in one commit.

        If that is refused, the work goes back to the pool.
        """
        try:
            result = await self._guard.apply(change.done(), message=message)
        except Refusal as why:
            await self._guard._release_if_held(f"its last change was refused with {why.reason}")
            raise
        self._guard._stop_renewing()
        return result

    async def give_back(self, message: str = "") -> None:
        """Gives the work back, which uses up this attempt. The message says why, for the log."""
        await self._guard._release(_wire.text("message", message))

    async def __aenter__(self) -> "AsyncClaim":
        self._entered.enter_context(self._guard._carry())
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, _: BaseException | None, __: TracebackType | None
    ) -> None:
        self._entered.close()
        if kind is not None:
            # Only the exception's name is logged, because its text may hold a secret.
            await self._guard._release_if_held(f"the worker raised {kind.__name__}")
        elif self._guard._is_held():
            await self.done()


def _in_parts(paths: Iterable[str]) -> Iterator[list[str]]:
    every = _wire.several("paths", paths)
    return (every[at : at + _PATHS_PER_CALL] for at in range(0, len(every), _PATHS_PER_CALL))


class Pool(Leases):
    async def offer(
        self, paths: Iterable[str], *, max_attempts: int = 3, only_new: bool = False
    ) -> list[Work]:
        """For a manager: offers pages as work, in order, whether or not they exist.

        They are sent 1,000 at a time, and each such part is all or none. `only_new` leaves done
        and failed paths as they are, so that the offer is safe to make again.
        """
        offered = []
        for part in _in_parts(paths):
            request = v1.OfferRequest(paths=part, max_attempts=max_attempts, only_new=only_new)
            reply = await self._caller.write(request, v1.OfferResponse)
            offered += _wire.read_all(Work, reply.work)
        return offered

    async def withdraw(self, paths: Iterable[str]) -> list[Work]:
        """For a manager: takes paths out of the pool, in parts as `offer` does."""
        withdrawn = []
        for part in _in_parts(paths):
            reply = await self._caller.write(v1.WithdrawRequest(paths=part), v1.WithdrawResponse)
            withdrawn += _wire.read_all(Work, reply.work)
        return withdrawn

    async def next_claim(
        self,
        folder: str = "",
        *,
        ttl: Seconds | None = None,
        max_hold: Seconds | None = None,
        wait: Seconds = 0,
        clean: bool = False,
    ) -> AsyncClaim | None:
        """Claims the next path in a folder. While others hold work that may come back, it waits.

        `None` means that nothing is waiting or held, and that nothing was offered within `wait`.
        `ttl` and `max_hold` are those of `lease`.

        With `clean`, a later attempt finds the page as it was when the work was first offered, or
        absent if there was none. Work whose page cannot be put back is given back, with a
        `RuntimeWarning`.
        """
        idle_limit = _wire.seconds("wait", wait)
        # This is when the pool was first found with nothing waiting or held.
        idle_since = None
        while True:
            left: float = _CLAIM_WAIT_SECONDS
            if idle_since is not None:
                left = idle_since + idle_limit - time.monotonic()
            if left <= 0:
                return None
            request = v1.ClaimRequest(
                folder=_wire.text("folder", folder),
                ttl=_wire.duration("ttl", ttl),
                max_hold=_wire.duration("max_hold", max_hold),
                wait=_wire.duration("wait", min(left, _CLAIM_WAIT_SECONDS)),
                until_finished=idle_since is None,
            )
            try:
                reply = await self._caller.write(request, v1.ClaimResponse)
            except PoolEmpty as why:
                idle_since = None if why.held else idle_since or time.monotonic()
            else:
                guard = AsyncLeaseGuard(self, _wire.read(Lease, reply.lease))
                work = _wire.read(Work, reply.work)
                if not clean or work.attempt == 1 or await self._clean(work, guard):
                    return AsyncClaim(work, guard)
                idle_since = None

    async def _clean(self, work: Work, guard: AsyncLeaseGuard) -> bool:
        """Takes back what earlier attempts wrote, or else ends the claim and returns false."""
        path = work.path
        try:
            then, now = await self._find(path, at=work.offered_revision), await self._find(path)
            if then and now:
                await guard.apply(Change.replace(path, then.content, base=now.revision))
            elif then:
                await guard.apply(Change.create(path, then.content))
            elif now:
                await guard.apply(Change.delete(path, base=now.revision))
        except LeaseLost:
            guard._stop_renewing()
            return False
        except Refusal as why:
            message = f"the page could not be cleaned: {why.message}"
            await guard._release_if_held(message)
            if isinstance(why, _STOPS_EVERYTHING):
                raise
            warnings.warn(f"{path}: {message}", RuntimeWarning, stacklevel=3)
            return False
        except BaseException as error:
            await guard._release_if_held(f"the worker raised {type(error).__name__}")
            raise
        return True

    async def work(
        self, path: str = "", *, state: Literal["waiting", "held", "done", "failed"] | None = None
    ) -> AsyncListing[Work]:
        """Lists the work at a page or in a folder, by path: all of it, or that in one state."""
        request = v1.ListWorkRequest(
            path=_wire.text("path", path), state=_wire.enum("WorkState", state)
        )
        return await _listing.start(self._caller, request, "work", Work)

    async def count_work(self, folder: str = "") -> WorkCounts:
        """Counts the work in a folder, at a cost that does not grow with it."""
        request = v1.CountWorkRequest(folder=_wire.text("folder", folder))
        return _wire.read(WorkCounts, await self._caller.read(request, v1.CountWorkResponse))

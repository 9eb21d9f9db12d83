"""The blocking client. It has no logic: each call is the asyncio client's, at the blocking pace."""

import functools
import inspect
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from types import TracebackType
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar

from memhold._async import AsyncMemory
from memhold._client import Client
from memhold._generated.records import Event, Lease, Work
from memhold._lease import AsyncLeaseGuard
from memhold._listing import AsyncListing
from memhold._pace import Blocking, finish
from memhold._pool import AsyncClaim
from memhold._watch import AsyncWatch

P = ParamSpec("P")
T = TypeVar("T")
U = TypeVar("U")
A = TypeVar("A")
A_co = TypeVar("A_co", covariant=True)


class _Face(Protocol[A_co]):
    @property
    def _async(self) -> A_co: ...


def _through(
    method: Callable[Concatenate[A, P], T], convert: Callable[[T], U]
) -> Callable[Concatenate[_Face[A], P], U]:
    """A method with the same parameters and documentation, whose result is converted."""

    def call(self: _Face[A], /, *arguments: P.args, **options: P.kwargs) -> U:
        return convert(method(self._async, *arguments, **options))

    # Without the return type, which names the asyncio classes.
    signature = inspect.signature(method).replace(return_annotation=inspect.Signature.empty)
    functools.update_wrapper(call, method, ("__name__", "__doc__"), ())
    vars(call)["__signature__"] = signature
    return call


def _blocking(
    method: Callable[Concatenate[A, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[_Face[A], P], T]:
    return _through(method, finish)


def _listing(
    method: Callable[Concatenate[A, P], Coroutine[Any, Any, AsyncListing[T]]],
) -> Callable[Concatenate[_Face[A], P], "Listing[T]"]:
    return _through(method, lambda call: Listing(finish(call)))


def _next(items: AsyncIterator[T]) -> T:
    async def step() -> T:
        return await anext(items)

    try:
        return finish(step())
    except StopAsyncIteration:
        raise StopIteration from None


class Listing(Iterator[T], Generic[T]):
    """A list of any length, of which one reply's worth is in memory. It can be walked once."""

    def __init__(self, listing: AsyncListing[T]) -> None:
        self._async = listing

    @property
    def revision(self) -> int:
        """For pages, the revision that the whole list shows: a watch since it misses nothing."""
        return self._async.revision

    def __next__(self) -> T:
        return _next(self._async)


class Watch(Iterator[Event]):
    """Page events in order, once and without gaps, for one reader. It resumes by itself."""

    def __init__(self, watch: AsyncWatch) -> None:
        self._async = watch

    @property
    def revision(self) -> int:
        """Everything up to here has been returned. Keep it to go on in another process."""
        return self._async.revision

    next_commit = _blocking(AsyncWatch.next_commit)
    close = _through(AsyncWatch.close, lambda _: None)

    def __next__(self) -> Event:
        return _next(self._async)

    def __enter__(self) -> "Watch":
        return self

    def __exit__(self, *_: object) -> None:
        self._async.close()


class LeaseGuard:
    """A lease that is renewed from a thread of its own."""

    def __init__(self, guard: AsyncLeaseGuard) -> None:
        self._async = guard

    @property
    def lease(self) -> Lease:
        """The lease as it was granted."""
        return self._async.lease

    @property
    def fence(self) -> int:
        return self._async.fence

    @property
    def is_lost(self) -> bool:
        """Whether `lost` would return a refusal at once."""
        return self._async.is_lost

    lost = _blocking(AsyncLeaseGuard.lost)
    apply = _blocking(AsyncLeaseGuard.apply)
    update = _blocking(AsyncLeaseGuard.update)


class _Block(Generic[A]):
    """An asyncio context manager, left without an event loop."""

    def __init__(self, block: A) -> None:
        self._async = block

    def __exit__(
        self: "_Block[Any]",
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        finish(self._async.__aexit__(kind, error, traceback))


class _LeaseBlock(_Block[AbstractAsyncContextManager[AsyncLeaseGuard]]):
    def __enter__(self) -> LeaseGuard:
        return LeaseGuard(finish(self._async.__aenter__()))


class Claim(_Block[AsyncClaim]):
    """Claimed work, whose lease renews itself.

    In its `with` block, changes to the page carry the fence. Leaving the block marks the work
    done, and an exception gives it back.
    """

    @property
    def work(self) -> Work:
        return self._async.work

    @property
    def path(self) -> str:
        return self._async.path

    @property
    def lease(self) -> LeaseGuard:
        """Through this, other threads can write the page."""
        return LeaseGuard(self._async.lease)

    done = _blocking(AsyncClaim.done)
    done_with = _blocking(AsyncClaim.done_with)
    give_back = _blocking(AsyncClaim.give_back)

    def __enter__(self) -> "Claim":
        finish(self._async.__aenter__())
        return self


def _as_lease(
    block: AbstractAsyncContextManager[AsyncLeaseGuard],
) -> AbstractContextManager[LeaseGuard, None]:
    return _LeaseBlock(block)


def _as_claim(call: Coroutine[Any, Any, AsyncClaim | None]) -> Claim | None:
    claim = finish(call)
    return None if claim is None else Claim(claim)


def _as_watch(call: Coroutine[Any, Any, AsyncWatch]) -> Watch:
    return Watch(finish(call))


class Memory(Client):
    """One agent's way to a daemon. Threads can share it, and it survives pickling and forks."""

    _PACE = Blocking()

    @property
    def _async(self) -> AsyncMemory:
        return AsyncMemory._of(self._caller)

    def __enter__(self) -> "Memory":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    get = _blocking(AsyncMemory.get)
    list = _listing(AsyncMemory.list)
    history = _listing(AsyncMemory.history)

    commit = _blocking(AsyncMemory.commit)
    apply = _blocking(AsyncMemory.apply)
    create = _blocking(AsyncMemory.create)
    replace = _blocking(AsyncMemory.replace)
    edit = _blocking(AsyncMemory.edit)
    append = _blocking(AsyncMemory.append)
    move = _blocking(AsyncMemory.move)
    delete = _blocking(AsyncMemory.delete)
    update = _blocking(AsyncMemory.update)

    lease = _through(AsyncMemory.lease, _as_lease)
    break_lease = _blocking(AsyncMemory.break_lease)
    leases = _listing(AsyncMemory.leases)

    offer = _blocking(AsyncMemory.offer)
    withdraw = _blocking(AsyncMemory.withdraw)
    next_claim = _through(AsyncMemory.next_claim, _as_claim)
    work = _listing(AsyncMemory.work)
    count_work = _blocking(AsyncMemory.count_work)

    watch = _through(AsyncMemory.watch, _as_watch)
    search = _blocking(AsyncMemory.search)
    grep = _listing(AsyncMemory.grep)

    brief = _blocking(AsyncMemory.brief)
    promote = _blocking(AsyncMemory.promote)
    demote = _blocking(AsyncMemory.demote)
    promotions = _listing(AsyncMemory.promotions)

    status = _blocking(AsyncMemory.status)
    add_agent = _blocking(AsyncMemory.add_agent)
    agent = _blocking(AsyncMemory.agent)
    agents = _listing(AsyncMemory.agents)
    set_grants = _blocking(AsyncMemory.set_grants)
    add_token = _blocking(AsyncMemory.add_token)
    rotate_token = _blocking(AsyncMemory.rotate_token)
    revoke_tokens = _blocking(AsyncMemory.revoke_tokens)
    retire_agent = _blocking(AsyncMemory.retire_agent)

    assign = _blocking(AsyncMemory.assign)
    unassign = _blocking(AsyncMemory.unassign)
    owner = _blocking(AsyncMemory.owner)
    owners = _listing(AsyncMemory.owners)

    add_source = _blocking(AsyncMemory.add_source)
    share_source = _blocking(AsyncMemory.share_source)
    source = _blocking(AsyncMemory.source)
    sources = _listing(AsyncMemory.sources)
    turns = _listing(AsyncMemory.turns)
    search_sources = _listing(AsyncMemory.search_sources)

    propose = _blocking(AsyncMemory.propose)
    proposals = _listing(AsyncMemory.proposals)
    review = _blocking(AsyncMemory.review)
    accept = _blocking(AsyncMemory.accept)
    reject = _blocking(AsyncMemory.reject)
    decisions = _blocking(AsyncMemory.decisions)

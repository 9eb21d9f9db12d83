"""The blocking client, `Memory`, and the blocking forms of what its calls return.

This module has no logic of its own. Each method runs the asyncio client's method of the same name
in the blocking I/O mode, so the two clients cannot differ. A new call needs one line in `Memory`.
"""

import functools
import inspect
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from types import TracebackType
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar

from memhold import _join
from memhold._async import AsyncMemory
from memhold._audit import AsyncFollow
from memhold._client import Client
from memhold._generated.records import Event, Lease, Work
from memhold._io_mode import BlockingIo, run_blocking
from memhold._lease import AsyncLeaseGuard
from memhold._listing import AsyncListing
from memhold._pool import AsyncClaim
from memhold._watch import AsyncWatch
from memhold._wire import Seconds

P = ParamSpec("P")
T = TypeVar("T")
U = TypeVar("U")
A = TypeVar("A")
A_co = TypeVar("A_co", covariant=True)


class _Wrapper(Protocol[A_co]):
    """A blocking object, which keeps its asyncio counterpart in `_async`."""

    @property
    def _async(self) -> A_co: ...


def _delegate(
    method: Callable[Concatenate[A, P], T], convert: Callable[[T], U]
) -> Callable[Concatenate[_Wrapper[A], P], U]:
    """Makes a method that calls `method` on the wrapped object, and converts its result.

    The new method has the same parameters and documentation.
    """

    def call(self: _Wrapper[A], /, *arguments: P.args, **options: P.kwargs) -> U:
        return convert(method(self._async, *arguments, **options))

    # The signature drops the return type, because that names the asyncio classes.
    signature = inspect.signature(method).replace(return_annotation=inspect.Signature.empty)
    functools.update_wrapper(call, method, ("__name__", "__doc__"), ())
    vars(call)["__signature__"] = signature
    return call


def _blocking(
    method: Callable[Concatenate[A, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[_Wrapper[A], P], T]:
    return _delegate(method, run_blocking)


def _listing(
    method: Callable[Concatenate[A, P], Coroutine[Any, Any, AsyncListing[T]]],
) -> Callable[Concatenate[_Wrapper[A], P], "Listing[T]"]:
    return _delegate(method, lambda call: Listing(run_blocking(call)))


def _next(items: AsyncIterator[T]) -> T:
    async def step() -> T:
        return await anext(items)

    try:
        return run_blocking(step())
    except StopAsyncIteration:
        raise StopIteration from None


class Listing(Iterator[T], Generic[T]):
    """A list of any length that is fetched one reply at a time. It can be iterated once."""

    def __init__(self, listing: AsyncListing[T]) -> None:
        self._async = listing

    @property
    def revision(self) -> int:
        """A list of pages shows this one revision, so a watch since it misses nothing."""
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
    close = _delegate(AsyncWatch.close, lambda _: None)

    def __next__(self) -> Event:
        return _next(self._async)

    def __enter__(self) -> "Watch":
        return self

    def __exit__(self, *_: object) -> None:
        self._async.close()


class Follow(Iterator[Event]):
    """The audit log's events in order, once and without gaps, for one reader, as a `Watch` is."""

    def __init__(self, follow: AsyncFollow) -> None:
        self._async = follow

    @property
    def cursor(self) -> str:
        """Keep this to go on in another process. After `next_events`, it repeats no event."""
        return self._async.cursor

    next_events = _blocking(AsyncFollow.next_events)
    close = _delegate(AsyncFollow.close, lambda _: None)

    def __next__(self) -> Event:
        return _next(self._async)

    def __enter__(self) -> "Follow":
        return self

    def __exit__(self, *_: object) -> None:
        self._async.close()


class LeaseGuard:
    """A lease that is renewed from a thread of its own."""

    def __init__(self, guard: AsyncLeaseGuard) -> None:
        self._async = guard

    @property
    def lease(self) -> Lease:
        """This is the lease as it was granted. Renewals do not change it."""
        return self._async.lease

    @property
    def fence(self) -> int:
        return self._async.fence

    @property
    def is_lost(self) -> bool:
        """This is true once `lost` would return a refusal without waiting."""
        return self._async.is_lost

    lost = _blocking(AsyncLeaseGuard.lost)
    apply = _blocking(AsyncLeaseGuard.apply)
    update = _blocking(AsyncLeaseGuard.update)


class _Block(Generic[A]):
    """A `with` block that runs an asyncio context manager without an event loop."""

    def __init__(self, block: A) -> None:
        self._async = block

    def __exit__(
        self: "_Block[Any]",
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        run_blocking(self._async.__aexit__(kind, error, traceback))


class _LeaseBlock(_Block[AbstractAsyncContextManager[AsyncLeaseGuard]]):
    def __enter__(self) -> LeaseGuard:
        return LeaseGuard(run_blocking(self._async.__aenter__()))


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
        """Other threads can write the page through this guard."""
        return LeaseGuard(self._async.lease)

    done = _blocking(AsyncClaim.done)
    done_with = _blocking(AsyncClaim.done_with)
    give_back = _blocking(AsyncClaim.give_back)

    def __enter__(self) -> "Claim":
        run_blocking(self._async.__aenter__())
        return self


def _as_lease(
    block: AbstractAsyncContextManager[AsyncLeaseGuard],
) -> AbstractContextManager[LeaseGuard, None]:
    return _LeaseBlock(block)


def _as_claim(call: Coroutine[Any, Any, AsyncClaim | None]) -> Claim | None:
    claim = run_blocking(call)
    return None if claim is None else Claim(claim)


def _as_watch(call: Coroutine[Any, Any, AsyncWatch]) -> Watch:
    return Watch(run_blocking(call))


def _as_follow(call: Coroutine[Any, Any, AsyncFollow]) -> Follow:
    return Follow(run_blocking(call))


class Memory(Client):
    """One agent's blocking client. Threads can share it, and it survives pickling and forks."""

    _IO_MODE = BlockingIo()

    @property
    def _async(self) -> AsyncMemory:
        return AsyncMemory._of(self._caller)

    def __enter__(self) -> "Memory":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @classmethod
    def join(
        cls, code: str, *, replace: bool = False, retry_for: Seconds | None = None
    ) -> "Memory":
        return run_blocking(_join.join(cls, code, replace, retry_for))

    join.__func__.__doc__ = AsyncMemory.join.__doc__  # type: ignore[attr-defined]

    get = _blocking(AsyncMemory.get)
    get_each = _blocking(AsyncMemory.get_each)
    list = _listing(AsyncMemory.list)
    history = _listing(AsyncMemory.history)
    last_changes = _blocking(AsyncMemory.last_changes)
    blame = _blocking(AsyncMemory.blame)
    links = _listing(AsyncMemory.links)
    orphans = _listing(AsyncMemory.orphans)

    commit = _blocking(AsyncMemory.commit)
    commit_each = _blocking(AsyncMemory.commit_each)
    apply = _blocking(AsyncMemory.apply)
    create = _blocking(AsyncMemory.create)
    replace = _blocking(AsyncMemory.replace)
    edit = _blocking(AsyncMemory.edit)
    append = _blocking(AsyncMemory.append)
    move = _blocking(AsyncMemory.move)
    delete = _blocking(AsyncMemory.delete)
    revert = _blocking(AsyncMemory.revert)
    update = _blocking(AsyncMemory.update)

    lease = _delegate(AsyncMemory.lease, _as_lease)
    break_lease = _blocking(AsyncMemory.break_lease)
    leases = _listing(AsyncMemory.leases)

    offer = _blocking(AsyncMemory.offer)
    withdraw = _blocking(AsyncMemory.withdraw)
    next_claim = _delegate(AsyncMemory.next_claim, _as_claim)
    work = _listing(AsyncMemory.work)
    count_work = _blocking(AsyncMemory.count_work)

    watch = _delegate(AsyncMemory.watch, _as_watch)
    search = _blocking(AsyncMemory.search)
    find = _blocking(AsyncMemory.find)
    excerpt = _blocking(AsyncMemory.excerpt)
    outline = _blocking(AsyncMemory.outline)
    changes = _listing(AsyncMemory.changes)
    table = _listing(AsyncMemory.table)
    grep = _listing(AsyncMemory.grep)

    brief = _blocking(AsyncMemory.brief)
    promote = _blocking(AsyncMemory.promote)
    demote = _blocking(AsyncMemory.demote)
    promotions = _listing(AsyncMemory.promotions)
    usage = _listing(AsyncMemory.usage)

    status = _blocking(AsyncMemory.status)
    console_link = _blocking(AsyncMemory.console_link)
    add_agent = _blocking(AsyncMemory.add_agent)
    agent = _blocking(AsyncMemory.agent)
    agents = _listing(AsyncMemory.agents)
    set_grants = _blocking(AsyncMemory.set_grants)
    add_token = _blocking(AsyncMemory.add_token)
    rotate_token = _blocking(AsyncMemory.rotate_token)
    renew_token = _blocking(AsyncMemory.renew_token)
    revoke_tokens = _blocking(AsyncMemory.revoke_tokens)
    retire_agent = _blocking(AsyncMemory.retire_agent)
    preview_retirement = _blocking(AsyncMemory.preview_retirement)
    adopt_agent = _blocking(AsyncMemory.adopt_agent)
    invite = _blocking(AsyncMemory.invite)

    assign = _blocking(AsyncMemory.assign)
    assign_all = _blocking(AsyncMemory.assign_all)
    unassign = _blocking(AsyncMemory.unassign)
    owner = _blocking(AsyncMemory.owner)
    owners = _listing(AsyncMemory.owners)

    folder = _blocking(AsyncMemory.folder)
    set_folder = _blocking(AsyncMemory.set_folder)

    add_source = _blocking(AsyncMemory.add_source)
    add_source_files = _blocking(AsyncMemory.add_source_files)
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

    events = _listing(AsyncMemory.events)
    follow_events = _delegate(AsyncMemory.follow_events, _as_follow)
    backup = _blocking(AsyncMemory.backup)

    trace = _blocking(AsyncMemory.trace)
    preview_undo = _listing(AsyncMemory.preview_undo)
    apply_undo = _blocking(AsyncMemory.apply_undo)
    purge = _blocking(AsyncMemory.purge)
    purge_source = _blocking(AsyncMemory.purge_source)
    purge_proposal = _blocking(AsyncMemory.purge_proposal)

    tools = _blocking(AsyncMemory.tools)
    call_tool = _blocking(AsyncMemory.call_tool)

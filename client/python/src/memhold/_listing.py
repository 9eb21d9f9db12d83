"""Fetches a long list part by part, as its reader iterates.

Every call that lists something returns what `start` makes. A listing holds only one reply's items,
and follows the reply's cursor to the next.
"""

from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeVar

from memhold import _wire
from memhold._caller import Caller
from memhold._generated import v1

T = TypeVar("T")


class AsyncListing(Generic[T]):
    """A list of any length that is fetched one reply at a time. It can be iterated once."""

    def __init__(self, fetch: Callable[[str], Awaitable[tuple[list[T], str, int]]]) -> None:
        self._fetch = fetch
        self._items: deque[T] = deque()
        self._cursor = ""
        self._revision = 0

    @property
    def revision(self) -> int:
        """A list of pages shows this one revision, so a watch since it misses nothing."""
        return self._revision

    async def _advance(self) -> None:
        items, self._cursor, self._revision = await self._fetch(self._cursor)
        self._items.extend(items)

    def __aiter__(self) -> "AsyncListing[T]":
        return self

    async def __anext__(self) -> T:
        while not self._items:
            if not self._cursor:
                raise StopAsyncIteration
            await self._advance()
        return self._items.popleft()

    async def collect(self) -> list[T]:
        """Returns all the items that are left."""
        return [item async for item in self]


async def start(
    caller: Caller, request: Any, field: str, record: type[T], *, revision: str = "revision"
) -> AsyncListing[T]:
    """Starts a list of the records that each reply to `request` holds in `field`.

    It fetches the first part at once, so that a refusal comes from the call and not from the loop.
    """
    # The protocol's linter requires each call's two messages to be named alike.
    reply = getattr(v1, request.DESCRIPTOR.name.removesuffix("Request") + "Response")

    async def fetch(cursor: str) -> tuple[list[T], str, int]:
        request.cursor = cursor or request.cursor
        part: Any = await caller.read(request, reply)
        items = _wire.read_all(record, getattr(part, field))
        return items, part.next_cursor, getattr(part, revision, 0)

    listing = AsyncListing(fetch)
    await listing._advance()
    return listing

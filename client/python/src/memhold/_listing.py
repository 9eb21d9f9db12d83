"""Lists that are fetched part by part."""

from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeVar

from google.protobuf.message import Message

from memhold import _wire
from memhold._caller import Caller

T = TypeVar("T")


class AsyncListing(Generic[T]):
    """A list of any length, of which one reply's worth is in memory. It can be walked once."""

    def __init__(self, fetch: Callable[[str], Awaitable[tuple[list[T], str, int]]]) -> None:
        self._fetch = fetch
        self._items: deque[T] = deque()
        self._cursor = ""
        self._revision = 0

    @property
    def revision(self) -> int:
        """For pages, the revision that the whole list shows: a watch since it misses nothing."""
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
        """All the items that are left."""
        return [item async for item in self]


async def start(
    caller: Caller, request: Any, reply: type[Message], field: str, record: type[T]
) -> AsyncListing[T]:
    """Fetches the first part, so that a refusal comes from the call and not from the loop."""

    async def fetch(cursor: str) -> tuple[list[T], str, int]:
        request.cursor = cursor or request.cursor
        part: Any = await caller.read(request, reply)
        items = _wire.read_all(record, getattr(part, field))
        return items, part.next_cursor, getattr(part, "revision", 0)

    listing = AsyncListing(fetch)
    await listing._advance()
    return listing

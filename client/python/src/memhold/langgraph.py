"""LangGraph's long-term store, kept in memhold."""

from collections.abc import Iterable

from memhold._adapters.desk import Desk
from memhold._async import AsyncMemory
from memhold._blocking import Memory
from memhold._pace import finish

try:
    from langgraph.store.base import BaseStore, Op, Result

    from memhold._adapters.readings import Readings
    from memhold._adapters.shelf import Shelf
except ModuleNotFoundError as error:
    raise ImportError("memhold.langgraph needs the extra `memhold[langgraph]`") from error

__all__ = ["MemholdStore"]


class MemholdStore(BaseStore):
    """A store in which a put after a stale get raises `Conflict`, and loses nothing.

    A put or a delete replaces only the version that its own reader last got, found or put. A reader
    is one call of a node, in one thread or task, so any number of them can share a store.
    """

    def __init__(
        self,
        memory: Memory | AsyncMemory | None = None,
        *,
        folder: str | None = None,
        overwrite_unread: bool = False,
    ) -> None:
        """Items are pages in `folder`, by default the agent's own `agents/NAME/`.

        With `overwrite_unread`, a reader that has not read an item replaces it without a conflict.
        """
        memory, readings = memory or Memory(), Readings()
        self._blocking, self._asyncio = (
            Shelf(Desk(memory, pace, folder), readings, overwrite_unread=overwrite_unread)
            for pace in (Memory._PACE, AsyncMemory._PACE)
        )

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Its reads see none of its puts, which are one commit: all or none."""
        return finish(self._blocking.batch(list(ops)))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        """`batch`, for asyncio."""
        return await self._asyncio.batch(list(ops))

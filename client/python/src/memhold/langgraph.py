"""LangGraph's long-term store, kept in memhold.

LangGraph sends every operation through `batch` or `abatch`. Both run `_adapters.langgraph_store`,
and they share one record of the versions that each reader has read.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from memhold._adapters.client import AdapterClient
from memhold._async import AsyncMemory
from memhold._blocking import Memory
from memhold._io_mode import run_blocking

try:
    from langgraph.store.base import BaseStore, Op, Result

    from memhold._adapters.langgraph_store import LangGraphStore
    from memhold._adapters.read_versions import ReadVersions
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
        index: Mapping[str, Any] | None = None,
    ) -> None:
        """Items are pages in `folder`, by default the agent's own `agents/NAME/`.

        With `overwrite_unread`, a reader that has not read an item replaces it without a conflict.
        Of `index`, only `fields` counts: the parts of a value to search, by default all.
        """
        memory = memory or Memory()
        blocking = AdapterClient(memory, Memory._IO_MODE, folder)
        asyncio = AdapterClient(memory, AsyncMemory._IO_MODE, folder)
        versions, indexed = ReadVersions(), (index or {}).get("fields")
        self._blocking = LangGraphStore(
            blocking, versions, overwrite_unread=overwrite_unread, indexed=indexed
        )
        self._asyncio = LangGraphStore(
            asyncio, versions, overwrite_unread=overwrite_unread, indexed=indexed
        )

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Runs the reads first, and then all the puts as one commit."""
        return run_blocking(self._blocking.batch(list(ops)))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        """Does what `batch` does, for asyncio."""
        return await self._asyncio.batch(list(ops))

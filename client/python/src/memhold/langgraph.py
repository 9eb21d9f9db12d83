"""LangGraph's long-term store, kept in memhold.

LangGraph sends every operation through `batch` or `abatch`. Both run `_adapters.langgraph_store`,
and they share one record of the versions that each reader has read.
"""

from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from inspect import ismethod
from typing import TYPE_CHECKING, Any

from memhold._adapters.client import AdapterClient
from memhold._async import AsyncMemory
from memhold._blocking import Memory
from memhold._io_mode import run_blocking

try:
    from langgraph.store.base import BaseStore, Op, Result, TTLConfig

    from memhold._adapters.graph_calls import sent_from_here
    from memhold._adapters.langgraph_store import Batch, Settings
    from memhold._adapters.langgraph_ttl import Sweeper, sweep
    from memhold._adapters.read_versions import ReadVersions
except ModuleNotFoundError as error:
    raise ImportError("memhold.langgraph needs the extra `memhold[langgraph]`") from error

__all__ = ["MemholdStore"]

_ITEM_CALLS = {"get", "search", "put", "delete", "aget", "asearch", "aput", "adelete"}
_SWEEP_MINUTES = 5


class MemholdStore(BaseStore):
    """A store in which a put after a stale get raises `Conflict`, and loses nothing.

    A put or a delete replaces only the version that its own reader last got, found or put. A reader
    is one call of a node, in one thread or task, so any number of them can share a store. A call
    that is handed to another thread or task counts for the reader that handed it over, and a tool
    may also change what its conversation has read.
    """

    supports_ttl = True

    def __init__(
        self,
        memory: Memory | AsyncMemory | None = None,
        *,
        folder: str | None = None,
        overwrite_unread: bool = False,
        index: Mapping[str, Any] | None = None,
        ttl: TTLConfig | None = None,
    ) -> None:
        """Items are pages in `folder`, by default the agent's own `agents/NAME/`.

        With `overwrite_unread`, a reader that has not read an item replaces it without a conflict.
        Of `index`, only `fields` counts: the parts of a value to search, by default all.
        `ttl` is LangGraph's `TTLConfig`, whose times are in minutes.
        """
        memory = memory or Memory()
        self._blocking = AdapterClient(memory, Memory._IO_MODE, folder)
        self._asyncio = AdapterClient(memory, AsyncMemory._IO_MODE, folder)
        self._versions = ReadVersions()
        self._sweeper: Sweeper | None = None
        self.ttl_config = ttl
        omit_expired = bool(ttl and ttl.get("omit_expired"))
        self._settings = Settings(overwrite_unread, (index or {}).get("fields"), omit_expired)

    if not TYPE_CHECKING:

        def __getattribute__(self, name: str) -> Any:
            # In `pool.submit(store.put, ...)`, only this look-up runs in the thread that has read.
            found = super().__getattribute__(name)
            return sent_from_here(found) if name in _ITEM_CALLS and ismethod(found) else found

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Runs the reads first, and then all the puts as one commit."""
        return run_blocking(Batch(self._blocking, self._versions, self._settings).run(list(ops)))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        """Does what `batch` does, for asyncio."""
        return await Batch(self._asyncio, self._versions, self._settings).run(list(ops))

    def sweep_ttl(self) -> int:
        """Deletes the expired items that this agent may delete, and returns how many."""
        return run_blocking(sweep(self._blocking))

    async def asweep_ttl(self) -> int:
        """Does what `sweep_ttl` does, for asyncio."""
        return await sweep(self._asyncio)

    def start_ttl_sweeper(self, sweep_interval_minutes: float | None = None) -> Future[None]:
        """Sweeps in a thread, at this interval, or the configured one, or every five minutes."""
        if not self._sweeper or self._sweeper.future.done():
            configured = self.ttl_config.get("sweep_interval_minutes") if self.ttl_config else None
            minutes = sweep_interval_minutes or configured or _SWEEP_MINUTES
            self._sweeper = Sweeper(self.sweep_ttl, minutes)
        return self._sweeper.future

    def stop_ttl_sweeper(self, timeout: float | None = None) -> bool:
        """Stops that thread, and says whether it ended within `timeout` seconds."""
        return not self._sweeper or self._sweeper.stop(timeout)

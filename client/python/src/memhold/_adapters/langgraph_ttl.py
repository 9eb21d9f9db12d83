"""Refreshes and sweeps the LangGraph items that have a time to live.

An item's page holds its expiry, so any process can do either. Both changes have a base, so a sweep
never deletes an item that was put or refreshed after the sweep read it.
"""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future

from memhold._adapters import langgraph_items as items
from memhold._adapters.client import BLOCKED, AdapterClient
from memhold._change import Change
from memhold._commit import changed_since_read
from memhold._page import Page
from memhold._refusal import Refusal

_log = logging.getLogger("memhold.langgraph")


async def _try(client: AdapterClient, change: Change) -> int | None:
    """Returns the new revision, unless the page has changed or the agent may not change it now."""
    try:
        return (await client.save([change], or_propose=False)).revision
    except Refusal as why:
        if isinstance(why, BLOCKED) or changed_since_read(why):
            return None
        raise


async def refresh(client: AdapterClient, page: Page) -> int:
    """Starts an item's time to live again, and returns its revision. It never fails the read."""
    if (text := items.refreshed(page)) and not await client.other_owner(page.owner):
        try:
            change = Change.replace(page.path, text, base=page.revision)
            return await _try(client, change) or page.revision
        except Refusal as why:
            _log.warning("The time to live of %s was not refreshed: %s", page.path, why)
    return page.revision


async def sweep(client: AdapterClient) -> int:
    """Deletes the expired items that the agent may delete, and counts them."""
    prefix, count = await client.prefix(), 0
    async for match in await client.memory.grep(items.EXPIRY_FIELD, path=prefix):
        page = items.has_expired(f"\n{match.text}") and await client.memory._find(match.path)
        if page and items.has_expired(page.content) and items.decode(prefix, page):
            count += bool(await _try(client, Change.delete(page.path, base=page.revision)))
    return count


class Sweeper:
    """A thread that sweeps at an interval, until it is stopped or its future is cancelled."""

    def __init__(self, sweep_once: Callable[[], int], minutes: float) -> None:
        self.future: Future[None] = Future()
        self._stopping = threading.Event()
        self.future.add_done_callback(lambda _: self._stopping.set())
        self._thread = threading.Thread(
            target=self._run, args=(sweep_once, minutes), name="memhold-sweeper", daemon=True
        )
        self._thread.start()

    def _run(self, sweep_once: Callable[[], int], minutes: float) -> None:
        while not self._stopping.wait(minutes * 60):
            try:
                sweep_once()
            except Refusal as why:
                _log.warning("A sweep failed, and the next will try again: %s", why)
        if self.future.set_running_or_notify_cancel():
            self.future.set_result(None)

    def stop(self, timeout: float | None) -> bool:
        self._stopping.set()
        self._thread.join(timeout)
        return not self._thread.is_alive()

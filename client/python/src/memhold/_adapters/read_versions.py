"""Remembers which version of each item a reader last got, since LangGraph's puts carry no base.

`langgraph_store` uses that version as the base of a put. A reader is one call of a node, in one
thread or task. Readers share nothing, or one's fresh get would let another's stale put through.
"""

import threading
from collections import OrderedDict
from datetime import datetime
from typing import NamedTuple
from weakref import WeakKeyDictionary

from langgraph.config import get_config

from memhold._fences import task_or_thread

_REMEMBERED_ITEMS = 10_000


class ReadVersion(NamedTuple):
    revision: int | None
    """The revision is `None` if there was no page."""
    created_at: datetime | None
    awaits_put: bool = False
    """A get read this version and a put may yet follow, so a search must not replace it."""


_ByNodeAndPath = OrderedDict[tuple[str, str], ReadVersion]


def _node() -> str:
    """Names the running call of a graph's node, since one thread runs many in turn."""
    try:
        return str(get_config()["configurable"]["checkpoint_ns"])
    except (RuntimeError, KeyError):
        return ""


class ReadVersions:
    """The versions that each reader has read, of which the oldest are forgotten first."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_task_or_thread: WeakKeyDictionary[object, _ByNodeAndPath] = WeakKeyDictionary()

    def _own(self) -> _ByNodeAndPath:
        with self._lock:
            return self._by_task_or_thread.setdefault(task_or_thread(), OrderedDict())

    def get(self, path: str) -> ReadVersion | None:
        return self._own().get((_node(), path))

    def put(self, path: str, version: ReadVersion) -> None:
        own = self._own()
        key = (_node(), path)
        own[key] = version
        own.move_to_end(key)
        if len(own) > _REMEMBERED_ITEMS:
            own.popitem(last=False)

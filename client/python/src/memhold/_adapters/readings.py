"""The version of each item that a reader last got, since LangGraph's puts carry no base."""

import threading
import weakref
from collections import OrderedDict
from datetime import datetime
from typing import NamedTuple

from langgraph.config import get_config

from memhold._fences import strand

_REMEMBERED_ITEMS = 10_000


class Reading(NamedTuple):
    revision: int | None
    """`None` if there was no page."""
    created_at: datetime | None
    awaits_put: bool = False
    """It came from a get, which a put may yet be made from. A search does not replace it."""


def _node() -> str:
    """Names this call of a graph's node. One thread runs many, one after the other."""
    try:
        return str(get_config()["configurable"]["checkpoint_ns"])
    except (RuntimeError, KeyError):
        return ""


class Readings:
    """Each thread or task has its own, or one's fresh get would vouch for another's stale one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_strand: weakref.WeakKeyDictionary[object, OrderedDict[tuple[str, str], Reading]]
        self._by_strand = weakref.WeakKeyDictionary()

    def _own(self) -> OrderedDict[tuple[str, str], Reading]:
        with self._lock:
            return self._by_strand.setdefault(strand(), OrderedDict())

    def get(self, path: str) -> Reading | None:
        return self._own().get((_node(), path))

    def put(self, path: str, reading: Reading) -> None:
        own, key = self._own(), (_node(), path)
        own[key] = reading
        own.move_to_end(key)
        if len(own) > _REMEMBERED_ITEMS:
            own.popitem(last=False)

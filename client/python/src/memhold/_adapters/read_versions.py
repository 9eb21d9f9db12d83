"""Remembers which version of each item was read by whom, since LangGraph's puts carry no base.

`langgraph_store` asks here for the base of a put. One writer's fresh read must never let another's
stale put through, so a put looks only at its own reader, at the reader that handed it over and, if
a tool makes it, at its conversation. `docs/frameworks.md` states the rule.
"""

import threading
from collections import OrderedDict
from datetime import datetime
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from memhold._adapters.graph_calls import Call, Reader

K = TypeVar("K")
V = TypeVar("V")

# A reader has two entries for each item.
_ENTRIES = 20_000
_NAMED_HOLDERS = 32


class ReadVersion(NamedTuple):
    revision: int | None
    """The revision is `None` if there was no page."""
    created_at: datetime | None
    digest: bytes = b""
    """It stays the same when only the item's time to live is refreshed."""
    awaits_put: bool = False
    """A get read this version and a put may yet follow, so a search must not replace it."""
    sender: str | None = None
    """It was read for this other reader."""


class _InConversation(NamedTuple):
    step: str
    before_step: ReadVersion | None
    latest: ReadVersion

    def at(self, step: str) -> ReadVersion | None:
        return self.before_step if step == self.step else self.latest


# The key is a node, a path, and whether the version is for the puts that the reader hands over.
_Table = OrderedDict[tuple[str, str, bool], ReadVersion]


def _keep(table: OrderedDict[K, V], key: K, value: V) -> None:
    table[key] = value
    table.move_to_end(key)
    if len(table) > _ENTRIES:
        table.popitem(last=False)


class ReadVersions:
    """The oldest versions are forgotten first, and then count as unread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_task_or_thread: WeakKeyDictionary[object, _Table] = WeakKeyDictionary()
        self._by_conversation: OrderedDict[tuple[str, str], _InConversation] = OrderedDict()
        # For each path, the version that each conversation or other reader last read.
        self._holders: OrderedDict[str, dict[str, ReadVersion]] = OrderedDict()
        self._last_put: OrderedDict[str, ReadVersion] = OrderedDict()

    def own(self, call: Call, path: str) -> ReadVersion | None:
        """Returns what the calling reader itself last got, found or put."""
        with self._lock:
            version = self._get(call.reader, path)
        # A pool's thread serves many senders, and what it read for one is nothing to the next.
        if version and version.sender and call.sender and version.sender != call.sender.name:
            return None
        return version

    def inherited(self, call: Call, path: str) -> ReadVersion | None:
        """Returns what the call's sender last saw, or else a tool's conversation."""
        with self._lock:
            if call.sender and (version := self._get(call.sender, path, handed=True)):
                return version
            known = self._by_conversation.get((call.conversation or "", path))
            return known.at(call.step) if known and call.is_tool else None

    def oldest_held(self, path: str) -> ReadVersion | None:
        """Returns the oldest version that any reader still holds, or else the last that was put."""
        with self._lock:
            held = self._holders.get(path, {}).values()
            return min(held, key=lambda it: it.revision or 0, default=self._last_put.get(path))

    def note_read(self, call: Call, path: str, version: ReadVersion) -> None:
        own = self.own(call, path)
        with self._lock:
            if version.awaits_put or not (own and own.awaits_put):
                self._set_own(call, path, version)
            elif not call.sender:
                version = own
            if call.sender:
                theirs = self._get(call.sender, path)
                if version.awaits_put or not (theirs and theirs.awaits_put):
                    self._set(call.sender, path, version)
                self._set(call.sender, path, version, handed=True)
            self._set_in_conversation(call, path, version)
            holders = self._holders.get(path, {})
            holders[call.conversation or (call.sender or call.reader).name] = version
            if len(holders) > _NAMED_HOLDERS:
                # The oldest loses its name, but its version still counts.
                oldest = min(filter(None, holders), key=lambda name: holders[name].revision or 0)
                holders.setdefault("", holders.pop(oldest))
            _keep(self._holders, path, holders)

    def note_try(self, call: Call, path: str) -> None:
        """Notes that a put has followed any get, so that a search may now bring a newer version."""
        with self._lock:
            for reader in filter(None, (call.reader, call.sender)):
                if version := self._get(reader, path):
                    self._set(reader, path, version._replace(awaits_put=False))

    def note_put(self, call: Call, path: str, version: ReadVersion) -> None:
        """The sender is not told, or two puts that it made from one read would both go through."""
        with self._lock:
            self._set_own(call, path, version)
            self._set_in_conversation(call, path, version)
            _keep(self._last_put, path, version)
            holders, name = self._holders.get(path, {}), call.conversation or call.reader.name
            if name in holders:
                holders[name] = version

    def _get(self, reader: Reader, path: str, *, handed: bool = False) -> ReadVersion | None:
        table = self._by_task_or_thread.get(reader.task_or_thread)
        return table.get((reader.node, path, handed)) if table else None

    def _set(
        self, reader: Reader, path: str, version: ReadVersion, *, handed: bool = False
    ) -> None:
        table = self._by_task_or_thread.setdefault(reader.task_or_thread, OrderedDict())
        _keep(table, (reader.node, path, handed), version)

    def _set_own(self, call: Call, path: str, version: ReadVersion) -> None:
        sender = call.sender.name if call.sender else None
        self._set(call.reader, path, version._replace(sender=sender))
        if not call.sender:
            self._set(call.reader, path, version, handed=True)

    def _set_in_conversation(self, call: Call, path: str, version: ReadVersion) -> None:
        if call.conversation:
            key = (call.conversation, path)
            known = self._by_conversation.get(key)
            before = known.at(call.step) if known else None
            latest = version._replace(awaits_put=False)
            _keep(self._by_conversation, key, _InConversation(call.step, before, latest))

"""Remembers what a model has seen of each page, since the memory tool's commands carry no base.

`memory_tool` and `deepagents_seen` ask here before a page is replaced or deleted. The oldest
entries are forgotten when there are too many, and the model is then asked to read the page again.
"""

import difflib
import threading
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from memhold._page import Page
from memhold._path import fold

_REMEMBERED_CHARACTERS = 32 << 20


def split(text: str) -> list[str]:
    """Splits text into lines as `insert` counts them: a last line feed starts no line."""
    return text.removesuffix("\n").split("\n") if text else []


@dataclass(frozen=True)
class SeenPage:
    """The version that the model last viewed, with its own changes since."""

    text: str
    unseen: frozenset[str] = field(default_factory=frozenset)
    """No view has shown these lines of the text."""

    def place(self, line: int, now: list[str]) -> int:
        """Finds where the gap after `line` of the seen text is in the page as it is now."""
        old = split(self.text)
        if old == now or line == 0:
            return line
        steps = difflib.SequenceMatcher(None, old, now).get_opcodes()
        for kind, start, end, now_start, now_end in steps:
            if start < line <= end:
                return now_start + line - start if kind == "equal" else now_end
        return len(now)


def _cost(seen: SeenPage) -> int:
    """An empty text counts too, or such entries would pile up without a limit."""
    return len(seen.text) + 256


class SeenPages:
    def __init__(self) -> None:
        self._by_path: OrderedDict[str, SeenPage] = OrderedDict()
        self._characters = 0
        self._lock = threading.RLock()

    def get(self, path: str) -> SeenPage | None:
        return self._by_path.get(fold(path))

    def has_seen(self, page: Page) -> bool:
        """Says whether the model knows all the text that replacing this version would lose."""
        return not page.content.strip() or self.get(page.path) == SeenPage(page.content)

    def put(self, path: str, seen: SeenPage | None) -> None:
        with self._lock:
            if old := self._by_path.pop(fold(path), None):
                self._characters -= _cost(old)
            if seen:
                self._by_path[fold(path)] = seen
                self._characters += _cost(seen)
            while self._characters > _REMEMBERED_CHARACTERS:
                self._characters -= _cost(self._by_path.popitem(last=False)[1])

    def show(self, page: Page, lines: Iterable[str]) -> None:
        """Notes that a view showed these lines. Several views of one version add up."""
        with self._lock:
            known = self.get(page.path)
            is_same = known and known.text == page.content
            unseen = known.unseen if known and is_same else frozenset(split(page.content))
            self.put(page.path, SeenPage(page.content, unseen - {"", *lines}))

    def insert(self, path: str, line: int, text: str) -> None:
        with self._lock:
            if known := self.get(path):
                self.put(path, replace(known, text=inserted(known.text, line, text)))

    def edit(self, path: str, old: str, new: str) -> None:
        with self._lock:
            if (known := self.get(path)) and known.text.count(old) == 1:
                text = known.text.replace(old, new)
                seen = set(split(known.text)) - known.unseen
                unseen = frozenset(split(text)) - seen if known.unseen else known.unseen
                self.put(path, SeenPage(text, unseen - {""}))


def inserted(content: str, line: int, text: str) -> str:
    lines = split(content)
    return "\n".join([*lines[:line], text.rstrip("\n"), *lines[line:]]) + "\n"

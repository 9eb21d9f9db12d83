"""Remembers what each conversation has seen of deepagents' files, since writes carry no base.

One back end serves every run of an agent, so `deepagents_files` looks up the caller each time.
Outside a graph, a thread or task that has not seen a file goes by what any such caller last saw.
"""

from collections.abc import Iterable
from dataclasses import replace

from memhold._adapters.graph_calls import Reader, conversation
from memhold._adapters.seen_pages import SeenPage, SeenPages
from memhold._page import Page


def _keys(path: str) -> list[str]:
    """The names are in hexadecimal, because `SeenPages` ignores case and a `thread_id` does not."""
    names = [name] if (name := conversation()) else [Reader.current().name, "program"]
    return [f"{name.encode().hex()}/{path}" for name in names]


class SeenFiles:
    def __init__(self) -> None:
        self._pages = SeenPages()

    def is_current(self, page: Page, *, if_unread: bool) -> bool:
        """Says whether the caller knows all the text that replacing this version would lose."""
        for key in _keys(page.path):
            if self._pages.get(key):
                return self._pages.has_seen(replace(page, path=key))
        return if_unread or not page.content.strip()

    def show(self, page: Page, lines: Iterable[str]) -> None:
        shown = list(lines)
        for key in _keys(page.path):
            self._pages.show(replace(page, path=key), shown)

    def put(self, path: str, text: str) -> None:
        """Notes that the caller knows this whole text. That of a missing file is empty."""
        for key in _keys(path):
            self._pages.put(key, SeenPage(text))

    def edit(self, page: Page, old: str, new: str, edited: str) -> None:
        for key in _keys(page.path):
            if self._pages.get(key) == SeenPage(page.content):
                self._pages.put(key, SeenPage(edited))
            else:
                self._pages.edit(key, old, new)

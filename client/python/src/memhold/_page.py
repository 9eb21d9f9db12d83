"""The calls that read pages, which are part of `AsyncMemory`.

`Page` is written by hand because it joins a page's description and its text, which the protocol
sends apart. It inherits every field of the generated `PageInfo`.
"""

import builtins
from collections.abc import Iterable
from dataclasses import dataclass

from memhold import _listing, _wire
from memhold._client import Client
from memhold._generated import v1

# Pickles from release 0.1.0 look here for the records that this module does not use.
from memhold._generated.records import About, Event, Excerpt, Heading, PageInfo, Row  # noqa: F401
from memhold._listing import AsyncListing
from memhold._refusal import Refusal, from_message
from memhold._wire import Moment

# One call reads at most this many pages.
_PATHS = 1000


@dataclass(frozen=True, kw_only=True)
class Page(PageInfo):
    """One version of a page, with its text."""

    content: str


def _page_or_refusal(outcome: v1.PageOutcome) -> Page | Refusal:
    if outcome.HasField("refusal"):
        return from_message(outcome.refusal)
    return _wire.read(Page, outcome.found.page, content=outcome.found.content)


class Pages(Client):
    async def get(self, path: str, *, at: int | None = None) -> Page:
        """Reads a page as it is now, or as it was at a revision."""
        request = v1.GetPageRequest(path=_wire.text("path", path), at=at)
        reply = await self._caller.read(request, v1.GetPageResponse)
        return _wire.read(Page, reply.page, content=reply.content)

    async def get_each(
        self, paths: Iterable[str], *, at: int | None = None
    ) -> builtins.list[Page | Refusal]:
        """Reads any number of pages as of one revision: `at`, or else the latest.

        There is an outcome for each path, in order. The refusal of a page that is missing or
        forbidden is returned, not raised.
        """
        wanted = _wire.several("paths", paths)
        pages: builtins.list[Page | Refusal] = []
        while len(pages) < len(wanted):
            request = v1.GetPagesRequest(paths=wanted[len(pages) : len(pages) + _PATHS], at=at)
            reply = await self._caller.read(request, v1.GetPagesResponse)
            pages.extend(map(_page_or_refusal, reply.outcomes))
            at = reply.revision
        return pages

    async def excerpt(
        self,
        path: str,
        *,
        lines: tuple[int, int] | None = None,
        section: str | None = None,
        at: int | None = None,
    ) -> Excerpt:
        """Reads from a first line to a last, counted from 1, or a heading and all below it."""
        request = v1.GetExcerptRequest(path=_wire.text("path", path), at=at)
        if lines is not None and section is None:
            request.lines.first, request.lines.last = lines
        elif section is not None and lines is None:
            request.section = _wire.text("section", section)
        else:
            raise TypeError("give either lines or section")
        return _wire.read(Excerpt, await self._caller.read(request, v1.GetExcerptResponse))

    async def outline(self, path: str, *, at: int | None = None) -> tuple[Heading, ...]:
        """Returns a page's headings, each with the lines of its section."""
        request = v1.GetExcerptRequest(path=_wire.text("path", path), at=at, outline=True)
        return _wire.read(Excerpt, await self._caller.read(request, v1.GetExcerptResponse)).outline

    async def changes(
        self,
        path: str = "",
        *,
        since: Moment | None = None,
        newest_first: bool = False,
        with_messages: bool = False,
    ) -> AsyncListing[Event]:
        """Lists the changes in a folder or a page after a revision, or from a time or an age on."""
        request = v1.ListChangesRequest(
            path=_wire.text("path", path),
            since=_wire.moment("since", since),
            newest_first=newest_first,
            with_messages=with_messages,
        )
        return await _listing.start(self._caller, request, "events", Event)

    async def table(self, folder: str) -> AsyncListing[Row]:
        """Lists a row for each page below a folder, with cells from its fields and its sections."""
        request = v1.ListRowsRequest(folder=_wire.text("folder", folder))
        return await _listing.start(self._caller, request, "rows", Row)

    async def history(
        self, path: str, *, newest_first: bool = False, until: int | None = None
    ) -> AsyncListing[Event]:
        """Lists a page's versions through its moves, up to the revision `until` if one is given."""
        request = v1.ListHistoryRequest(
            path=_wire.text("path", path), newest_first=newest_first, until=until
        )
        return await _listing.start(self._caller, request, "events", Event)

    async def last_changes(self, paths: Iterable[str]) -> builtins.list[Event | None]:
        """Gives the last entry of each of up to 1,000 pages' histories, without its message.

        A page that never was, or that the caller may not read, has none. Unlike `get`, this does
        not count as reading the pages.
        """
        request = v1.GetLastChangesRequest(paths=_wire.several("paths", paths))
        changes = (await self._caller.read(request, v1.GetLastChangesResponse)).changes
        return [_wire.read(Event, it.event) if it.HasField("event") else None for it in changes]

    async def list(self, folder: str = "", *, bare: bool = False) -> AsyncListing[PageInfo]:
        """Lists the pages below a folder, by path. `bare` is quicker, and leaves `about` empty."""
        request = v1.ListPagesRequest(folder=_wire.text("folder", folder), bare=bare)
        return await _listing.start(self._caller, request, "pages", PageInfo)

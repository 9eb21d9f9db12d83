"""The calls that find pages, which are part of `AsyncMemory`.

A search says so if it had to skip damaged pages, or ran out of time before the latest writes were
indexed. `search` gives a Python warning, and `find` returns the same as data.
"""

import warnings
from collections.abc import Iterable

from memhold import _listing, _wire
from memhold._client import Client
from memhold._generated import v1
from memhold._generated.records import Found, Hit, Match
from memhold._listing import AsyncListing
from memhold._wire import Moment, Seconds

_INCOMPLETE = "the answer is incomplete: the index has not yet taken in the latest writes"


class Search(Client):
    async def search(
        self,
        query: str,
        *,
        folder: str = "",
        limit: int | None = None,
        within: Seconds | None = None,
        max_bytes: int | None = None,
        tags: Iterable[str] = (),
        type: str = "",
        owner: str = "",
        since: Moment | None = None,
        skip: int = 0,
        only_close: bool = False,
    ) -> list[Hit]:
        """Finds the best pages for some words. Each phrase in double quotes must be in the page.

        `folder` may be a page too. The hits' passages have `max_bytes` in all, by default 4,000.
        There are at most `limit` hits after the first `skip`: by default 10, or as many as fill a
        `max_bytes` that is given. `since` is a revision, a time or an age. `only_close` leaves out
        all but the passages that have a fair share of the query.

        It waits for the index to take in the latest writes, but only for `within` if that is given.
        It gives a `RuntimeWarning` if that time ran out, or if the text of some pages is damaged.
        """
        found = await self.find(
            query,
            folder=folder,
            limit=limit,
            within=within,
            max_bytes=max_bytes,
            tags=tags,
            type=type,
            owner=owner,
            since=since,
            skip=skip,
            only_close=only_close,
        )
        if found.warning:
            warnings.warn(found.warning, RuntimeWarning, stacklevel=2)
        if found.incomplete:
            warnings.warn(_INCOMPLETE, RuntimeWarning, stacklevel=2)
        return list(found.hits)

    async def find(
        self,
        query: str,
        *,
        folder: str = "",
        limit: int | None = None,
        within: Seconds | None = None,
        max_bytes: int | None = None,
        tags: Iterable[str] = (),
        type: str = "",
        owner: str = "",
        since: Moment | None = None,
        skip: int = 0,
        only_close: bool = False,
    ) -> Found:
        """Does what `search` does, and returns its warnings and how many pages match too."""
        request = v1.SearchRequest(
            query=_wire.text("query", query),
            folder=_wire.text("folder", folder),
            limit=limit,
            within=_wire.duration("within", within),
            max_bytes=max_bytes,
            tags=_wire.several("tags", tags),
            type=_wire.text("type", type),
            owner=_wire.text("owner", owner),
            since=_wire.moment("since", since),
            skip=skip,
            only_close=only_close,
        )
        return _wire.read(Found, await self._caller.read(request, v1.SearchResponse))

    async def grep(
        self,
        text: str,
        *,
        path: str = "",
        ignore_case: bool = False,
        history: bool = False,
        regex: bool = False,
    ) -> AsyncListing[Match]:
        """Lists the lines that hold an exact text, in a page or a folder, now or in any version.

        With `regex`, the text is a regular expression, which has no look-around.
        """
        request = v1.GrepRequest(
            text=_wire.text("text", text),
            path=_wire.text("path", path),
            ignore_case=ignore_case,
            history=history,
            regex=regex,
        )
        return await _listing.start(self._caller, request, "matches", Match)

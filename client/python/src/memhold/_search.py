"""The calls that find pages, which are part of `AsyncMemory`.

A search says so if it had to skip damaged pages, or ran out of time before the latest writes were
indexed. `search` gives a Python warning, and `find` returns the same as data.
"""

import warnings

from memhold import _listing, _wire
from memhold._client import Client
from memhold._generated import v1
from memhold._generated.records import Found, Hit, Match
from memhold._listing import AsyncListing
from memhold._wire import Seconds

_INCOMPLETE = "the answer is incomplete: the index has not yet taken in the latest writes"


class Search(Client):
    async def search(
        self, query: str, *, folder: str = "", limit: int = 10, within: Seconds | None = None
    ) -> list[Hit]:
        """Finds the best pages for some words. Each phrase in double quotes must be in the page.

        It waits for the index to take in the latest writes, but only for `within` if that is given.
        It gives a `RuntimeWarning` if that time ran out, or if the text of some pages is damaged.
        """
        found = await self.find(query, folder=folder, limit=limit, within=within)
        if found.warning:
            warnings.warn(found.warning, RuntimeWarning, stacklevel=2)
        if found.incomplete:
            warnings.warn(_INCOMPLETE, RuntimeWarning, stacklevel=2)
        return list(found.hits)

    async def find(
        self, query: str, *, folder: str = "", limit: int = 10, within: Seconds | None = None
    ) -> Found:
        """Does what `search` does, and returns what that would warn of beside the hits."""
        request = v1.SearchRequest(
            query=_wire.text("query", query),
            folder=_wire.text("folder", folder),
            limit=limit,
            within=_wire.duration("within", within),
        )
        return _wire.read(Found, await self._caller.read(request, v1.SearchResponse))

    async def grep(
        self, text: str, *, path: str = "", ignore_case: bool = False, history: bool = False
    ) -> AsyncListing[Match]:
        """Lists the lines that hold an exact text, in a page or a folder, now or in any version."""
        request = v1.GrepRequest(
            text=_wire.text("text", text),
            path=_wire.text("path", path),
            ignore_case=ignore_case,
            history=history,
        )
        return await _listing.start(self._caller, request, "matches", Match)

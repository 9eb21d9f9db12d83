"""The calls that find pages, which are part of `AsyncMemory`.

A search that had to skip damaged pages says so. `search` gives a Python warning, and the function
tools call `_search` to pass the same words on to the model.
"""

import warnings

from memhold import _listing, _wire
from memhold._client import Client
from memhold._generated import v1
from memhold._generated.records import Hit, Match
from memhold._listing import AsyncListing


class Search(Client):
    async def search(self, query: str, *, folder: str = "", limit: int = 10) -> list[Hit]:
        """Finds the best pages for some words. Each phrase in double quotes must be in the page.

        It gives a `RuntimeWarning` if the text of some pages is damaged, and could not be searched.
        """
        hits, warning = await self._search(query, folder, limit)
        if warning:
            warnings.warn(warning, RuntimeWarning, stacklevel=2)
        return hits

    async def _search(self, query: str, folder: str, limit: int) -> tuple[list[Hit], str]:
        request = v1.SearchRequest(
            query=_wire.text("query", query), folder=_wire.text("folder", folder), limit=limit
        )
        reply = await self._caller.read(request, v1.SearchResponse)
        return _wire.read_all(Hit, reply.hits), reply.warning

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

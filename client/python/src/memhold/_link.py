"""The calls on the links between pages, which are part of `AsyncMemory`.

A link to a page that the caller may not read is dead, just as one to a missing page is.
"""

from typing import Literal

from memhold import _listing, _wire
from memhold._client import Client
from memhold._generated import v1
from memhold._generated.records import Link, PageInfo
from memhold._listing import AsyncListing


class Links(Client):
    async def links(
        self, path: str = "", *, direction: Literal["out", "in"] | None = None, dead: bool = False
    ) -> AsyncListing[Link]:
        """Lists the links in a folder's pages, or those in a page and those that lead to it.

        For a page, `direction` keeps only one of the two. `dead` keeps those that lead to no page.
        """
        request = v1.ListLinksRequest(
            path=_wire.text("path", path), direction=_wire.enum("Direction", direction), dead=dead
        )
        return await _listing.start(self._caller, request, "links", Link)

    async def orphans(self, folder: str = "") -> AsyncListing[PageInfo]:
        """Lists the pages in a folder to which no other page links."""
        request = v1.ListOrphansRequest(folder=_wire.text("folder", folder))
        return await _listing.start(self._caller, request, "pages", PageInfo)

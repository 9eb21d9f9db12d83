"""The small index that a session starts with, and the lines that managers put into it."""

from dataclasses import dataclass
from datetime import datetime

from memhold import _listing, _wire
from memhold._client import Client
from memhold._generated import v1
from memhold._listing import AsyncListing
from memhold._page import PageInfo


@dataclass(frozen=True, kw_only=True)
class Brief:
    """Promoted lines, the caller's own pages, and the other folders."""

    text: str
    """Markdown within the budget. If anything is left out, its last line says so."""
    revision: int
    left_out_promotions: int
    left_out_pages: int
    left_out_folders: int


@dataclass(frozen=True, kw_only=True)
class Promotion:
    """A page's line in the brief."""

    page: PageInfo
    line: str
    promoted_revision: int
    """The version that the line was chosen for."""
    needs_review: bool
    """The page has changed or moved since."""
    owner_only: bool
    """It is only in the brief of the page's owner."""
    agent: str
    time: datetime


class Briefs(Client):
    async def brief(
        self, folder: str = "", *, max_lines: int | None = None, max_bytes: int | None = None
    ) -> Brief:
        """The caller's brief, by default within 200 lines and 25,000 bytes."""
        request = v1.GetBriefRequest(
            folder=_wire.text("folder", folder), max_lines=max_lines, max_bytes=max_bytes
        )
        return _wire.read(Brief, await self._caller.read(request, v1.GetBriefResponse))

    async def promote(
        self,
        path: str,
        line: str,
        *,
        base: int | None = None,
        message: str = "",
        owner_only: bool = False,
    ) -> int:
        """For a manager: gives a page a line in the brief of all its readers, or only its owner."""
        request = v1.PromoteRequest(
            path=_wire.text("path", path),
            line=_wire.text("line", line),
            base_revision=base,
            owner_only=owner_only,
            message=message,
        )
        return (await self._caller.write(request, v1.PromoteResponse)).revision

    async def demote(self, path: str, *, message: str = "") -> int:
        """For a manager: takes a page's line out of the brief."""
        request = v1.DemoteRequest(path=_wire.text("path", path), message=message)
        return (await self._caller.write(request, v1.DemoteResponse)).revision

    async def promotions(self, folder: str = "") -> AsyncListing[Promotion]:
        """The promoted lines, by path."""
        request = v1.ListPromotionsRequest(folder=_wire.text("folder", folder))
        return await _listing.start(
            self._caller, request, v1.ListPromotionsResponse, "promotions", Promotion
        )

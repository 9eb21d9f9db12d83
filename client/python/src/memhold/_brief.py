"""The calls on the brief, which are part of `AsyncMemory`.

The brief is the small index that a session starts with. A manager promotes a page to give it a line
there. The daemon writes the text and keeps it within the budget.
"""

from collections.abc import Iterable

from memhold import _listing, _wire
from memhold._client import Client
from memhold._generated import v1
from memhold._generated.records import Brief, Promotion, Usage
from memhold._listing import AsyncListing


class Briefs(Client):
    async def brief(
        self,
        folder: str = "",
        *,
        max_lines: int | None = None,
        max_bytes: int | None = None,
        project: str | Iterable[str] | None = None,
    ) -> Brief:
        """Returns the caller's brief, by default within 200 lines and 25,000 bytes.

        With `project`, it has that repository's pages and no other's. `memhold brief --json` in a
        clone gives the name. A repository may be given up to four names, the best first.
        """
        names = [project] if isinstance(project, str) else project or ()
        request = v1.GetBriefRequest(
            folder=_wire.text("folder", folder),
            max_lines=max_lines,
            max_bytes=max_bytes,
            project_names=_wire.several("project", names),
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
        """Lists the promoted lines, by path."""
        request = v1.ListPromotionsRequest(folder=_wire.text("folder", folder))
        return await _listing.start(self._caller, request, "promotions", Promotion)

    async def usage(self, folder: str = "") -> AsyncListing[Usage]:
        """Lists how much each page is read, by path, which shows what is worth promoting."""
        request = v1.ListUsageRequest(folder=_wire.text("folder", folder))
        return await _listing.start(self._caller, request, "pages", Usage)

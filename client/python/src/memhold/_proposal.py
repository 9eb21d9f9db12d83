"""The calls on proposals, which are part of `AsyncMemory`.

A proposal is a set of changes that waits for review. A long review comes in several replies.
`review` joins them, and refuses if the pages changed in between.
"""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass

from memhold import _listing, _wire
from memhold._change import Change
from memhold._client import Client
from memhold._generated import v1

# Pickles from release 0.1.0 look here for the records that this module does not use.
from memhold._generated.records import (  # noqa: F401
    Check,
    Decision,
    Decisions,
    Evidence,
    Fact,
    Proposal,
    ProposedPage,
    Review,
)
from memhold._listing import AsyncListing
from memhold._path import fold
from memhold._refusal import Conflict, Invalid
from memhold._wire import Seconds


@dataclass(frozen=True)
class ProposedLine:
    """A page's line in the brief, to propose. An empty one demotes the page."""

    path: str
    line: str
    _: KW_ONLY
    base: int | None = None
    """The line is only for this revision of the page."""

    def _message(self) -> v1.ProposedLine:
        path, line = _wire.text("path", self.path), _wire.text("line", self.line)
        return v1.ProposedLine(path=path, line=line, base_revision=self.base)


def _part(only: Iterable[str] | None) -> list[str]:
    """An empty list would mean the whole proposal to the daemon, and so is refused here."""
    if only is None:
        return []
    paths = [_wire.text("only", path) for path in ([only] if isinstance(only, str) else only)]
    if not paths:
        raise Invalid("only names no page", hint="leave it out to take the whole proposal")
    return paths


class Proposals(Client):
    async def propose(
        self,
        changes: Iterable[Change] = (),
        *,
        reason: str,
        lines: Iterable[ProposedLine] = (),
        evidence: Iterable[tuple[int | str, str]] = (),
        examined: Iterable[int] = (),
        checks: Iterable[Check] = (),
        only_new: bool = False,
        accept: bool = False,
        request_id: str | None = None,
        leave_unclaimed: bool = False,
    ) -> Proposal:
        """Files changes for review. An open one that does just the same is returned instead.

        `lines` are changes to the brief. Each quote is a source's id or name, and words from it.
        `examined` has the ids of all the sources that were looked at. With `only_new`, the same
        changes are not filed again once they have been accepted or rejected. With `accept`, a
        manager accepts the proposal in the commit that files it. With `leave_unclaimed`, whoever
        accepts it does not come to own its new pages.
        """
        request = v1.ProposeRequest(
            changes=[change._message() for change in changes],
            reason=_wire.text("reason", reason),
            evidence=[v1.Quote(source=str(source), text=text) for source, text in evidence],
            checks=[v1.Check(**vars(check)) for check in checks],
            lines=[line._message() for line in lines],
            examined_sources=examined,
            only_new=only_new,
            accept=accept,
            leave_unclaimed=leave_unclaimed,
        )
        reply = await self._caller.write(request, v1.ProposeResponse, request_id)
        return _wire.read(Proposal, reply.proposal)

    async def proposals(self, folder: str = "", *, all: bool = False) -> AsyncListing[Proposal]:
        """Lists the proposals with a path in the folder, oldest first. `all` adds closed ones."""
        request = v1.ListProposalsRequest(folder=_wire.text("folder", folder), all=all)
        return await _listing.start(self._caller, request, "proposals", Proposal)

    async def review(self, id: int, *, only: Iterable[str] | None = None) -> Review:
        """Shows what a proposal would do now or has done, with its evidence and what is lost.

        With `only`, it shows what the changes to those pages or folders would do by themselves.
        """
        request = v1.GetProposalRequest(id=id, only=_part(only))
        whole = part = await self._caller.read(request, v1.GetProposalResponse)
        while part.next_cursor:
            request.cursor = part.next_cursor
            part = await self._caller.read(request, v1.GetProposalResponse)
            if part.digest != whole.digest:
                raise Conflict("its pages changed while it was being read", hint="review it again")
            whole.pages.extend(part.pages)
        return _wire.read(Review, whole)

    async def accept(
        self,
        id: int,
        *,
        shown: str = "",
        message: str = "",
        wait: Seconds = 0,
        fences: Mapping[str, int] | None = None,
        only: Iterable[str] | None = None,
    ) -> Proposal:
        """For a manager, or the owner of all its pages: applies a proposal as one commit.

        It is a `Conflict` if it is stale, or no longer does what the review with the digest
        `shown` showed. `fences` maps paths to the fences of leases that another process holds.
        With `only`, the changes to those pages or folders are accepted, and the others rejected.
        """
        given = {fold(path): fence for path, fence in (fences or {}).items()}
        fences = self._caller.fences.all() | given
        request = v1.AcceptProposalRequest(
            id=id,
            shown=shown,
            only=_part(only),
            fences=[v1.HeldFence(path=path, fence=fence) for path, fence in fences.items()],
            message=message,
            wait=_wire.duration("wait", wait or None),
        )
        reply = await self._caller.write(request, v1.AcceptProposalResponse)
        return _wire.read(Proposal, reply.proposal)

    async def reject(self, id: int, *, message: str = "") -> Proposal:
        """Closes a proposal, for whoever could accept it. For its author, this withdraws it."""
        request = v1.RejectProposalRequest(id=id, message=message)
        reply = await self._caller.write(request, v1.RejectProposalResponse)
        return _wire.read(Proposal, reply.proposal)

    async def decisions(self, *, since: int | None = None) -> Decisions:
        """Says what others decided on the caller's proposals, after a revision or else lately."""
        request = v1.ListDecisionsRequest(since=since)
        reply = await self._caller.read(request, v1.ListDecisionsResponse)
        return _wire.read(Decisions, reply.decisions)

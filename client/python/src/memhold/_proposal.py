"""Changes that wait for review."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from memhold import _listing, _wire
from memhold._change import Change
from memhold._client import Client
from memhold._generated import v1
from memhold._listing import AsyncListing
from memhold._refusal import Conflict
from memhold._wire import Seconds


@dataclass(frozen=True, kw_only=True)
class Proposal:
    """A proposal, without its text."""

    id: int
    state: str
    """`open`, `accepted`, `rejected`, `stale`, `withdrawn` or `purged`."""
    agent: str
    session: str | None
    time: datetime
    reason: str
    paths: tuple[str, ...]
    """The first 20 of `path_count`."""
    path_count: int
    supporting_sessions: int
    examined_sessions: int
    failed_checks: int
    needs_manager: bool
    reviewer: str | None
    revision: int | None
    """The commit that closed it."""
    message: str | None
    """What its reviewer said, or why it is stale."""
    headline: str = ""
    """Its first change on one line, for people."""
    refused: str | None = None
    """For a change that was kept as a proposal, why it was refused, such as `NOT_OWNER`."""


@dataclass(frozen=True, kw_only=True)
class Decision:
    """What became of one of the caller's proposals."""

    proposal: int
    state: str
    path: str
    """The first of its paths."""
    reviewer: str | None
    revision: int
    time: datetime
    message: str | None
    """What its reviewer said, or why it is stale."""


@dataclass(frozen=True, kw_only=True)
class Decisions:
    """The caller's proposals that another agent or session has closed."""

    items: tuple[Decision, ...]
    """Up to 10 that were turned down, and then the latest 5 that were accepted."""
    more: bool
    text: str
    """The same in words, a line for each."""
    reached: int
    """Give it to `decisions` as `since`, to hear only of later ones."""


@dataclass(frozen=True, kw_only=True)
class ProposedPage:
    """What a proposal does to one page, or to its line in the brief."""

    path: str
    action: str
    """`create`, `rewrite`, `delete`, `move`, `promote`, `demote` or `keep`."""
    to: str | None
    base: int | None = _wire.named("base_revision")
    merged: bool
    """The page has changed since the proposal was filed."""
    removed: tuple[str, ...]
    added: tuple[str, ...]
    diff: str
    """Empty if more than 256 KiB changes."""


@dataclass(frozen=True, kw_only=True)
class Fact:
    """A particular in a text."""

    kind: str
    """`number`, `date`, `identifier` or `link`."""
    text: str


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """A quote that the daemon has found in a source."""

    source: int
    source_name: str | None
    turn: int
    kind: str | None
    """Whose words they are."""
    quote: str | None
    """`None` if the source was purged."""
    also_in: tuple[str, ...] = ()
    """Who else in the source said the same words."""


@dataclass(frozen=True, kw_only=True)
class Check:
    """The result of a check that a proposal's author ran."""

    name: str
    passed: bool
    output: str = ""


@dataclass(frozen=True, kw_only=True)
class Review:
    """What a proposal would do, as the daemon works it out."""

    proposal: Proposal
    pages: tuple[ProposedPage, ...]
    lost: tuple[Fact, ...]
    """The first 2,000 that are in the pages before, and nowhere in them afterwards."""
    lost_count: int
    unsupported: tuple[Fact, ...]
    """The first 2,000 that are in the pages afterwards, and neither before nor in a quote."""
    unsupported_count: int
    evidence: tuple[Evidence, ...]
    checks: tuple[Check, ...]
    digest: str
    """Give it to `accept` as `shown`."""
    as_filed: bool = False
    """The pages show what was asked, and not what was or would be applied."""


class Proposals(Client):
    async def propose(
        self,
        changes: Iterable[Change],
        *,
        reason: str,
        evidence: Iterable[tuple[int | str, str]] = (),
        checks: Iterable[Check] = (),
        only_new: bool = False,
        request_id: str | None = None,
    ) -> Proposal:
        """Files changes for review. An open one that does just the same is returned instead.

        Each quote is a source's id or name, and words from it. With `only_new`, the same changes
        are not filed again once they have been accepted or rejected.
        """
        request = v1.ProposeRequest(
            changes=[change._message() for change in changes],
            reason=_wire.text("reason", reason),
            evidence=[v1.Quote(source=str(source), text=text) for source, text in evidence],
            checks=[v1.Check(**vars(check)) for check in checks],
            only_new=only_new,
        )
        reply = await self._caller.write(request, v1.ProposeResponse, request_id)
        return _wire.read(Proposal, reply.proposal)

    async def proposals(self, folder: str = "", *, all: bool = False) -> AsyncListing[Proposal]:
        """Those with a path in the folder, oldest first: the ones that are not closed, or `all`."""
        request = v1.ListProposalsRequest(folder=_wire.text("folder", folder), all=all)
        return await _listing.start(
            self._caller, request, v1.ListProposalsResponse, "proposals", Proposal
        )

    async def review(self, id: int) -> Review:
        """What a proposal would do now or has done, with its evidence and what that loses."""
        whole = part = await self._caller.read(v1.GetProposalRequest(id=id), v1.GetProposalResponse)
        while part.next_cursor:
            request = v1.GetProposalRequest(id=id, cursor=part.next_cursor)
            part = await self._caller.read(request, v1.GetProposalResponse)
            if part.digest != whole.digest:
                raise Conflict("its pages changed while it was being read", hint="review it again")
            whole.pages.extend(part.pages)
        return _wire.read(Review, whole)

    async def accept(
        self, id: int, *, shown: str = "", message: str = "", wait: Seconds = 0
    ) -> Proposal:
        """For a manager, or the owner of all its pages: applies a proposal as one commit.

        It is a `Conflict` if it is stale, or no longer does what the review with the digest
        `shown` showed.
        """
        fences = self._caller.fences.all()
        request = v1.AcceptProposalRequest(
            id=id,
            shown=shown,
            fences=[v1.HeldFence(path=path, fence=fence) for path, fence in fences.items()],
            message=message,
            wait=_wire.duration("wait", wait or None),
        )
        reply = await self._caller.write(request, v1.AcceptProposalResponse)
        return _wire.read(Proposal, reply.proposal)

    async def reject(self, id: int, *, message: str = "") -> Proposal:
        """For whoever could accept it. For its author, this withdraws it."""
        request = v1.RejectProposalRequest(id=id, message=message)
        reply = await self._caller.write(request, v1.RejectProposalResponse)
        return _wire.read(Proposal, reply.proposal)

    async def decisions(self, *, since: int | None = None) -> Decisions:
        """What others have made of the caller's proposals: after a revision, or else lately."""
        request = v1.ListDecisionsRequest(since=since)
        reply = await self._caller.read(request, v1.ListDecisionsResponse)
        return _wire.read(Decisions, reply.decisions)

"""The calls on what should not have been written, which are part of `AsyncMemory`.

A trace says who read it. An undo takes it back and keeps others' later changes. A purge erases its
text for good.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone

from memhold import _listing, _wire
from memhold._client import Client
from memhold._generated import v1
from memhold._generated.records import Purged, Trace, UndoStep
from memhold._listing import AsyncListing
from memhold._wire import Moment

_SKIP = v1.UndoStep(action=_wire.enum("UndoAction", "skip")).action


@dataclass(frozen=True, kw_only=True)
class Undo:
    """What to undo: the page changes and promotions that match all that is given.

    It must name an agent, a session, a commit or a `since`.
    """

    path: str = ""
    """This is a page or a folder."""
    agent: str = ""
    session: str = ""
    """If several agents used the label, `agent` is needed too."""
    commits: Sequence[int] = ()
    since: Moment | None = None
    """The changes come after this revision, or from this time or age on."""
    until: Moment | None = None

    def __post_init__(self) -> None:
        # A preview and its undo must select the same changes, however much later the undo comes.
        object.__setattr__(self, "commits", tuple(self.commits))
        for name in ("since", "until"):
            if isinstance(age := getattr(self, name), timedelta):
                object.__setattr__(self, name, datetime.now(timezone.utc) - age)


@dataclass(frozen=True, kw_only=True)
class AppliedStep(UndoStep):
    """What an undo did to one page, or could not do."""

    revision: int | None
    """This commit applied the step. It is `None` if the step was skipped."""


def _selection(undo: Undo, pin: int | None = None) -> v1.UndoSelection:
    if not isinstance(undo, Undo):
        raise TypeError(f"undo must be an Undo, not {type(undo).__name__}")
    return v1.UndoSelection(
        path=_wire.text("path", undo.path),
        agent=_wire.text("agent", undo.agent),
        session=_wire.text("session", undo.session),
        commits=undo.commits,
        since=_wire.moment("since", undo.since),
        until=_wire.moment("until", undo.until),
        pin=pin,
    )


class Repairs(Client):
    async def trace(self, path: str, *, at: int | None = None) -> Trace:
        """For a manager: says who read a version of a page, and what they wrote afterwards."""
        request = v1.TraceRequest(path=_wire.text("path", path), at=at)
        return _wire.read(Trace, await self._caller.read(request, v1.TraceResponse))

    async def preview_undo(self, undo: Undo) -> AsyncListing[UndoStep]:
        """For a manager: lists what `apply_undo` would do. The list's `revision` is the `pin`."""
        request = v1.PreviewUndoRequest(selection=_selection(undo))
        return await _listing.start(self._caller, request, "steps", UndoStep, revision="pin")

    async def apply_undo(
        self, undo: Undo, *, pin: int | None = None, message: str = ""
    ) -> list[AppliedStep]:
        """For a manager: takes back the selected changes, and keeps others' later ones.

        With `pin`, it does only what that preview showed, and skips a page that has changed since.
        A large undo is several commits. After a refusal, some may have been made, and running it
        again finishes it.
        """
        selection, message = _selection(undo, pin), _wire.text("message", message)
        steps: list[AppliedStep] = []
        cursor = ""
        while True:
            request = v1.ApplyUndoRequest(selection=selection, cursor=cursor, message=message)
            reply = await self._caller.write(request, v1.ApplyUndoResponse)
            for step in reply.steps:
                is_applied = reply.revision and step.action != _SKIP
                revision = reply.revision if is_applied else None
                steps.append(_wire.read(AppliedStep, step, revision=revision))
            if not (cursor := reply.next_cursor):
                return steps

    async def purge(self, path: str) -> Purged:
        """For admin: erases a page's past text for good. It keeps its present text, if any."""
        request = v1.PurgeRequest(path=_wire.text("path", path))
        return _wire.read(Purged, await self._caller.write(request, v1.PurgeResponse))

    async def purge_source(self, id: int) -> int:
        """For admin: erases a source for good, with proposals' quotes of it."""
        return (await self._caller.write(v1.PurgeRequest(source=id), v1.PurgeResponse)).revision

    async def purge_proposal(self, id: int) -> int:
        """For admin: erases a proposal's text for good, and closes it."""
        return (await self._caller.write(v1.PurgeRequest(proposal=id), v1.PurgeResponse)).revision

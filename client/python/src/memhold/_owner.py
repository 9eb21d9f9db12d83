"""The calls on ownership, which are part of `AsyncMemory`.

An assignment gives a page or a folder to an agent. The most specific assignment decides who owns a
path, and only that owner can write there.
"""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from memhold import _listing, _wire
from memhold._client import Client
from memhold._generated import v1
from memhold._generated.records import Assignment
from memhold._listing import AsyncListing

Beneath = Literal["keep", "take"]


@dataclass(frozen=True)
class Handover:
    """The arguments of one `assign`, for `assign_all`."""

    path: str
    agent: str
    _: KW_ONLY
    expected_owner: str | None = None
    beneath: Beneath | None = None


def _message(handover: Handover) -> v1.Handover:
    if not isinstance(handover, Handover):
        raise TypeError(f"handovers must be a list of Handover, not of {type(handover).__name__}")
    return v1.Handover(
        path=_wire.text("path", handover.path),
        owner=_wire.text("agent", handover.agent),
        expected_owner=handover.expected_owner,
        beneath=_wire.enum("Beneath", handover.beneath),
    )


class Owners(Client):
    async def assign(
        self,
        path: str,
        agent: str,
        *,
        expected_owner: str | None = None,
        beneath: Beneath | None = None,
    ) -> Assignment:
        """For a manager: gives an agent a page, or a folder if the path ends in `/`.

        It is a `Conflict` unless `expected_owner` owns it now, where `""` is nobody. `beneath`
        says whether others keep what they own in the folder.
        """
        handover = Handover(path, agent, expected_owner=expected_owner, beneath=beneath)
        return (await self.assign_all([handover]))[0]

    async def assign_all(self, handovers: Iterable[Handover]) -> list[Assignment]:
        """For a manager: makes up to 1,000 assignments in order, all or none."""
        request = v1.AssignRequest(handovers=[_message(each) for each in handovers])
        reply = await self._caller.write(request, v1.AssignResponse)
        return _wire.read_all(Assignment, reply.assignments)

    async def unassign(self, path: str, *, expected_owner: str | None = None) -> Assignment:
        """For a manager: lets a path fall to its folder's owner, or to nobody."""
        request = v1.UnassignRequest(path=_wire.text("path", path), expected_owner=expected_owner)
        reply = await self._caller.write(request, v1.UnassignResponse)
        return _wire.read(Assignment, reply.assignment)

    async def owner(self, path: str) -> Assignment | None:
        """Returns the assignment that decides who owns a path, whether or not a page is there."""
        request = v1.GetOwnerRequest(path=_wire.text("path", path))
        reply = await self._caller.read(request, v1.GetOwnerResponse)
        return _wire.read(Assignment, reply.assignment) if reply.HasField("assignment") else None

    async def owners(self, folder: str = "") -> AsyncListing[Assignment]:
        """Lists the assignment that covers a folder, if any, and then those beneath it."""
        request = v1.ListOwnersRequest(folder=_wire.text("folder", folder))
        return await _listing.start(self._caller, request, "assignments", Assignment)

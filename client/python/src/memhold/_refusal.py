"""The exceptions of failed calls, with one class for each of the daemon's reasons.

`_connection` makes them from the daemon's errors, and other modules raise them for what the client
itself turns down. Every class but `OutcomeUnknown` means that no page changed.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from memhold._generated import v1


class Refusal(Exception):
    """A failed call: what stands in the way, whether anything was saved, and what to do next.

    A reason that this version does not know is raised as this class itself.
    """

    _by_reason: ClassVar[dict[str, type["Refusal"]]] = {}

    reason: str = "OTHER"
    """The reason is what to branch on, such as `NOT_OWNER`."""
    message: str
    """The message is a sentence for people. Its wording may change."""
    hint: str | None = None
    """The hint says what to do next."""
    path: str | None = None
    owner: str | None = None
    holder: str | None = None
    """This agent's lease is in the way."""
    holder_session: str | None = None
    time_left: float | None = None
    """That lease lapses in this many seconds."""
    revision: int | None = None
    """The page is now at this revision."""
    limit: int | None = None
    held: int | None = None
    """This many paths may yet come back to an empty pool."""
    proposal: int | None = None
    """The refused change was kept as the proposal with this id."""

    def __init__(self, message: str, *, hint: str | None = None) -> None:
        super().__init__(message)
        self.message, self.hint = message, hint

    def __init_subclass__(cls, reason: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if reason:
            cls.reason = reason
            cls._by_reason[reason] = cls

    @property
    def outcome(self) -> Literal["not_applied", "unknown"]:
        """`not_applied` means that no page changed."""
        return "unknown" if isinstance(self, OutcomeUnknown) else "not_applied"

    def __str__(self) -> str:
        saved = "it may have been saved" if self.outcome == "unknown" else "no page changed"
        return f"{self.reason}: {self.message} ({'; '.join(filter(None, [saved, self.hint]))})"


class Unauthenticated(Refusal, reason="UNAUTHENTICATED"):
    """The token is missing, unknown, expired or revoked."""


class Forbidden(Refusal, reason="FORBIDDEN"):
    """The caller's grants do not allow it."""


class NotOwner(Refusal, reason="NOT_OWNER"):
    """The page belongs to another agent, or to nobody."""


class LeaseHeld(Refusal, reason="LEASE_HELD"):
    """The path has a live lease, and its fence was not presented."""


class LeaseLost(Refusal, reason="LEASE_LOST"):
    """The fence that was presented is not that of the path's live lease."""


class LeaseRequired(Refusal, reason="LEASE_REQUIRED"):
    """The folder accepts changes only under a lease."""


class Conflict(Refusal, reason="CONFLICT"):
    """The base or the expected owner is stale."""


class Exists(Refusal, reason="EXISTS"):
    """The name is taken."""


class NotFound(Refusal, reason="NOT_FOUND"):
    """There is no such page, agent, lease, source or proposal."""


class NoMatch(Refusal, reason="NO_MATCH"):
    """An edit's old text is not in the page."""


class ManyMatches(Refusal, reason="MANY_MATCHES"):
    """An edit's old text is in the page more than once."""


class Invalid(Refusal, reason="INVALID"):
    """The request or a setting is malformed."""


class TooLarge(Refusal, reason="TOO_LARGE"):
    """Something is over its limit."""


class Secret(Refusal, reason="SECRET"):
    """The text holds what looks like a key."""


class BadEvidence(Refusal, reason="BAD_EVIDENCE"):
    """A quote is not in its source, or is only memory that was read back."""


class StoreFull(Refusal, reason="STORE_FULL"):
    """The daemon's disk has no room."""


class Busy(Refusal, reason="BUSY"):
    """The daemon is overloaded, or the caller has too much queued."""


class Resync(Refusal, reason="RESYNC"):
    """A cursor is not from this store's history."""


class Erased(Refusal, reason="ERASED"):
    """The text was erased on purpose."""


class Damaged(Refusal, reason="DAMAGED"):
    """Stored data cannot be read, or fails its checksum."""


class PoolEmpty(Refusal, reason="POOL_EMPTY"):
    """No path is waiting to be claimed."""


class Unavailable(Refusal, reason="UNAVAILABLE"):
    """No daemon took the call."""


class OutcomeUnknown(Refusal, reason="OUTCOME_UNKNOWN"):
    """The change may or may not have been applied."""

    request_id: str | None = None
    """Sending the same change with this id, within ten minutes, settles it."""


def from_message(refusal: v1.Refusal) -> Refusal:
    """Makes the exception for a refusal that came inside a reply."""
    return from_metadata(refusal.reason, refusal.message, refusal.metadata)


def from_metadata(reason: str, message: str, metadata: Mapping[str, str]) -> Refusal:
    """Makes the exception for a refusal that the daemon sent."""
    # A reason from a later daemon must not turn an unknown outcome into "not applied".
    is_unknown = metadata.get("outcome") == "unknown"
    refusal = (OutcomeUnknown if is_unknown else Refusal._by_reason.get(reason, Refusal))(message)
    refusal.reason = reason
    for name, value in metadata.items():
        if name in ("hint", "path", "owner", "holder", "holder_session"):
            setattr(refusal, name, value)
        elif name in ("revision", "limit", "held", "proposal"):
            setattr(refusal, name, int(value))
        elif name == "time_left_ms":
            refusal.time_left = int(value) / 1000
    return refusal

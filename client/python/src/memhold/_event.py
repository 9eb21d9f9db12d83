"""Events, as watches and histories give them."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, kw_only=True)
class Event:
    """One thing that happened to a page. Fields that do not apply to its kind are `None`."""

    revision: int
    """Shared by the events of one commit."""
    kind: str
    """`create`, `replace`, `edit`, `append`, `move`, `delete`, `revert` or `propose`. Pass over
    any other, since later versions add kinds."""
    path: str
    agent: str
    session: str | None
    time: datetime
    via: str | None
    """`admin`, if admin acted as `agent`."""
    message: str | None
    """The commit's message. Watches do not carry it."""
    page_id: str | None
    sha256: str | None
    size: int | None
    previous_revision: int | None
    from_path: str | None
    """Where a moved page was."""
    reverted_to: int | None
    act: str | None
    """`undo` or `accept`, if that made the change."""
    proposal: int | None
    sources: tuple[int, ...]
    """Those that an append cites, or that its proposal quotes."""
    fence: int | None
    """The lease under which the page was changed."""
    author: str | None = None
    """Who wrote the accepted proposal that made the change. `agent` accepted it."""
    author_session: str | None = None

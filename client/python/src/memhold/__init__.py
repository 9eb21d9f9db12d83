"""The client for memhold, shared memory for fleets of AI agents.

Start with `Memory` or `AsyncMemory`. The adapters are `memhold.anthropic`, `memhold.langgraph` and
`memhold.tools`. Every name with a leading underscore is private.

A call goes down through these modules, and imports point the same way:

- `_blocking` and `_async` hold the two clients. The first only wraps the second.
- `_page`, `_commit`, `_lease` and their like each hold the calls on one subject.
- `_caller` sends a request and tries it again. `_wire` turns the reply into a record.
- `_connection` and `_route` find a daemon and keep a channel to it.
- `_generated` holds the messages and the records, which `generate.py` makes from the protocol.
"""

from memhold._agent import Level
from memhold._async import AsyncMemory
from memhold._blocking import Claim, LeaseGuard, Listing, Memory, Watch
from memhold._change import Base, Change
from memhold._commit import CommitOptions, Rewrite
from memhold._deadline import deadline
from memhold._generated.records import (
    About,
    Adoption,
    Agent,
    Assignment,
    Brief,
    Cell,
    Check,
    Committed,
    Daemon,
    Decision,
    Decisions,
    Event,
    Evidence,
    Excerpt,
    Fact,
    Found,
    Grant,
    Heading,
    Hit,
    Lease,
    Load,
    Match,
    PageInfo,
    PageResult,
    Passage,
    Promotion,
    Proposal,
    ProposedPage,
    Retirement,
    Review,
    Row,
    Source,
    Status,
    Work,
)
from memhold._lease import AsyncLeaseGuard
from memhold._listing import AsyncListing
from memhold._owner import Beneath
from memhold._page import Page
from memhold._pool import AsyncClaim, WorkCounts
from memhold._refusal import (
    BadEvidence,
    Busy,
    Conflict,
    Damaged,
    Erased,
    Exists,
    Forbidden,
    Invalid,
    LeaseHeld,
    LeaseLost,
    LeaseRequired,
    ManyMatches,
    NoMatch,
    NotFound,
    NotOwner,
    OutcomeUnknown,
    PoolEmpty,
    Refusal,
    Resync,
    Secret,
    StoreFull,
    TooLarge,
    Unauthenticated,
    Unavailable,
)
from memhold._source import SourceTurn, Turn
from memhold._watch import AsyncWatch
from memhold._wire import Seconds

__all__ = [
    "About",
    "Adoption",
    "Agent",
    "Assignment",
    "AsyncClaim",
    "AsyncLeaseGuard",
    "AsyncListing",
    "AsyncMemory",
    "AsyncWatch",
    "BadEvidence",
    "Base",
    "Beneath",
    "Brief",
    "Busy",
    "Cell",
    "Change",
    "Check",
    "Claim",
    "CommitOptions",
    "Committed",
    "Conflict",
    "Daemon",
    "Damaged",
    "Decision",
    "Decisions",
    "Erased",
    "Event",
    "Evidence",
    "Excerpt",
    "Exists",
    "Fact",
    "Forbidden",
    "Found",
    "Grant",
    "Heading",
    "Hit",
    "Invalid",
    "Lease",
    "LeaseGuard",
    "LeaseHeld",
    "LeaseLost",
    "LeaseRequired",
    "Level",
    "Listing",
    "Load",
    "ManyMatches",
    "Match",
    "Memory",
    "NoMatch",
    "NotFound",
    "NotOwner",
    "OutcomeUnknown",
    "Page",
    "PageInfo",
    "PageResult",
    "Passage",
    "PoolEmpty",
    "Promotion",
    "Proposal",
    "ProposedPage",
    "Refusal",
    "Resync",
    "Retirement",
    "Review",
    "Rewrite",
    "Row",
    "Seconds",
    "Secret",
    "Source",
    "SourceTurn",
    "Status",
    "StoreFull",
    "TooLarge",
    "Turn",
    "Unauthenticated",
    "Unavailable",
    "Watch",
    "Work",
    "WorkCounts",
    "deadline",
]

# A traceback then shows the public name by which each refusal is caught.
for _refusal_class in (Refusal, *Refusal.__subclasses__()):
    _refusal_class.__module__ = __name__

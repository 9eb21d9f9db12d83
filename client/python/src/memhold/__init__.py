"""The client for memhold, shared memory for fleets of AI agents.

Start with `Memory` or `AsyncMemory`, or with `start` for a daemon of your own. The adapters are
`memhold.anthropic`, `memhold.langgraph` and `memhold.tools`. Every name with a leading underscore
is private.

A call goes down through these modules, and imports point the same way:

- `_blocking` and `_async` hold the two clients. The first only wraps the second.
- `_page`, `_commit`, `_lease` and their like each hold the calls on one subject.
- `_caller` sends a request and tries it again. `_wire` turns the reply into a record.
  `_stream` reads the replies of a call that has many.
- `_connection` and `_route` find a daemon and keep a channel to it.
- `_shared_calls` and `_shared_watches` let the requests on one channel share calls.
- `_generated` holds the messages and the records, which `generate.py` makes from the protocol.
"""

from memhold._agent import Level
from memhold._async import AsyncMemory
from memhold._audit import AsyncFollow
from memhold._backup import Backup
from memhold._blame import BlameLine
from memhold._blocking import Claim, Follow, LeaseGuard, Listing, Memory, Watch
from memhold._change import Base, Change
from memhold._commit import Commit, CommitOptions, Rewrite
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
    Folder,
    FolderSettings,
    Found,
    Grant,
    Heading,
    Hit,
    Jump,
    Lease,
    Lines,
    Link,
    Load,
    LoggedRefusal,
    Match,
    PageInfo,
    PageResult,
    PageSeen,
    Passage,
    Promotion,
    Proposal,
    ProposedPage,
    Purged,
    Reader,
    Retirement,
    Review,
    Row,
    Source,
    Status,
    ToolArgument,
    ToolInfo,
    ToolList,
    ToolReply,
    Trace,
    UndoStep,
    Usage,
    Waiter,
    Work,
)
from memhold._lease import AsyncLeaseGuard
from memhold._listing import AsyncListing
from memhold._owner import Beneath, Handover
from memhold._page import Page
from memhold._pool import AsyncClaim, WorkCounts
from memhold._private_daemon import PrivateDaemon, start
from memhold._proposal import ProposedLine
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
from memhold._repair import AppliedStep, Undo
from memhold._source import SourceTurn, Turn
from memhold._upload import Upload
from memhold._watch import AsyncWatch
from memhold._wire import Moment, Seconds

__all__ = [
    "About",
    "Adoption",
    "Agent",
    "AppliedStep",
    "Assignment",
    "AsyncClaim",
    "AsyncFollow",
    "AsyncLeaseGuard",
    "AsyncListing",
    "AsyncMemory",
    "AsyncWatch",
    "Backup",
    "BadEvidence",
    "Base",
    "Beneath",
    "BlameLine",
    "Brief",
    "Busy",
    "Cell",
    "Change",
    "Check",
    "Claim",
    "Commit",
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
    "Folder",
    "FolderSettings",
    "Follow",
    "Forbidden",
    "Found",
    "Grant",
    "Handover",
    "Heading",
    "Hit",
    "Invalid",
    "Jump",
    "Lease",
    "LeaseGuard",
    "LeaseHeld",
    "LeaseLost",
    "LeaseRequired",
    "Level",
    "Lines",
    "Link",
    "Listing",
    "Load",
    "LoggedRefusal",
    "ManyMatches",
    "Match",
    "Memory",
    "Moment",
    "NoMatch",
    "NotFound",
    "NotOwner",
    "OutcomeUnknown",
    "Page",
    "PageInfo",
    "PageResult",
    "PageSeen",
    "Passage",
    "PoolEmpty",
    "PrivateDaemon",
    "Promotion",
    "Proposal",
    "ProposedLine",
    "ProposedPage",
    "Purged",
    "Reader",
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
    "ToolArgument",
    "ToolInfo",
    "ToolList",
    "ToolReply",
    "Trace",
    "Turn",
    "Unauthenticated",
    "Unavailable",
    "Undo",
    "UndoStep",
    "Upload",
    "Usage",
    "Waiter",
    "Watch",
    "Work",
    "WorkCounts",
    "deadline",
    "join",
    "start",
]

join = Memory.join

# A traceback then shows the public name by which each refusal is caught.
for _refusal_class in (Refusal, *Refusal.__subclasses__()):
    _refusal_class.__module__ = __name__

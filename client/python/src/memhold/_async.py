"""The asyncio client, which is put together from one class of calls for each subject.

Every call is written once, in one of those classes. Users await the calls directly, and the
blocking `Memory` and the adapters run the same ones.
"""

from memhold._agent import Agents
from memhold._brief import Briefs
from memhold._io_mode import AsyncIo
from memhold._owner import Owners
from memhold._pool import Pool
from memhold._proposal import Proposals
from memhold._search import Search
from memhold._source import Sources
from memhold._watch import Watches


class AsyncMemory(Pool, Watches, Search, Briefs, Agents, Owners, Sources, Proposals):
    """One agent's client for asyncio. Tasks, threads and event loops can share it."""

    _IO_MODE = AsyncIo()

    async def __aenter__(self) -> "AsyncMemory":
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

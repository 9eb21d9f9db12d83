"""The asyncio client, whose calls the blocking one runs too."""

from memhold._agent import Agents
from memhold._brief import Briefs
from memhold._owner import Owners
from memhold._pace import Asyncio
from memhold._pool import Pool
from memhold._proposal import Proposals
from memhold._search import Search
from memhold._source import Sources
from memhold._watch import Watches


class AsyncMemory(Pool, Watches, Search, Briefs, Agents, Owners, Sources, Proposals):
    """One agent's way to a daemon, for asyncio. Tasks, threads and event loops can share it."""

    _PACE = Asyncio()

    async def __aenter__(self) -> "AsyncMemory":
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

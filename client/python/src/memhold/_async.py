"""The asyncio client, which is put together from one class of calls for each subject.

Every call is written once, in one of those classes. Users await the calls directly, and the
blocking `Memory` and the adapters run the same ones.
"""

from memhold import _join
from memhold._agent import Agents
from memhold._audit import Audit
from memhold._backup import Backups
from memhold._blame import Blames
from memhold._brief import Briefs
from memhold._folder import Folders
from memhold._io_mode import AsyncIo
from memhold._link import Links
from memhold._owner import Owners
from memhold._pipeline import Pipelines
from memhold._pool import Pool
from memhold._proposal import Proposals
from memhold._repair import Repairs
from memhold._search import Search
from memhold._source import Sources
from memhold._tool import Tools
from memhold._upload import Uploads
from memhold._watch import Watches
from memhold._wire import Seconds


class AsyncMemory(
    Pool,
    Pipelines,
    Blames,
    Links,
    Watches,
    Search,
    Briefs,
    Agents,
    Owners,
    Folders,
    Sources,
    Uploads,
    Proposals,
    Audit,
    Backups,
    Repairs,
    Tools,
):
    """One agent's client for asyncio. Tasks, threads and event loops can share it."""

    _IO_MODE = AsyncIo()

    @classmethod
    async def join(
        cls, code: str, *, replace: bool = False, retry_for: Seconds | None = None
    ) -> "AsyncMemory":
        """Spends an invitation's code, saves the member's profile, and returns its client.

        Later clients and commands then need no setting. If there is a profile already, it raises
        `Exists` unless `replace` is given. After any failure, the same call can be made again.
        """
        return await _join.join(cls, code, replace, retry_for)

    async def __aenter__(self) -> "AsyncMemory":
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

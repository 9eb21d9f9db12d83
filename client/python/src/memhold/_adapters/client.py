"""The client that all the adapters use, for callers that know nothing of leases or proposals.

`save` takes a lease where a folder requires one. It asks the daemon to keep a change that the agent
may not make as a proposal, so that a model's text is not dropped.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, AsyncExitStack
from functools import partial
from typing import TypeVar

from memhold._adapters.replies import escape
from memhold._async import AsyncMemory
from memhold._caller import Backoff
from memhold._change import Change
from memhold._client import Client
from memhold._commit import changed_since_read
from memhold._deadline import deadline, time_left
from memhold._generated.records import Committed
from memhold._io_mode import IoMode
from memhold._path import as_prefix, fold
from memhold._refusal import (
    Forbidden,
    LeaseHeld,
    LeaseLost,
    LeaseRequired,
    NotOwner,
    OutcomeUnknown,
    Refusal,
    Unavailable,
)

T = TypeVar("T")

LEASE_WAIT_SECONDS = 10
# A tool call has this long, or for as long as its client retries if that is longer.
TOOL_SECONDS = 10
# A wait for a lease ends this long before a deadline, so that the change can still be proposed.
_AFTER_WAIT_SECONDS = 2
# These refusals mean that the agent may not make a change now, but may propose it.
BLOCKED = (NotOwner, Forbidden, LeaseHeld, LeaseLost)


def lease_wait() -> float:
    """Returns how long a change may wait for a lease that is in its way."""
    return min(LEASE_WAIT_SECONDS, max(time_left() - _AFTER_WAIT_SECONDS, 0))


class AdapterClient:
    """It waits in the adapter's own I/O mode, whichever kind of client the user gave."""

    def __init__(self, client: Client | None, io_mode: IoMode, folder: str | None = None) -> None:
        if client is not None and not isinstance(client, Client):
            raise TypeError(f"memory must be a Memory or an AsyncMemory, not {client!r}")
        self.memory = AsyncMemory._of((client or AsyncMemory())._caller, io_mode=io_mode)
        self._folder = folder
        self._name: str | None = None
        self._reported_revision: int | None = None

    def tool_deadline(self) -> AbstractContextManager[None]:
        """Gives one call of a tool one deadline, however many calls to the daemon it makes."""
        return deadline(max(TOOL_SECONDS, self.memory._caller.retry_for))

    async def name(self) -> str:
        self._name = self._name or (await self.memory.status()).agent.name
        return self._name

    async def prefix(self) -> str:
        """Returns the adapter's folder as a prefix. By default that is the agent's own folder."""
        return as_prefix(f"agents/{await self.name()}" if self._folder is None else self._folder)

    async def other_owner(self, owner: str | None) -> str | None:
        """Returns the owner if that is another agent, and otherwise `None`."""
        return owner if owner and fold(owner) != fold(await self.name()) else None

    async def decisions(self, failure: Exception | None = None) -> str:
        """Returns the end of a reply, which reports new decisions on the agent's proposals.

        It does not ask for them if the call's own `failure` shows that the daemon is away.
        """
        if isinstance(failure, Unavailable | OutcomeUnknown):
            return ""
        try:
            decisions = await self.memory.with_retry_for(0).decisions(since=self._reported_revision)
        except Refusal:
            return ""
        self._reported_revision = decisions.reached
        text = escape(decisions.text)
        return text and f"\n\n<memhold-decisions>\n{text}</memhold-decisions>"

    async def save(
        self,
        changes: Sequence[Change],
        *,
        or_propose: bool = True,
        message: str = "",
        request_id: str | None = None,
    ) -> Committed:
        """Commits, waiting out a short lease. What cannot be written is kept as a proposal.

        The first try does not ask for that, or a folder that requires leases would turn its
        owner's own changes into proposals.
        """
        commit = partial(self.memory.commit, changes, message=message)
        try:
            try:
                return await commit(wait=lease_wait(), request_id=request_id)
            except LeaseRequired:
                async with AsyncExitStack() as leases:
                    await self._take_leases(changes, leases)
                    return await commit()
        except BLOCKED:
            if not or_propose:
                raise
            return await commit(or_propose=True)

    async def until_fresh(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeats a read and a save for as long as another write gets in between them."""
        backoff = Backoff(self.memory._caller)
        while True:
            try:
                return await attempt()
            except Refusal as why:
                if not changed_since_read(why) or not await backoff.pause():
                    raise

    async def _take_leases(self, changes: Sequence[Change], leases: AsyncExitStack) -> None:
        paths = {fold(path): path for change in changes for path in change._paths()}
        # In one order, so that two savers do not wait for each other.
        for _, path in sorted(paths.items()):
            if not self.memory._caller.fences.of(path):
                await leases.enter_async_context(self.memory.lease(path, wait=lease_wait()))

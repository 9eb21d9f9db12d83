"""Writing for a caller that knows nothing of leases or proposals."""

from collections.abc import Sequence
from contextlib import AsyncExitStack

from memhold._adapters.wording import escape
from memhold._async import AsyncMemory
from memhold._change import Change
from memhold._client import Client
from memhold._generated.records import Committed
from memhold._pace import Pace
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

LEASE_WAIT_SECONDS = 10


class Desk:
    """An adapter's client, at the adapter's pace whichever kind it was given."""

    def __init__(self, client: Client | None, pace: Pace, folder: str | None = None) -> None:
        if client is not None and not isinstance(client, Client):
            raise TypeError(f"memory must be a Memory or an AsyncMemory, not {client!r}")
        self.memory = AsyncMemory._of((client or AsyncMemory())._caller, pace=pace)
        self._folder = folder
        self._name: str | None = None
        self._told: int | None = None

    async def name(self) -> str:
        self._name = self._name or (await self.memory.status()).agent.name
        return self._name

    async def prefix(self) -> str:
        """By default the scratchpad, the one folder that every agent can write."""
        return as_prefix(f"agents/{await self.name()}" if self._folder is None else self._folder)

    async def other(self, owner: str | None) -> str | None:
        """The owner, if that is another agent."""
        return owner if owner and fold(owner) != fold(await self.name()) else None

    async def decisions(self, failure: Exception | None = None) -> str:
        """The end of a reply: the decisions on the agent's proposals that have not been told yet.

        They are not worth waiting for a daemon that the call's own `failure` shows to be away.
        """
        if isinstance(failure, Unavailable | OutcomeUnknown):
            return ""
        try:
            decisions = await self.memory.with_retry_for(0).decisions(since=self._told)
        except Refusal:
            return ""
        self._told = decisions.reached
        text = escape(decisions.text)
        return text and f"\n\n<memhold-decisions>\n{text}</memhold-decisions>"

    async def save(self, changes: Sequence[Change]) -> Committed:
        """Commits, waiting out a short lease. What cannot be written is kept as a proposal.

        The first try does not ask for that, or a folder that requires leases would turn its
        owner's own changes into proposals.
        """
        try:
            try:
                return await self.memory.commit(changes, wait=LEASE_WAIT_SECONDS)
            except LeaseRequired:
                return await self._save_under_leases(changes)
        except (NotOwner, Forbidden, LeaseHeld, LeaseLost):
            return await self.memory.commit(changes, or_propose=True)

    async def _save_under_leases(self, changes: Sequence[Change]) -> Committed:
        paths = {fold(path): path for change in changes for path in change._paths()}
        async with AsyncExitStack() as leases:
            # In one order, so that two savers do not wait for each other.
            for _, path in sorted(paths.items()):
                if not self.memory._caller.fences.of(path):
                    lease = self.memory.lease(path, wait=LEASE_WAIT_SECONDS)
                    await leases.enter_async_context(lease)
            return await self.memory.commit(changes)

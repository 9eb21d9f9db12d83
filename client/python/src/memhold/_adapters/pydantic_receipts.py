"""Keeps the receipts by which Pydantic AI asks whether it has already made a change.

The daemon remembers a request id for only ten minutes, and cannot be asked about one. So a receipt
is a small page in the agent's own folder, which is created in the same commit as its change.
"""

import hashlib
import json
from contextlib import suppress

from pydantic_ai_harness.memory import MemoryMutation, MemoryOperation, MemoryOperationConflictError

from memhold._adapters.client import AdapterClient
from memhold._change import Change
from memhold._path import fold
from memhold._refusal import Damaged, Refusal

# Pydantic AI's own stores for files and for memory keep this many.
_KEPT = 1024
_WRITES_PER_PRUNING = 64
_CHANGES_PER_COMMIT = 1000


def digest(*parts: str | None) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


class Receipts:
    def __init__(self, client: AdapterClient) -> None:
        self._client, self._memory = client, client.memory

    async def _folder(self) -> str:
        """No path of a memory has a `~`, so the model can neither list nor change a receipt."""
        return f"agents/{await self._client.name()}/~receipts/"

    async def _path(self, operation: MemoryOperation) -> str:
        name = digest(fold(await self._client.prefix()), operation.id)
        return f"{await self._folder()}{name}.json"

    async def find(self, operation: MemoryOperation) -> MemoryMutation | None:
        if not (page := await self._memory._find(await self._path(operation))):
            return None
        try:
            fields = json.loads(page.content)
            fingerprint, version, existed = (fields[it] for it in ("of", "version", "existed"))
        except (ValueError, TypeError, KeyError):
            raise Damaged(f"{page.path} is not a receipt", hint="move or delete it") from None
        if fingerprint != digest(operation.fingerprint):
            message = f"operation id {operation.id!r} was reused with different arguments"
            raise MemoryOperationConflictError(message)
        version = str(page.revision) if version == "" else version
        return MemoryMutation(version=version, replayed=True, existed=existed)

    async def create(
        self, operation: MemoryOperation, version: str | None, existed: bool
    ) -> Change:
        """An empty `version` stands for the commit's revision, which is not yet known."""
        fields = {"of": digest(operation.fingerprint), "version": version, "existed": existed}
        return Change.create(await self._path(operation), json.dumps(fields) + "\n")

    async def prune(self, operation: MemoryOperation) -> None:
        """Deletes the oldest receipts now and then.

        Ids choose when, since a count would not outlast a short process.
        """
        if int(digest(operation.id), 16) % _WRITES_PER_PRUNING:
            return
        # The change itself is saved, and a later pruning makes up for one that fails.
        with suppress(Refusal):
            pages = await (await self._memory.list(await self._folder(), bare=True)).collect()
            old = sorted(pages, key=lambda page: page.revision)[:-_KEPT][:_CHANGES_PER_COMMIT]
            if changes := [Change.delete(page.path, base=page.revision) for page in old]:
                await self._client.save(changes, or_propose=False)

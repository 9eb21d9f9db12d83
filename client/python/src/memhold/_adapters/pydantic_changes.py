"""Writes and deletes the files of `memhold.pydantic_ai`.

A file's version is its page's revision, so a compare-and-swap is a change with a base. An operation
takes effect once, by its request id and by the receipt that is committed with it.
"""

from contextlib import suppress

from pydantic_ai_harness.memory import MemoryConflictError, MemoryMutation, MemoryOperation

from memhold import _listing
from memhold._adapters import pydantic_paths as paths
from memhold._adapters.client import BLOCKED, AdapterClient
from memhold._adapters.pydantic_receipts import Receipts, digest
from memhold._adapters.replies import Mistake
from memhold._change import Change
from memhold._commit import changed_since_read
from memhold._generated import v1
from memhold._generated.records import Event
from memhold._page import Page
from memhold._refusal import OutcomeUnknown, Refusal, Unavailable

# A commit's message is this and the operation's id.
_MESSAGE = "Pydantic AI operation "


class Changes:
    def __init__(self, client: AdapterClient, receipts: Receipts) -> None:
        self._client, self._memory, self._receipts = client, client.memory, receipts

    async def operation_id(self, page: Page) -> str | None:
        """Returns the id of the operation that made this version, if one did."""
        request = v1.ListHistoryRequest(
            path=page.path, newest_first=True, until=page.revision, limit=1
        )
        event = await anext(
            await _listing.start(self._memory._caller, request, "events", Event), None
        )
        message = (event and event.message) or ""
        return message.removeprefix(_MESSAGE) if message.startswith(_MESSAGE) else None

    async def apply(
        self, path: str, content: str | None, version: str | None, operation: MemoryOperation | None
    ) -> MemoryMutation:
        """Replaces a file's content, or deletes the file if `content` is `None`."""
        if operation and (earlier := await self._receipts.find(operation)):
            return earlier
        try:
            return await self._swap(path, content, version, operation)
        except (Unavailable, OutcomeUnknown):
            raise
        except (Refusal, MemoryConflictError) as why:
            # Another run of the same operation may be what got in first.
            if operation and (earlier := await self._receipts.find(operation)):
                return earlier
            if isinstance(why, Refusal) and changed_since_read(why):
                raise MemoryConflictError(f"memory path {path!r} has changed") from why
            raise

    async def _swap(
        self, path: str, content: str | None, version: str | None, operation: MemoryOperation | None
    ) -> MemoryMutation:
        prefix = await self._client.prefix()
        target = paths.to_page(prefix, path)
        page = await self._memory._find(target)
        if page and paths.from_page(prefix, page.path) != path:
            raise Mistake("another file's name differs from this only in case. Use another name.")
        if (str(page.revision) if page else None) != version:
            raise MemoryConflictError(f"memory path {path!r} has changed")
        if content is None:
            changes, version = [Change.delete(target, base=page.revision)] if page else [], None
        elif page:
            changes = [Change.replace(target, content, base=page.revision)]
            # The same text makes no new version.
            version = version if content == page.content else ""
        else:
            changes, version = [Change.create(target, content)], ""
        revision = 0
        if operation:
            receipt = await self._receipts.create(operation, version, page is not None)
            request_id = digest(target, operation.id, content, str(page.revision if page else ""))
            revision = await self._save_once(changes, receipt, operation, request_id)
        elif changes:
            revision = (await self._client.save(changes)).revision
        return MemoryMutation(str(revision) if version == "" else version, False, page is not None)

    async def _save_once(
        self, changes: list[Change], receipt: Change, operation: MemoryOperation, request_id: str
    ) -> int:
        try:
            committed = await self._client.save(
                [*changes, receipt],
                or_propose=False,
                message=_MESSAGE + operation.id,
                request_id=request_id,
            )
        except BLOCKED as why:
            # The proposal leaves the receipt out, because the page's owner could not accept that.
            with suppress(Refusal):
                why.proposal = (await self._memory.propose(changes, reason=why.message)).id
            raise
        await self._receipts.prune(operation)
        return committed.revision

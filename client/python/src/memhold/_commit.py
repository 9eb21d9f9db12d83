"""The calls that change pages, which are part of `AsyncMemory`.

Each of them ends in `commit`, which adds the fences that the calling thread or task holds. None
overwrites blindly: `update` reads the page again when another writer got there first.
"""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, TypedDict

from memhold import _wire
from memhold._caller import Backoff
from memhold._change import Base, Change
from memhold._fences import Fences
from memhold._generated import v1
from memhold._generated.records import Committed, PageResult
from memhold._page import Page, Pages
from memhold._refusal import Conflict, Exists, NotFound, Refusal
from memhold._wire import Seconds

if TYPE_CHECKING:
    from typing_extensions import Unpack

Rewrite = Callable[[str | None], str | Awaitable[str]]


class CommitOptions(TypedDict, total=False):
    """The keyword arguments of `commit`, which every call that makes one change takes too."""

    message: str
    wait: Seconds
    or_propose: bool
    request_id: str | None


@dataclass(frozen=True)
class Commit:
    """The arguments of one `commit`, for `commit_each`."""

    changes: Iterable[Change]
    _: KW_ONLY
    message: str = ""
    wait: Seconds = 0
    or_propose: bool = False
    request_id: str | None = None

    def __post_init__(self) -> None:
        # An iterator would be empty when the commit is sent again.
        object.__setattr__(self, "changes", tuple(self.changes))
        if not all(isinstance(change, Change) for change in self.changes):
            raise TypeError("changes must be a list of Change")

    def _message(self, fences: Fences) -> v1.CommitRequest:
        return v1.CommitRequest(
            changes=[change._message(fences) for change in self.changes],
            message=_wire.text("message", self.message),
            wait=_wire.duration("wait", self.wait or None),
            or_propose=self.or_propose,
        )


def changed_since_read(why: Refusal) -> bool:
    """Says whether a refusal means that the page has changed, so that a fresh read may help."""
    # An `EXISTS` that has no revision is about a folder.
    is_page = isinstance(why, Exists) and why.revision is not None
    return (is_page or isinstance(why, Conflict | NotFound)) and why.proposal is None


class Commits(Pages):
    async def commit(
        self,
        changes: Iterable[Change],
        *,
        message: str = "",
        wait: Seconds = 0,
        or_propose: bool = False,
        request_id: str | None = None,
    ) -> Committed:
        """Applies changes, all or none.

        It waits up to `wait` for a lease that is in the way. With `or_propose`, a commit that is
        refused for ownership or a lease is kept as a proposal, which the refusal names. With a
        `request_id` of your own, even another process can retry it.
        """
        commit = Commit(changes, message=message, wait=wait, or_propose=or_propose)
        request = commit._message(self._caller.fences)
        reply = await self._caller.write(request, v1.CommitResponse, request_id)
        return _wire.read(Committed, reply)

    async def apply(self, change: Change, **options: Unpack[CommitOptions]) -> PageResult:
        """Commits one change."""
        return (await self.commit([change], **options)).results[0]

    async def create(self, path: str, content: str, **options: Unpack[CommitOptions]) -> PageResult:
        """Makes a page that does not exist."""
        return await self.apply(Change.create(path, content), **options)

    async def replace(
        self, path: str, content: str, *, base: Base, **options: Unpack[CommitOptions]
    ) -> PageResult:
        """Replaces a page's whole text, if it is still at the revision or SHA-256 `base`."""
        return await self.apply(Change.replace(path, content, base=base), **options)

    async def edit(
        self, path: str, old: str, new: str, **options: Unpack[CommitOptions]
    ) -> PageResult:
        """Replaces `old`, which must occur exactly once."""
        return await self.apply(Change.edit(path, old, new), **options)

    async def append(
        self,
        path: str,
        text: str,
        *,
        section: str | None = None,
        cite: int | str | None = None,
        **options: Unpack[CommitOptions],
    ) -> PageResult:
        """Adds text on a new line, at the end or under a heading. It never conflicts.

        With `cite`, the text must be a quote from the source with that id or name.
        """
        return await self.apply(Change.append(path, text, section=section, cite=cite), **options)

    async def move(
        self, path: str, to: str, *, base: Base, **options: Unpack[CommitOptions]
    ) -> PageResult:
        """Gives a page another path. It keeps its id and its history."""
        return await self.apply(Change.move(path, to, base=base), **options)

    async def delete(
        self, path: str, *, base: Base, **options: Unpack[CommitOptions]
    ) -> PageResult:
        """Removes a page. Its history stays."""
        return await self.apply(Change.delete(path, base=base), **options)

    async def revert(
        self, path: str, to: int, *, base: Base, **options: Unpack[CommitOptions]
    ) -> PageResult:
        """Brings back the text of revision `to`. A deleted page's base is its deletion."""
        return await self.apply(Change.revert(path, to, base=base), **options)

    async def update(
        self, path: str, rewrite: Rewrite, *, message: str = "", wait: Seconds = 0
    ) -> PageResult:
        """Reads a page and writes what `rewrite` makes of its text, which is `None` if it is new.

        If the page changed meanwhile it starts again, for as long as the client retries, so
        `rewrite` may be called several times. With `AsyncMemory` it may be a coroutine function.
        """
        backoff = Backoff(self._caller)
        while True:
            page = await self._find(path)
            made = rewrite(page.content if page else None)
            text = await made if inspect.isawaitable(made) else made
            text = _wire.text("the result of rewrite", text)
            try:
                if page is None:
                    return await self.create(path, text, message=message, wait=wait)
                return await self.replace(
                    path, text, base=page.revision, message=message, wait=wait
                )
            except Refusal as why:
                if not changed_since_read(why) or not await backoff.pause():
                    raise

    async def _find(self, path: str, *, at: int | None = None) -> Page | None:
        try:
            return await self.get(path, at=at)
        except NotFound:
            return None

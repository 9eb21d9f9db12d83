"""The store of Pydantic AI's `Memory` capability, kept in memhold.

A file is a page, and its version is the page's revision. A stale version raises the framework's own
conflict. Any other refusal is raised as `ToolFailed`, so that the model learns of it.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from memhold._adapters import pydantic_paths as paths
from memhold._adapters.client import AdapterClient
from memhold._adapters.queries import MOST_HITS, as_query
from memhold._adapters.replies import Mistake, explain
from memhold._async import AsyncMemory
from memhold._blocking import Memory
from memhold._refusal import Refusal

try:
    from pydantic_ai.exceptions import ToolFailed
    from pydantic_ai_harness.memory import (
        MemoryFile,
        MemoryMutation,
        MemoryOperation,
        MemorySearchMatch,
        MemorySearchResult,
    )

    from memhold._adapters.pydantic_changes import Changes
    from memhold._adapters.pydantic_receipts import Receipts
except ModuleNotFoundError as error:
    raise ImportError("memhold.pydantic_ai needs the extra `memhold[pydantic-ai]`") from error

__all__ = ["MemholdMemoryStore"]

# The capability's search fails on a hit with any other name, which a person may give to a page.
_FILE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,79}")


class MemholdMemoryStore:
    """A `MemoryStore`, `SearchableMemoryStore` and `ChildListingMemoryStore`."""

    def __init__(
        self, memory: Memory | AsyncMemory | None = None, *, folder: str | None = None
    ) -> None:
        """Files are pages in `folder`, by default the agent's own `agents/NAME/`."""
        self._client = AdapterClient(memory, AsyncMemory._IO_MODE, folder)
        self._memory, self._receipts = self._client.memory, Receipts(self._client)
        self._changes = Changes(self._client, self._receipts)

    async def read(self, path: str, *, max_chars: int) -> MemoryFile | None:
        """Returns the start of a file, with its version."""
        paths.check(path)
        if max_chars <= 0:
            raise ValueError("max_chars must be positive")
        with self._as_tool(is_change=False):
            page = await self._memory._find(paths.to_page(await self._client.prefix(), path))
            # A name that differs in case finds the page too, but is another file.
            if not page or await self._name(page.path) != path:
                return None
            return MemoryFile(
                content=page.content[:max_chars],
                version=str(page.revision),
                operation_id=await self._changes.operation_id(page),
                truncated=len(page.content) > max_chars,
            )

    async def get_operation(self, operation: MemoryOperation) -> MemoryMutation | None:
        """Returns the result of an operation that has already taken effect."""
        with self._as_tool(is_change=False):
            return await self._receipts.find(operation)

    async def write(
        self,
        path: str,
        content: str,
        *,
        expected_version: str | None,
        operation: MemoryOperation | None = None,
    ) -> MemoryMutation:
        """Creates or replaces a file, or raises `MemoryConflictError` if it has another version."""
        paths.check(path)
        with self._as_tool(is_change=True):
            return await self._changes.apply(path, content, expected_version, operation)

    async def delete(
        self, path: str, *, expected_version: str | None, operation: MemoryOperation | None = None
    ) -> MemoryMutation:
        """Deletes a file, or raises `MemoryConflictError` if it has another version."""
        paths.check(path)
        with self._as_tool(is_change=True):
            return await self._changes.apply(path, None, expected_version, operation)

    async def list_paths(self, prefix: str = "", *, limit: int) -> list[str]:
        """Returns the first paths that start with `prefix`, in order."""
        return await self._paths(prefix, limit, is_deep=True)

    async def list_child_paths(self, prefix: str, *, limit: int) -> list[str]:
        """Does what `list_paths` does, but leaves out deeper folders."""
        return await self._paths(prefix, limit, is_deep=False)

    async def search(
        self,
        prefix: str,
        query: str,
        *,
        limit: int,
        max_files: int,
        max_chars: int,
        max_file_chars: int,
    ) -> MemorySearchResult:
        """Ranks the files directly below `prefix` by the daemon's index of their whole text."""
        if min(limit, max_files, max_chars, max_file_chars) <= 0 or not (query := as_query(query)):
            return MemorySearchResult(matches=[], scanned=0, truncated=False)
        listed = await self.list_child_paths(prefix, limit=max_files + 1)
        scanned = {it for it in listed[:max_files] if _FILE_NAME.fullmatch(it.rpartition("/")[2])}
        with self._as_tool(is_change=False):
            found = await self._memory.find(
                query, folder=await self._folder(prefix), limit=MOST_HITS, max_bytes=0
            )
            hits = [
                (path, hit)
                for hit in found.hits
                if (path := await self._name(hit.page.path)) in scanned
            ]
        matches, is_cut = [], len(listed) > max_files or found.incomplete or found.more_match
        for path, hit in hits[:limit]:
            if (max_chars := max_chars - len(path.removeprefix(prefix))) <= 0:
                break
            matches.append(MemorySearchMatch(path, hit.snippet[:max_chars], hit.score))
            max_chars -= len(matches[-1].snippet)
        return MemorySearchResult(matches, len(scanned), is_cut or len(matches) < len(hits))

    @contextmanager
    def _as_tool(self, *, is_change: bool) -> Iterator[None]:
        try:
            with self._client.tool_deadline():
                yield
        except (Refusal, Mistake) as why:
            raise ToolFailed(explain(why, is_change=is_change)) from why

    async def _name(self, page_path: str) -> str:
        return paths.from_page(await self._client.prefix(), page_path)

    async def _folder(self, prefix: str) -> str:
        return paths.folder(await self._client.prefix(), prefix)

    async def _paths(self, prefix: str, limit: int, *, is_deep: bool) -> list[str]:
        if prefix:
            paths.check(prefix.removesuffix("/"))
        if limit <= 0:
            raise ValueError("limit must be positive")
        with self._as_tool(is_change=False):
            pages = await self._memory.list(await self._folder(prefix), bare=True)
            names = [await self._name(page.path) async for page in pages]
        names = [name for name in names if name.startswith(prefix) and paths.is_valid(name)]
        return sorted(name for name in names if is_deep or "/" not in name[len(prefix) :])[:limit]

"""Carries out LangGraph's store operations on pages, for `memhold.langgraph`.

A put replaces only the version that its writer last read, which `ReadVersions` remembers. If the
item has changed since, the put raises `Conflict`. All the puts of a batch are one commit.
"""

import logging
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import NamedTuple

from langgraph.store.base import (
    GetOp,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
)

from memhold._adapters import langgraph_items as items
from memhold._adapters import langgraph_ttl as ttl
from memhold._adapters.client import AdapterClient
from memhold._adapters.graph_calls import Call
from memhold._adapters.queries import MOST_HITS, as_query
from memhold._adapters.read_versions import ReadVersion, ReadVersions
from memhold._adapters.tool_errors import as_tool_error
from memhold._caller import Backoff
from memhold._change import Change
from memhold._commit import changed_since_read
from memhold._page import Page
from memhold._path import fold
from memhold._refusal import Conflict, Exists, Refusal

_log = logging.getLogger("memhold.langgraph")
_NO_PAGE = ReadVersion(revision=None, created_at=None)
_READ_FIRST = "get the item in the same node, thread or task, and put what follows from that"


def _conflict(op: PutOp, path: str, cause: str, hint: str = _READ_FIRST) -> Conflict:
    conflict = Conflict(f"the item {op.key!r} in {op.namespace} {cause}", hint=hint)
    conflict.path = path
    return conflict


class _Stored(NamedTuple):
    page: Page
    item: Item

    @property
    def version(self) -> ReadVersion:
        digest = items.digest(self.page.content)
        return ReadVersion(self.page.revision, self.item.created_at, digest)


@dataclass(frozen=True)
class Settings:
    overwrite_unread: bool
    indexed: Sequence[str] | None
    omit_expired: bool


class Batch:
    """One batch of operations, from one caller."""

    def __init__(self, client: AdapterClient, versions: ReadVersions, settings: Settings) -> None:
        self._client, self._memory = client, client.memory
        self._versions, self._settings = versions, settings
        self._call = Call.current()
        self._prefix = ""
        self._bases: dict[str, ReadVersion] = {}

    async def run(self, ops: list[Op]) -> list[Result]:
        is_change = any(isinstance(op, PutOp) for op in ops)
        try:
            return await self._run(ops)
        except Refusal as why:
            if is_change and self._call.sender:
                # LangMem's store manager hands its puts to threads, and drops what they raise.
                _log.warning("A change from another thread or task failed: %s", why)
            if self._is_for_the_model(why):
                raise as_tool_error(why, is_change=is_change) from why
            raise

    def _is_for_the_model(self, why: Refusal) -> bool:
        """A program's own tool that gets and puts is left to redo that, as a retry policy does."""
        base = self._bases.get(why.path or "")
        can_redo = isinstance(why, Conflict) and base and base.awaits_put
        return self._call.is_tool and not (can_redo and not self._call.file_method)

    async def _run(self, ops: list[Op]) -> list[Result]:
        self._prefix = await self._client.prefix()
        puts = {self._path(op): op for op in ops if isinstance(op, PutOp)}
        # The bases are taken first, because the caller made its puts before it saw these gets.
        self._bases = {path: base for path in puts if (base := self._base(path))}
        results = [await self._read(op) for op in ops]
        if puts:
            await self._write(puts)
        return results

    def _path(self, named: GetOp | PutOp | Item) -> str:
        return items.path(self._prefix, named.namespace, named.key)

    def _base(self, path: str) -> ReadVersion | None:
        if self._is_upload:
            return None
        own = self._versions.own(self._call, path)
        if own or self._settings.overwrite_unread:
            return own
        return self._versions.inherited(self._call, path)

    @property
    def _is_upload(self) -> bool:
        """An upload never reads first, and its contract is to replace the file."""
        return self._call.file_method in ("upload_files", "aupload_files")

    async def _read(self, op: Op) -> Result:
        if isinstance(op, GetOp):
            return await self._get(op)
        if isinstance(op, SearchOp):
            return await self._search(op)
        if isinstance(op, ListNamespacesOp):
            return await self._namespaces(op)
        if not isinstance(op, PutOp):
            raise TypeError(f"{type(op).__name__} is not one of the store's operations")
        return None

    async def _get(self, op: GetOp) -> Item | None:
        path = self._path(op)
        stored, version = await self._current(path)
        if stored and op.refresh_ttl:
            version = await self._refreshed(stored)
        self._versions.note_read(self._call, path, version._replace(awaits_put=True))
        return stored.item if stored else None

    async def _refreshed(self, stored: _Stored) -> ReadVersion:
        return stored.version._replace(revision=await ttl.refresh(self._client, stored.page))

    def _is_omitted(self, page: Page) -> bool:
        return self._settings.omit_expired and items.has_expired(page.content)

    async def _current(self, path: str) -> tuple[_Stored | None, ReadVersion]:
        """An omitted item still has a version, since a put has to replace its page."""
        page = await self._memory._find(path)
        if page is None:
            return None, _NO_PAGE
        if not (item := items.decode(self._prefix, page)):
            hint = "move or delete it"
            raise Exists(f"{path} is a page that is not this store's item", hint=hint)
        stored = _Stored(page, item)
        if self._is_omitted(page):
            return None, _NO_PAGE._replace(revision=page.revision)
        return stored, stored.version

    async def _listed(self, path: str, *, is_hit: bool = False) -> _Stored | None:
        page = await self._memory._find(path) if path.endswith(".json") else None
        if not page or self._is_omitted(page) or (is_hit and items.is_unindexed(page)):
            return None
        item = items.decode(self._prefix, page)
        return _Stored(page, item) if item else None

    async def _candidates(self, op: SearchOp) -> AsyncGenerator[tuple[str, float | None], None]:
        folder = items.folder(self._prefix, op.namespace_prefix)
        if not (op.query and op.query.strip()):
            async for page in await self._memory.list(folder, bare=True):
                yield page.path, None
        elif query := as_query(op.query):
            search = self._memory.search(query, folder=folder, limit=MOST_HITS, max_bytes=0)
            for hit in await search:
                yield hit.page.path, hit.score

    async def _search(self, op: SearchOp) -> list[SearchItem]:
        found: list[SearchItem] = []
        skip = op.offset
        async with aclosing(self._candidates(op)) as candidates:
            async for path, score in candidates:
                if len(found) >= op.limit:
                    break
                stored = await self._listed(path, is_hit=score is not None)
                if not stored or not items.passes(stored.item.value, op.filter or {}):
                    continue
                if skip > 0:
                    skip -= 1
                    continue
                item = stored.item
                version = await self._refreshed(stored) if op.refresh_ttl else stored.version
                self._versions.note_read(self._call, self._path(item), version)
                times = item.created_at, item.updated_at
                found.append(SearchItem(item.namespace, item.key, item.value, *times, score))
        return found

    async def _namespaces(self, op: ListNamespacesOp) -> list[tuple[str, ...]]:
        # A path may hold only a label's hash, so one item of each folder is read for its name.
        named: dict[str, tuple[str, ...]] = {}
        async for page in await self._memory.list(self._prefix, bare=True):
            folder = fold(page.path.rpartition("/")[0])
            if folder not in named and (stored := await self._listed(page.path)):
                named[folder] = stored.item.namespace
        matching = {
            namespace[: op.max_depth]
            for namespace in named.values()
            if all(items.meets(namespace, condition) for condition in op.match_conditions or ())
        }
        return sorted(matching)[op.offset : op.offset + op.limit]

    async def _write(self, puts: dict[str, PutOp]) -> None:
        for path in self._bases:
            self._versions.note_try(self._call, path)
        backoff = Backoff(self._memory._caller)
        while True:
            planned = {
                path: self._bases.get(path) or await self._unread_base(path, op)
                for path, op in puts.items()
            }
            try:
                return await self._commit(puts, planned)
            except Refusal as why:
                if not changed_since_read(why):
                    raise
                # An item that the caller had not read is just fetched again.
                is_read = any(fold(path) == fold(why.path or "") for path in self._bases)
                if not (is_read and await self._pass_refreshes(puts)) and not await backoff.pause():
                    raise

    async def _pass_refreshes(self, puts: dict[str, PutOp]) -> bool:
        """Moves the bases past refreshes, and says if any moved. Other changes are conflicts."""
        before = dict(self._bases)
        for path, base in self._bases.items():
            _, current = await self._current(path)
            if current.digest != base.digest:
                raise _conflict(puts[path], path, "has changed since it was read")
            self._bases[path] = base._replace(revision=current.revision)
        return self._bases != before

    async def _unread_base(self, path: str, op: PutOp) -> ReadVersion:
        stored, version = await self._current(path)
        may_overwrite = self._settings.overwrite_unread or self._is_upload
        if not stored or stored.item.value == op.value or may_overwrite:
            return version
        # A model may have the item from any of this store's readers, so all must be up to date.
        held = self._versions.oldest_held(path) if self._call.is_tool else None
        if held and held.digest == version.digest:
            return version
        hint = f"{_READ_FIRST}; or make the store with overwrite_unread=True"
        raise _conflict(op, path, "exists, and was not read before this change", hint)

    async def _commit(self, puts: dict[str, PutOp], bases: dict[str, ReadVersion]) -> None:
        now = items.now()
        changes, digests = [], {}
        for path, op in puts.items():
            revision, created_at = bases[path].revision, bases[path].created_at
            if op.value is not None:
                text = items.encode(op, created_at or now, now, self._settings.indexed)
                if revision:
                    changes.append(Change.replace(path, text, base=revision))
                else:
                    changes.append(Change.create(path, text))
                digests[path] = items.digest(text)
            elif revision:
                changes.append(Change.delete(path, base=revision))
            elif await self._memory._find(path):
                raise _conflict(op, path, "was created since it was read")
        results = (await self._client.save(changes)).results if changes else ()
        for change, result in zip(changes, results, strict=True):
            saved = _NO_PAGE
            if digest := digests.get(change.path):
                saved = ReadVersion(result.revision, bases[change.path].created_at or now, digest)
            self._versions.note_put(self._call, change.path, saved)

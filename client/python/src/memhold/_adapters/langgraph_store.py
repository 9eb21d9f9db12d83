"""Carries out LangGraph's store operations on pages, for `memhold.langgraph`.

A put replaces only the version that its reader last read, which `ReadVersions` remembers. If the
item has changed since, the put raises `Conflict`. All the puts of a batch are one commit.
"""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from datetime import datetime, timezone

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
from memhold._adapters.client import AdapterClient
from memhold._adapters.read_versions import ReadVersion, ReadVersions
from memhold._caller import Backoff
from memhold._change import Change
from memhold._commit import changed_since_read
from memhold._path import fold
from memhold._refusal import Conflict, Exists, Refusal

_MOST_HITS = 1000
_NO_PAGE = ReadVersion(revision=None, created_at=None)


def _conflict(op: PutOp, path: str, cause: str) -> Conflict:
    hint = "get the item in the same node, thread or task, and put what follows from that"
    conflict = Conflict(f"the item {op.key!r} in {op.namespace} {cause}", hint=hint)
    conflict.path = path
    return conflict


class LangGraphStore:
    def __init__(
        self,
        client: AdapterClient,
        versions: ReadVersions,
        *,
        overwrite_unread: bool,
        indexed: Sequence[str] | None,
    ) -> None:
        self._indexed = indexed
        self._client, self._memory = client, client.memory
        self._versions, self._overwrite_unread = versions, overwrite_unread

    async def batch(self, ops: list[Op]) -> list[Result]:
        prefix = await self._client.prefix()
        puts = {items.path(prefix, op.namespace, op.key): op for op in ops if isinstance(op, PutOp)}
        # The bases are taken first, because the caller made its puts before it saw these gets.
        bases = {path: base for path in puts if (base := self._versions.get(path))}
        results = [await self._read(prefix, op) for op in ops]
        if puts:
            await self._write(prefix, puts, bases)
        return results

    async def _read(self, prefix: str, op: Op) -> Result:
        if isinstance(op, GetOp):
            path = items.path(prefix, op.namespace, op.key)
            item, version = await self._get(prefix, path)
            self._versions.put(path, version._replace(awaits_put=True))
            return item
        if isinstance(op, SearchOp):
            return await self._search(prefix, op)
        if isinstance(op, ListNamespacesOp):
            return await self._namespaces(prefix, op)
        if not isinstance(op, PutOp):
            raise TypeError(f"{type(op).__name__} is not one of the store's operations")
        return None

    async def _get(self, prefix: str, path: str) -> tuple[Item | None, ReadVersion]:
        page = await self._memory._find(path)
        if page is None:
            return None, _NO_PAGE
        if item := items.decode(prefix, page):
            return item, ReadVersion(page.revision, item.created_at)
        raise Exists(f"{path} is a page that is not this store's item", hint="move or delete it")

    async def _item(
        self, prefix: str, path: str, *, is_hit: bool = False
    ) -> tuple[Item, ReadVersion] | None:
        page = await self._memory._find(path) if path.endswith(".json") else None
        if page and is_hit and items.is_unindexed(page):
            return None
        item = page and items.decode(prefix, page)
        return (item, ReadVersion(page.revision, item.created_at)) if page and item else None

    async def _candidates(
        self, folder: str, op: SearchOp
    ) -> AsyncGenerator[tuple[str, float | None], None]:
        if op.query and op.query.strip():
            if not (query := items.query(op.query)).strip():
                return
            search = self._memory.search(query, folder=folder, limit=_MOST_HITS, max_bytes=0)
            for hit in await search:
                yield hit.page.path, hit.score
        else:
            async for page in await self._memory.list(folder, bare=True):
                yield page.path, None

    async def _search(self, prefix: str, op: SearchOp) -> list[SearchItem]:
        found: list[SearchItem] = []
        skip = op.offset
        folder = items.folder(prefix, op.namespace_prefix)
        async with aclosing(self._candidates(folder, op)) as candidates:
            async for path, score in candidates:
                if len(found) >= op.limit:
                    break
                read = await self._item(prefix, path, is_hit=score is not None)
                if not read or not items.passes(read[0].value, op.filter or {}):
                    continue
                if skip > 0:
                    skip -= 1
                else:
                    found.append(self._search_result(prefix, *read, score))
        return found

    def _search_result(
        self, prefix: str, item: Item, version: ReadVersion, score: float | None
    ) -> SearchItem:
        path = items.path(prefix, item.namespace, item.key)
        earlier = self._versions.get(path)
        if not (earlier and earlier.awaits_put):
            self._versions.put(path, version)
        return SearchItem(
            item.namespace, item.key, item.value, item.created_at, item.updated_at, score
        )

    async def _namespaces(self, prefix: str, op: ListNamespacesOp) -> list[tuple[str, ...]]:
        # A path may hold only a label's hash, so one item of each folder is read for its name.
        named: dict[str, tuple[str, ...]] = {}
        async for page in await self._memory.list(prefix, bare=True):
            folder = fold(page.path.rpartition("/")[0])
            if folder not in named and (read := await self._item(prefix, page.path)):
                named[folder] = read[0].namespace
        matching = {
            namespace[: op.max_depth]
            for namespace in named.values()
            if all(items.meets(namespace, condition) for condition in op.match_conditions or ())
        }
        return sorted(matching)[op.offset : op.offset + op.limit]

    async def _write(
        self, prefix: str, puts: dict[str, PutOp], bases: dict[str, ReadVersion]
    ) -> None:
        for path, base in bases.items():
            self._versions.put(path, base._replace(awaits_put=False))
        backoff = Backoff(self._memory._caller)
        while True:
            planned = {
                path: bases.get(path) or await self._unread_base(prefix, path, op)
                for path, op in puts.items()
            }
            try:
                return await self._commit(puts, planned)
            except Refusal as why:
                if not changed_since_read(why):
                    raise
                for path in bases:
                    if fold(path) == fold(why.path or ""):
                        raise _conflict(puts[path], path, "has changed since it was read") from why
                # The item that changed is one that the caller had not read, so it is fetched again.
                if not await backoff.pause():
                    raise

    async def _unread_base(self, prefix: str, path: str, op: PutOp) -> ReadVersion:
        item, version = await self._get(prefix, path)
        if item and item.value != op.value and not self._overwrite_unread:
            raise _conflict(op, path, "exists, and was not read before this change")
        return version

    async def _commit(self, puts: dict[str, PutOp], bases: dict[str, ReadVersion]) -> None:
        now = datetime.now(timezone.utc)
        changes = []
        for path, op in puts.items():
            revision, created_at, _ = bases[path]
            if op.value is not None:
                text = items.encode(op, created_at or now, now, self._indexed)
                if revision:
                    changes.append(Change.replace(path, text, base=revision))
                else:
                    changes.append(Change.create(path, text))
            elif revision:
                changes.append(Change.delete(path, base=revision))
            elif await self._memory._find(path):
                raise _conflict(op, path, "was created since it was read")
        results = (await self._client.save(changes)).results if changes else ()
        for change, result in zip(changes, results, strict=True):
            created_at = bases[change.path].created_at or now
            saved = ReadVersion(result.revision, created_at) if result.sha256 else _NO_PAGE
            self._versions.put(change.path, saved)

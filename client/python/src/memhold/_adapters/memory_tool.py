"""The commands of Anthropic's memory tool, carried out on pages for `memhold.anthropic`.

The replies are worded as models expect them from that tool. The commands carry no base, so a page
is replaced or deleted only if `SeenPages` says that the model has seen all of it.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Awaitable, Callable
from itertools import islice

from memhold._adapters.client import AdapterClient
from memhold._adapters.replies import (
    TEXT_BYTES,
    Mistake,
    cut,
    not_yours,
    sentence,
    size,
    within_budget,
)
from memhold._adapters.seen_pages import SeenPage, SeenPages, inserted, split
from memhold._change import Change
from memhold._generated.records import PageInfo
from memhold._page import Page
from memhold._path import as_prefix, below, fold
from memhold._refusal import ManyMatches, NoMatch, NotFound, Refusal

ROOT = "/memories"
# One reply names at most this many files or lines.
_MOST_NAMED = 20
_CHANGES_PER_COMMIT = 1000


def _numbered(lines: list[str], first: int) -> str:
    return "\n".join(f"{number:>6}\t{line}" for number, line in enumerate(lines, first))


def _amount(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, 3)
    value = count / 1024**power
    return f"{value:.{0 if value.is_integer() else 1}f}{'BKMG'[power]}"


def _missing(path: str) -> Mistake:
    return Mistake(f"The path {path} does not exist. Please provide a valid path.")


def _inside(path: str) -> str:
    if path != ROOT and not path.startswith(f"{ROOT}/"):
        raise Mistake(f"Path must start with {ROOT}, got: {path}")
    return "/".join(part for part in path[len(ROOT) :].split("/") if part not in ("", "."))


def _is_spelled_alike(one: str, other: str) -> bool:
    return unicodedata.normalize("NFC", one) == unicodedata.normalize("NFC", other)


class MemoryCommands:
    """The commands of one conversation, which sees a folder as `/memories`."""

    def __init__(self, client: AdapterClient) -> None:
        self._client, self._memory, self._seen = client, client.memory, SeenPages()

    async def view(self, path: str, view_range: list[int] | None = None) -> str:
        inside, prefix = _inside(path), await self._client.prefix()
        if inside and (page := await self._memory._find(prefix + inside)):
            return await self._view_file(path, page, view_range or [1, -1])
        pages = await self._pages_in(prefix + inside)
        if inside and not pages:
            raise _missing(path)
        return _view_folder(path, as_prefix(inside), as_prefix(prefix + inside), pages)

    async def _view_file(self, path: str, page: Page, view_range: list[int]) -> str:
        first, last = max(view_range[0], 1), view_range[1]
        wanted = page.content.split("\n")[first - 1 : None if last == -1 else last]
        whole = _numbered(wanted, first)
        text = cut(whole, TEXT_BYTES)
        count = len(wanted) if text == whole else text.count("\n")
        reply = f"Here's the content of {path} with line numbers:\n{text}"
        if text != whole and count:
            reply += f"[{len(wanted) - count} more lines were cut. View from line {first + count}.]"
        elif text != whole:
            reply += f"\n[Line {first} is too long to show whole. View from line {first + 1}.]"
        reply = await self._with_owner_note(page, reply)
        self._seen.show(page, wanted[:count])
        return reply

    async def create(self, path: str, file_text: str) -> str:
        target, prefix = await self._target(path), await self._client.prefix()
        if path.endswith("/"):
            raise Mistake(
                f"{path} names a directory, which needs no creating. Create a file inside it."
            )

        async def plan() -> list[Change]:
            if not (page := await self._memory._find(target)):
                return [Change.create(target, file_text)]
            # A model that has written US.md takes us.md for a new file.
            name = below(prefix, page.path)
            if page.content != file_text and not _is_spelled_alike(name, _inside(path)):
                raise Mistake(
                    f"Names ignore case, so {path} is the existing file {ROOT}/{name}. "
                    "Choose another name, or use that spelling to replace it."
                )
            if page.content != file_text and not self._seen.has_seen(page):
                raise Mistake(
                    f"File {path} already exists, and holds text that you have not seen. "
                    "Add to it with insert or str_replace, or view all of it and create it again."
                )
            return [Change.replace(target, file_text, base=page.revision)]

        await self._save(plan)
        self._seen.put(target, SeenPage(file_text))
        return f"File created successfully at: {path}"

    async def str_replace(self, path: str, old_str: str, new_str: str = "") -> str:
        target = await self._target(path)
        try:
            (result,) = (await self._client.save([Change.edit(target, old_str, new_str)])).results
        except NotFound:
            raise _missing(path) from None
        except NoMatch as why:
            raise Mistake(
                f"No replacement was performed, old_str `{cut(old_str, TEXT_BYTES)}` did not "
                f"appear verbatim in {path}. {sentence(why.hint)}"
            ) from None
        except ManyMatches:
            raise await self._not_unique(path, target, old_str) from None
        self._seen.edit(target, old_str, new_str)
        done = "The memory file has been edited."
        try:
            before = await self._memory.get(target, at=result.previous_revision)
        except Refusal:
            # The edit is saved, even though the snippet cannot be shown.
            return done
        line = before.content.count("\n", 0, before.content.find(old_str))
        start, lines = max(line - 2, 0), before.content.replace(old_str, new_str).split("\n")
        snippet = _numbered(lines[start : line + 3], start + 1)
        return within_budget(
            f"{done} Here is the snippet showing the change (with line numbers):\n{snippet}"
        )

    async def _not_unique(self, path: str, target: str, old_str: str) -> Mistake:
        content = (await self._file(path, target)).content
        matches = islice(re.finditer(f"(?={re.escape(old_str)})", content), _MOST_NAMED)
        lines = [str(content.count("\n", 0, match.start()) + 1) for match in matches]
        return Mistake(
            f"No replacement was performed. Multiple occurrences of old_str "
            f"`{cut(old_str, TEXT_BYTES)}` in lines: {', '.join(lines)}. Please ensure it is unique"
        )

    async def insert(self, path: str, insert_line: int, insert_text: str) -> str:
        target = await self._target(path)

        async def plan() -> list[Change]:
            page = await self._file(path, target)
            # The model counts the lines that it was shown, whatever has been written since.
            seen = self._seen.get(target)
            if not seen or insert_line > len(split(seen.text)):
                seen = SeenPage(page.content)
            count = len(split(seen.text))
            if not 0 <= insert_line <= count:
                raise Mistake(
                    f"Invalid `insert_line` parameter: {insert_line}. "
                    f"It should be within the range [0, {count}]."
                )
            if insert_line == count:
                return [Change.append(target, inserted("", 0, insert_text))]
            line = seen.place(insert_line, split(page.content))
            text = inserted(page.content, line, insert_text)
            return [Change.replace(target, text, base=page.revision)]

        await self._save(plan)
        self._seen.insert(target, insert_line, insert_text)
        return f"The file {path} has been edited."

    async def delete(self, path: str) -> str:
        target, prefix = await self._target(path), await self._client.prefix()

        async def plan() -> list[Change]:
            pages = [await self._memory.get(each.path) for each in await self._all_at(path, target)]
            if unseen := [page for page in pages if not self._seen.has_seen(page)]:
                names = [f"{ROOT}/{below(prefix, page.path)}" for page in unseen[:_MOST_NAMED]]
                more = f" and {len(unseen) - len(names)} more" if len(unseen) > len(names) else ""
                raise Mistake(
                    f"Nothing was deleted, because you have not seen all of the current text of "
                    f"{', '.join(names)}{more}. View it, then delete again if it should still go."
                )
            return [Change.delete(page.path, base=page.revision) for page in pages]

        for change in await self._save(plan):
            self._seen.put(change.path, None)
        return f"Successfully deleted {path}"

    async def rename(self, old_path: str, new_path: str) -> str:
        source, target = await self._target(old_path), await self._target(new_path)
        if fold(target).startswith(fold(f"{source}/")):
            raise Mistake(f"{new_path} is inside {old_path}. Choose another destination.")

        async def plan() -> list[Change]:
            pages = await self._all_at(old_path, source)
            if await self._memory._find(target) or await self._pages_in(target):
                raise Mistake(f"The destination {new_path} already exists. Choose another.")
            depth = source.count("/") + 1
            return [
                Change.move(
                    page.path, "/".join([target, *page.path.split("/")[depth:]]), base=page.revision
                )
                for page in pages
            ]

        for change in await self._save(plan):
            old, new = change._paths()
            self._seen.put(new, self._seen.get(old))
            self._seen.put(old, None)
        return f"Successfully renamed {old_path} to {new_path}"

    async def clear(self) -> str:
        """Deletes every page. The program calls this, not the model, so it needs no view first."""

        async def plan() -> list[Change]:
            pages = await self._pages_in(await self._client.prefix())
            return [
                Change.delete(page.path, base=page.revision) for page in pages[:_CHANGES_PER_COMMIT]
            ]

        while await self._save(plan):
            pass
        self._seen = SeenPages()
        return "All memory cleared"

    async def _save(self, plan: Callable[[], Awaitable[list[Change]]]) -> list[Change]:
        """Commits what `plan` returns. If another write gets in first, it plans again."""

        async def attempt() -> list[Change]:
            if changes := await plan():
                await self._client.save(changes)
            return changes

        return await self._client.until_fresh(attempt)

    async def _target(self, path: str) -> str:
        if not (inside := _inside(path)):
            raise Mistake(f"{ROOT} itself cannot be changed. Name a path inside it.")
        return await self._client.prefix() + inside

    async def _file(self, path: str, target: str) -> Page:
        if not (page := await self._memory._find(target)):
            raise _missing(path)
        return page

    async def _pages_in(self, folder: str) -> list[PageInfo]:
        return await (await self._memory.list(folder, bare=True)).collect()

    async def _all_at(self, path: str, target: str) -> list[PageInfo]:
        """Returns the page at `target`, or else the pages in that folder."""
        page = await self._memory._find(target)
        if not (pages := [page] if page else await self._pages_in(target)):
            raise _missing(path)
        return list(pages)

    async def _with_owner_note(self, page: Page, reply: str) -> str:
        owner = await self._client.other_owner(page.owner)
        return f"{not_yours(owner)}\n{reply}" if owner else reply


def _view_folder(path: str, inside: str, prefix: str, pages: list[PageInfo]) -> str:
    sizes: Counter[tuple[str, ...]] = Counter()
    for page in pages:
        parts = below(prefix, page.path).split("/")
        for depth, name in enumerate(parts[:2], 1):
            if name.startswith("."):
                break
            # An empty last part makes a folder's name end in a slash.
            sizes[(*parts[:depth], *([""] if depth < len(parts) else []))] += page.size
    rows = [f"{_amount(sum(page.size for page in pages))}\t{path}"]
    rows += [
        f"{_amount(sizes[parts])}\t{ROOT}/{inside}{'/'.join(parts)}" for parts in sorted(sizes)
    ]
    text = "\n".join(rows)
    if size(text) > TEXT_BYTES:
        text = cut(text, TEXT_BYTES)
        left = len(rows) - text.count("\n")
        text += f"[{left} more entries were cut. View a directory to see what is in it.]"
    heading = f"Here're the files and directories up to 2 levels deep in {path}"
    return f"{heading}, excluding hidden items:\n{text}"

"""Carries out deepagents' file operations on pages, for `memhold.deepagents`.

Every failure is a result. A file is replaced or deleted only if `SeenFiles` says that the caller
has seen all of its current text. Ranges of lines, globs and replacements are worked out by
deepagents' own helpers, so that a model gets the answers of the built-in back ends.
"""

import unicodedata
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any, Concatenate, ParamSpec, TypeVar

from deepagents.backends import protocol, utils
from deepagents.backends.protocol import (
    DeleteResult,
    EditResult,
    FileDownloadResponse,
    FileInfo,
    FileUploadResponse,
    GlobResult,
    GrepMatch,
    GrepResult,
    LsResult,
    ReadResult,
    WriteResult,
)

from memhold._adapters.client import AdapterClient
from memhold._adapters.deepagents_content import file_data, to_bytes, to_text
from memhold._adapters.deepagents_seen import SeenFiles
from memhold._adapters.replies import Mistake, explain
from memhold._adapters.seen_pages import split
from memhold._change import Change
from memhold._generated.records import PageInfo
from memhold._page import Page
from memhold._path import as_prefix, below
from memhold._refusal import Forbidden, Invalid, NotOwner, Refusal

P = ParamSpec("P")
T = TypeVar("T")
_Operation = Callable[Concatenate["Files", P], Coroutine[Any, Any, T]]

_MOST_NAMED = 20


class _BadPath(Mistake):
    pass


# Uploads and downloads name the failures that deepagents has a code for.
_CODES: dict[type[Exception], str] = {
    _BadPath: protocol.INVALID_PATH,
    Invalid: protocol.INVALID_PATH,
    Forbidden: protocol.PERMISSION_DENIED,
    NotOwner: protocol.PERMISSION_DENIED,
}


def _inside(path: str) -> str:
    """Returns a path relative to the back end's folder, which it cannot leave."""
    parts = [part for part in path.split("/") if part not in ("", ".")]
    is_odd = any(unicodedata.category(it) in ("Cc", "Cs") or it == "\\" for it in path)
    if not path.startswith("/") or ".." in parts or is_odd:
        raise _BadPath(f"{path!r} is not a valid path. Start it with /, and leave out any '..'.")
    return "/".join(parts)


def _encoded(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise Mistake("the text has half of a surrogate pair. Take it out.") from None


def _as_result(
    result: Callable[..., T], *, is_change: bool = False
) -> Callable[["_Operation[P, T]"], "_Operation[P, T]"]:
    """Runs an operation under one deadline, and turns its failure into a result."""

    def decorate(operation: "_Operation[P, T]") -> "_Operation[P, T]":
        async def run(files: "Files", /, *arguments: P.args, **options: P.kwargs) -> T:
            try:
                with files._client.tool_deadline():
                    return await operation(files, *arguments, **options)
            except (Refusal, Mistake) as why:
                return result(error=explain(why, is_change=is_change))

        return run

    return decorate


class Files:
    """The files of one folder, for any number of conversations."""

    def __init__(self, client: AdapterClient, seen: SeenFiles, *, overwrite_unread: bool) -> None:
        self._client, self._memory = client, client.memory
        self._seen, self._overwrite_unread = seen, overwrite_unread

    @_as_result(LsResult)
    async def ls(self, path: str) -> LsResult:
        depth = as_prefix(_inside(path)).count("/") + 1
        entries: dict[str, FileInfo] = {}
        for name, page in (await self._all_at(path)).items():
            if name.count("/") > depth:
                folder = "/".join(name.split("/")[: depth + 1]) + "/"
                entries[folder] = FileInfo(path=folder, is_dir=True, size=0)
            else:
                entries[name] = FileInfo(path=name, is_dir=False, size=page.size)
        return LsResult(entries=[entries[name] for name in sorted(entries)])

    @_as_result(ReadResult)
    async def read(self, path: str, offset: int, limit: int) -> ReadResult:
        page = await self._file(path)
        is_media = utils._get_backend_read_file_type(path) != "text"
        data = file_data(page.content, as_base64=is_media)
        if data["encoding"] == "base64":
            self._seen.put(page.path, page.content)
            return ReadResult(file_data=data)
        result = utils.slice_read_response(data, offset, limit)
        if result.start_line == 1 and result.next_offset is None:
            self._seen.put(page.path, page.content)
        elif result.start_line:
            window = data["content"].splitlines(True)[result.start_line - 1 : result.end_line]
            self._seen.show(page, split("".join(window)))
        return result

    @_as_result(GrepResult)
    async def grep(
        self, pattern: str, path: str, glob: str | None, max_count: int | None
    ) -> GrepResult:
        prefix, wanted = await self._client.prefix(), self._matcher(glob, path)
        matches: list[GrepMatch] = []
        last = None
        where = prefix + _inside(path)
        if _inside(path) and not await self._memory._find(where):
            where += "/"
        # The daemon cuts long lines and looks into Base64, so it only picks the pages to read.
        async for match in await self._memory.grep(pattern, path=where):
            name = f"/{below(prefix, match.path)}"
            if name != last and wanted(name) and (page := await self._memory._find(match.path)):
                files = {name: file_data(page.content)}
                matches += utils.grep_matches_from_files(files, pattern).matches or []
            if max_count is not None and len(matches) > max_count:
                return GrepResult(matches=matches[:max_count], truncated=True)
            last = name
        return GrepResult(matches=matches)

    @_as_result(GlobResult)
    async def glob(self, pattern: str, path: str) -> GlobResult:
        wanted, pages = self._matcher(pattern, path), await self._all_at(path)
        return GlobResult(
            matches=[
                FileInfo(path=name, is_dir=False, size=page.size)
                for name, page in pages.items()
                if wanted(name)
            ]
        )

    @_as_result(WriteResult, is_change=True)
    async def write(self, path: str, content: str) -> WriteResult:
        await self._put(path, _encoded(content), if_unread=self._overwrite_unread)
        return WriteResult(path=path)

    @_as_result(EditResult, is_change=True)
    async def edit(self, path: str, old: str, new: str, replace_all: bool) -> EditResult:
        """An edit needs no read first, since it loses only the text that it quotes."""

        async def attempt() -> EditResult:
            page = await self._file(path)
            if (data := file_data(page.content))["encoding"] == "base64":
                raise Mistake(f"{path} is not text, so it cannot be edited.")
            result = utils.perform_string_replacement(data["content"], old, new, replace_all)
            if isinstance(result, str):
                raise Mistake(result.removeprefix("Error: "))
            text = to_text(_encoded(result[0]))
            await self._client.save([Change.replace(page.path, text, base=page.revision)])
            self._seen.edit(page, old, new, text)
            return EditResult(path=path, occurrences=result[1])

        return await self._client.until_fresh(attempt)

    @_as_result(DeleteResult, is_change=True)
    async def delete(self, path: str) -> DeleteResult:
        """Deletes a file, or a folder's files in one commit."""

        async def attempt() -> DeleteResult:
            if not (listed := await self._all_at(path)):
                raise Mistake(f"File '{path}' not found")
            pages = {name: await self._memory.get(page.path) for name, page in listed.items()}
            is_seen = partial(self._seen.is_current, if_unread=self._overwrite_unread)
            if unseen := [name for name, page in pages.items() if not is_seen(page)]:
                more = f" and {len(unseen) - _MOST_NAMED} more" if unseen[_MOST_NAMED:] else ""
                raise Mistake(
                    "nothing was deleted, because you have not read all of the current text of "
                    f"{', '.join(unseen[:_MOST_NAMED])}{more}. Read it, then delete again."
                )
            await self._client.save(
                [Change.delete(it.path, base=it.revision) for it in pages.values()]
            )
            for page in pages.values():
                self._seen.put(page.path, "")
            return DeleteResult(path=path)

        return await self._client.until_fresh(attempt)

    async def upload(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        """The program uploads, not the model, so it may replace a file that it never read."""
        responses = []
        for path, content in files:
            error = await self._transfer(self._put(path, content, if_unread=True), is_change=True)
            responses.append(FileUploadResponse(path, error))
        return responses

    async def download(self, paths: list[str]) -> list[FileDownloadResponse]:
        responses = [FileDownloadResponse(path) for path in paths]
        for response in responses:
            error = await self._transfer(self._fill(response), is_change=False)
            response.error = error or response.error
        return responses

    async def _fill(self, response: FileDownloadResponse) -> None:
        target = await self._client.prefix() + _inside(response.path)
        if _inside(response.path) and (page := await self._memory._find(target)):
            response.content = to_bytes(page.content)
            self._seen.put(target, page.content)
        elif not _inside(response.path) or await self._all_at(response.path):
            response.error = protocol.IS_DIRECTORY
        else:
            response.error = protocol.FILE_NOT_FOUND
            self._seen.put(target, "")

    async def _transfer(self, work: Awaitable[None], *, is_change: bool) -> str | None:
        try:
            with self._client.tool_deadline():
                await work
        except (Refusal, Mistake) as why:
            # A code would not say that the change was kept as a proposal.
            is_kept = isinstance(why, Refusal) and why.proposal is not None
            return (not is_kept and _CODES.get(type(why))) or explain(why, is_change=is_change)
        return None

    async def _put(self, path: str, content: bytes, *, if_unread: bool) -> None:
        prefix, text = await self._client.prefix(), to_text(content)
        target = await self._target(path)

        async def attempt() -> None:
            if not (page := await self._memory._find(target)):
                await self._client.save([Change.create(target, text)])
                return
            names = {
                unicodedata.normalize("NFC", it.rpartition("/")[2]) for it in (page.path, target)
            }
            if len(names) > 1:
                name = below(prefix, page.path)
                raise Mistake(f"/{name} already exists, and names ignore case. Use that name.")
            if page.content != text and not self._seen.is_current(page, if_unread=if_unread):
                raise Mistake(
                    f"{path} already exists, and you have not read all of its current text. "
                    "Read it, and redo your change on what is there now."
                )
            await self._client.save([Change.replace(target, text, base=page.revision)])

        await self._client.until_fresh(attempt)
        self._seen.put(target, text)

    async def _target(self, path: str) -> str:
        if not (inside := _inside(path)):
            raise _BadPath("/ is a directory. Name a file inside it.")
        return await self._client.prefix() + inside

    async def _file(self, path: str) -> Page:
        if not (page := await self._memory._find(target := await self._target(path))):
            self._seen.put(target, "")
            raise Mistake(f"File '{path}' not found")
        return page

    async def _all_at(self, path: str) -> dict[str, PageInfo]:
        """Returns the file at a path, or else the files below it, by their names for a model."""
        prefix, inside = await self._client.prefix(), _inside(path)
        pages: list[PageInfo]
        if inside and (page := await self._memory._find(prefix + inside)):
            pages = [page]
        else:
            pages = await (await self._memory.list(prefix + inside, bare=True)).collect()
        return {f"/{below(prefix, page.path)}": page for page in pages}

    def _matcher(self, pattern: str | None, path: str) -> Callable[[str], bool]:
        """Returns a test of a file's name against a glob that is relative to `path`."""
        if not pattern:
            return lambda _: True
        try:
            matches = utils.compile_grep_include_glob(pattern)
        except utils.InvalidGlobPatternError as error:
            raise Mistake(str(error)) from None
        folder = as_prefix(_inside(path))
        return lambda name: matches(below(folder, name[1:]))

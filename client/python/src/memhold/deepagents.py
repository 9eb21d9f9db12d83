"""A deepagents back end, whose files are memhold's pages.

Each method and its asyncio twin run the same code in `_adapters.deepagents_files`, and they share
one record of what each conversation has seen.
"""

from memhold._adapters.client import AdapterClient
from memhold._async import AsyncMemory
from memhold._blocking import Memory
from memhold._io_mode import run_blocking

try:
    from deepagents.backends.protocol import (
        BackendProtocol,
        DeleteResult,
        EditResult,
        FileDownloadResponse,
        FileUploadResponse,
        GlobResult,
        GrepResult,
        LsResult,
        ReadResult,
        WriteResult,
    )

    from memhold._adapters.deepagents_files import Files
    from memhold._adapters.deepagents_seen import SeenFiles
except ModuleNotFoundError as error:
    raise ImportError("memhold.deepagents needs the extra `memhold[deepagents]`") from error

__all__ = ["MemholdBackend"]


class MemholdBackend(BackendProtocol):
    """A back end that replaces or deletes only text which the conversation has read.

    A failure is a result's `error`, and never an exception. Any number of runs can share one.
    """

    def __init__(
        self,
        memory: Memory | AsyncMemory | None = None,
        *,
        folder: str | None = None,
        overwrite_unread: bool = False,
    ) -> None:
        """The model's `/` is `folder`, by default the agent's own `agents/NAME/`.

        With `overwrite_unread`, a file that the conversation never read can be replaced or deleted.
        """
        memory, seen = memory or Memory(), SeenFiles()
        self._blocking, self._asyncio = (
            Files(AdapterClient(memory, mode, folder), seen, overwrite_unread=overwrite_unread)
            for mode in (Memory._IO_MODE, AsyncMemory._IO_MODE)
        )

    def ls(self, path: str) -> LsResult:
        return run_blocking(self._blocking.ls(path))

    async def als(self, path: str) -> LsResult:
        return await self._asyncio.ls(path)

    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> ReadResult:
        return run_blocking(self._blocking.read(file_path, offset, limit))

    async def aread(self, file_path: str, offset: int = 0, limit: int = 2000) -> ReadResult:
        return await self._asyncio.read(file_path, offset, limit)

    def grep(
        self,
        pattern: str,
        path: str | None = None,
        glob: str | None = None,
        *,
        max_count: int | None = None,
    ) -> GrepResult:
        return run_blocking(self._blocking.grep(pattern, path or "/", glob, max_count))

    async def agrep(
        self,
        pattern: str,
        path: str | None = None,
        glob: str | None = None,
        *,
        max_count: int | None = None,
    ) -> GrepResult:
        return await self._asyncio.grep(pattern, path or "/", glob, max_count)

    def glob(self, pattern: str, path: str | None = None) -> GlobResult:
        return run_blocking(self._blocking.glob(pattern, path or "/"))

    async def aglob(self, pattern: str, path: str | None = None) -> GlobResult:
        return await self._asyncio.glob(pattern, path or "/")

    def write(self, file_path: str, content: str) -> WriteResult:
        return run_blocking(self._blocking.write(file_path, content))

    async def awrite(self, file_path: str, content: str) -> WriteResult:
        return await self._asyncio.write(file_path, content)

    def edit(
        self, file_path: str, old_string: str, new_string: str, replace_all: bool = False
    ) -> EditResult:
        return run_blocking(self._blocking.edit(file_path, old_string, new_string, replace_all))

    async def aedit(
        self, file_path: str, old_string: str, new_string: str, replace_all: bool = False
    ) -> EditResult:
        return await self._asyncio.edit(file_path, old_string, new_string, replace_all)

    def delete(self, file_path: str) -> DeleteResult:
        return run_blocking(self._blocking.delete(file_path))

    async def adelete(self, file_path: str) -> DeleteResult:
        return await self._asyncio.delete(file_path)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return run_blocking(self._blocking.upload(files))

    async def aupload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return await self._asyncio.upload(files)

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return run_blocking(self._blocking.download(paths))

    async def adownload_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return await self._asyncio.download(paths)

"""The call that backs the store up to a file, which is part of `AsyncMemory`.

All the pieces of a backup must come from one revision, so a stream that breaks starts again from
the first. The file gets its name only after the stream has ended without an error.
"""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

from memhold._client import Client
from memhold._connection import Channel
from memhold._files import Staged
from memhold._generated import v1
from memhold._refusal import Exists, Invalid, Refusal, Unavailable
from memhold._stream import Stream

_PIECE_SECONDS = 60
_DATA_FOLDER_FILES = ("log/0000000000000000.seg", "state.redb", "reached")


@dataclass(frozen=True, kw_only=True)
class Backup:
    """A backup that is on stable storage."""

    file: Path
    revision: int
    """It holds everything up to this revision."""
    size: int


def _flaw(file: Path) -> str | None:
    folder = file.parent.resolve()
    if not folder.is_dir():
        return "its folder does not exist"
    # There it could take the place of one of the store's own files.
    folders = (folder, *folder.parents)
    if any(os.path.isfile(each / name) for each in folders for name in _DATA_FOLDER_FILES):
        return "it is inside a data folder"
    return "it is a folder" if file.is_dir() else None


class Backups(Client):
    async def backup(self, file: str | os.PathLike[str], *, replace: bool = False) -> Backup:
        """For admin: copies the whole store into one file, which only this user can read.

        The name never holds a part of a backup. With `replace`, an older file there stays until the
        new one is whole. `memhold verify` checks the file, and `memhold restore` reads it.
        """
        path = Path(file).absolute()
        try:
            if flaw := _flaw(path):
                raise Invalid(f"cannot back up to {path}: {flaw}", hint="name a file elsewhere")
            if not replace and os.path.lexists(path):
                raise FileExistsError
            with Staged(path) as staged:
                revision = await self._caller.repeat(partial(self._download, staged.file))
                size = staged.file.tell()
                await self._caller.io_mode.run(partial(staged.publish, replace=replace))
        except FileExistsError:
            hint = "choose another name, or give replace=True"
            raise Exists(f"{path} already exists", hint=hint) from None
        except OSError as error:
            hint = "check the folder's permissions and free space"
            raise Refusal(f"cannot write {path}: {error.strerror}", hint=hint) from None
        return Backup(file=path, revision=revision, size=size)

    async def _download(self, file: BinaryIO, channel: Channel) -> int:
        file.seek(0)
        file.truncate()
        stream, piece = Stream.open(self._caller, channel, v1.BackupRequest()), None
        try:
            while (body := await stream.next(_PIECE_SECONDS)) is not None:
                piece = v1.BackupResponse.FromString(body)
                await self._caller.io_mode.run(partial(file.write, piece.data))
        finally:
            stream.cancel()
        # A channel that is closed at the last moment can drop a reply and still report success.
        if piece is None or channel.is_closed:
            raise Unavailable("the backup was cut off")
        return piece.revision

"""Writes files that only their owner can read, and that get their names only once they are whole.

Backups and profiles are written in this way, so that a crash leaves the old file or the new one.
"""

import errno
import os
import tempfile
from contextlib import suppress
from pathlib import Path


class Staged:
    """A hidden file beside its destination. Leaving its `with` block removes that hidden name."""

    def __init__(self, destination: Path) -> None:
        self._destination = destination
        descriptor, self._name = tempfile.mkstemp(prefix=".memhold-", dir=destination.parent)
        self.file = os.fdopen(descriptor, "wb")

    def __enter__(self) -> "Staged":
        return self

    def __exit__(self, *_: object) -> None:
        # On a full disk, closing fails as the write did.
        with suppress(OSError):
            self.file.close()
        Path(self._name).unlink(missing_ok=True)

    def publish(self, *, replace: bool) -> None:
        """Durably gives the file its name. Without `replace`, that may be a `FileExistsError`."""
        self.file.flush()
        os.fsync(self.file.fileno())
        self.file.close()
        if replace or not self._link():
            os.replace(self._name, self._destination)
        sync_folder(self._destination.parent)

    def _link(self) -> bool:
        """A link never replaces a file, unlike a rename, but not every file system has links."""
        try:
            os.link(self._name, self._destination)
        except OSError:
            if os.path.lexists(self._destination):
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST)) from None
            return False
        return True


def sync_folder(folder: Path) -> None:
    # Windows cannot open a folder.
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

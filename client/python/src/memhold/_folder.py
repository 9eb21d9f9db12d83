"""The calls on a folder's settings, which are part of `AsyncMemory`.

For each setting, the nearest folder that has it decides.
"""

from memhold import _wire
from memhold._client import Client
from memhold._generated import v1
from memhold._generated.records import Folder


class Folders(Client):
    async def folder(self, folder: str = "") -> Folder:
        """Returns a folder's owner, its own settings, and those that are in force there."""
        request = v1.GetFolderRequest(folder=_wire.text("folder", folder))
        return _wire.read(Folder, await self._caller.read(request, v1.GetFolderResponse))

    async def set_folder(
        self,
        folder: str,
        *,
        require_leases: bool | None = None,
        max_page_bytes: int | None = None,
        allow_secrets: bool | None = None,
        private: bool | None = None,
        accept_appends: bool | None = None,
        reset: bool = False,
    ) -> int:
        """For a manager: changes the settings that are given, which `FolderSettings` describes.

        The folder keeps its others, unless `reset` drops them.
        """
        settings = v1.FolderSettings(
            require_leases=require_leases,
            max_page_bytes=max_page_bytes,
            allow_secrets=allow_secrets,
            private=private,
            accept_appends=accept_appends,
        )
        request = v1.SetFolderRequest(
            folder=_wire.text("folder", folder), settings=settings, reset=reset
        )
        return (await self._caller.write(request, v1.SetFolderResponse)).revision

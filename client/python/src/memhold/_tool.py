"""The calls that relay the daemon's tools for a model, which are part of `AsyncMemory`.

They suit a program that serves whichever tools its daemon has. `memhold.tools` is the ready-made
way to give them to a model.
"""

from collections.abc import Mapping

from memhold import _wire
from memhold._client import Client
from memhold._generated import v1
from memhold._generated.catalogue import TOOLS
from memhold._generated.records import ToolList, ToolReply
from memhold._wire import Seconds

# Any other tool, even one of a later daemon, is sent as a change so that it takes effect once.
_READING = {tool["name"] for tool in TOOLS if tool["effect"] == "read"}


class Tools(Client):
    async def tools(self) -> ToolList:
        """Returns the tools that the daemon has for a model, and what to tell it of memory."""
        reply = await self._caller.read(v1.ListToolsRequest(), v1.ListToolsResponse)
        return _wire.read(ToolList, reply)

    async def call_tool(
        self, name: str, arguments: Mapping[str, str], *, wait: Seconds = 0
    ) -> ToolReply:
        """Runs a tool. What the model got wrong, or may not do, is a reply that has `failed`.

        A change waits up to `wait` for a lease, and is then kept as a proposal.
        """
        fences = self._caller.fences.all()
        request = v1.CallToolRequest(
            name=_wire.text("name", name),
            arguments={key: _wire.text(key, value) for key, value in arguments.items()},
            wait=_wire.duration("wait", wait or None),
            fences=[v1.HeldFence(path=path, fence=fence) for path, fence in fences.items()],
        )
        if name in _READING:
            return _wire.read(ToolReply, await self._caller.read(request, v1.CallToolResponse))
        return _wire.read(ToolReply, await self._caller.write(request, v1.CallToolResponse))

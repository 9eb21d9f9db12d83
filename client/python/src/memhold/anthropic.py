"""Anthropic's memory tool, kept in memhold.

The SDK's tool runner calls the classes here. They check what the model sent and hand it to
`_adapters.memory_tool`. A refusal reaches the model as a `ToolError` that says what to do next.
"""

from collections.abc import Awaitable, Callable, Mapping
from inspect import signature
from typing import Any, ClassVar

from memhold import _wire
from memhold._adapters.client import AdapterClient
from memhold._adapters.memory_tool import MemoryCommands
from memhold._adapters.replies import Mistake, explain
from memhold._async import AsyncMemory
from memhold._blocking import Memory
from memhold._io_mode import IoMode, run_blocking
from memhold._refusal import Refusal

try:
    from anthropic.lib.tools import ToolError
    from anthropic.tools.memory import BetaAbstractMemoryTool, BetaAsyncAbstractMemoryTool
    from anthropic.types.beta import BetaCacheControlEphemeralParam, BetaMemoryTool20250818Command
except ModuleNotFoundError as error:
    raise ImportError("memhold.anthropic needs the extra `memhold[anthropic]`") from error

__all__ = ["AsyncMemoryTool", "MemoryTool"]

_COMMANDS = ("view", "create", "str_replace", "insert", "delete", "rename")


def _check(name: str, value: object) -> None:
    """Checks one argument, because the SDK builds a command from whatever the model sent."""
    if name == "view_range":
        if not (isinstance(value, list) and [type(each) for each in value] in ([], [int, int])):
            raise Mistake("view_range must be two line numbers, such as [1, 50]. Send it again.")
    elif name == "insert_line":
        if type(value) is not int:
            raise Mistake("insert_line must be a whole number. Send it again.")
    elif not isinstance(value, str):
        raise Mistake(f"{name} must be given, as a string. Send it again.")
    else:
        _wire.text(name, value)


def _arguments(command: Callable[..., object], given: Mapping[str, Any]) -> dict[str, Any]:
    arguments, parameters = {}, signature(command).parameters
    for name, parameter in parameters.items():
        if given.get(name) not in (None, "") or parameter.default is parameter.empty:
            _check(name, given.get(name))
            arguments[name] = given[name]
    # Without new_str the old text is removed, so the new text under another name must not pass.
    if "new_str" in parameters and "new_str" not in arguments:
        for name, value in given.items():
            if name != "command" and name not in parameters and value not in (None, ""):
                raise Mistake(
                    f"str_replace has no argument {name!r}. "
                    "Send it again with only path, old_str and new_str."
                )
    return arguments


def _given(command: object) -> Mapping[str, Any]:
    """Returns all the arguments. The SDK's classes keep unknown ones apart, in `model_extra`."""
    if isinstance(command, Mapping):
        return command
    return {**getattr(command, "__dict__", {}), **(getattr(command, "model_extra", None) or {})}


class _ToolBase:
    """The part that the blocking tool and the asyncio tool share."""

    _IO_MODE: ClassVar[IoMode]

    def __init__(
        self,
        memory: Memory | AsyncMemory | None = None,
        *,
        folder: str | None = None,
        cache_control: BetaCacheControlEphemeralParam | None = None,
    ) -> None:
        """`/memories` is `folder`: by default the agent's own `agents/NAME/`; `/` for all pages."""
        super().__init__(cache_control=cache_control)  # type: ignore[call-arg]
        self._client = AdapterClient(memory, self._IO_MODE, folder)
        self._commands = MemoryCommands(self._client)

    async def _run(self, command: object) -> str:
        with self._client.tool_deadline():
            return await self._answer(command)

    async def _answer(self, command: object) -> str:
        given = _given(command)
        name = given.get("command")
        try:
            if name not in _COMMANDS:
                raise Mistake(f"there is no command {name!r}. Use one of {', '.join(_COMMANDS)}.")
            function: Callable[..., Awaitable[str]] = getattr(self._commands, name)
            return await function(**_arguments(function, given)) + await self._client.decisions()
        except (Refusal, Mistake) as why:
            explanation = explain(why, is_change=name != "view")
            raise ToolError(explanation + await self._client.decisions(why)) from why


class MemoryTool(_ToolBase, BetaAbstractMemoryTool):
    """Takes the place of the SDK's `BetaLocalFilesystemMemoryTool`.

    It never overwrites or deletes text that it has not shown, so make one for each conversation.
    """

    _IO_MODE = Memory._IO_MODE

    def call(self, input: object) -> str:
        return run_blocking(self._run(input))

    def execute(self, command: BetaMemoryTool20250818Command) -> str:
        return self.call(command)

    view = create = str_replace = insert = delete = rename = execute

    def clear_all_memory(self) -> str:
        """Deletes every page in the folder, seen or not. Their history stays."""
        return run_blocking(self._commands.clear())


class AsyncMemoryTool(_ToolBase, BetaAsyncAbstractMemoryTool):
    """`MemoryTool` for `AsyncAnthropic`."""

    _IO_MODE = AsyncMemory._IO_MODE

    async def call(self, input: object) -> str:
        return await self._run(input)

    async def execute(self, command: BetaMemoryTool20250818Command) -> str:
        return await self._run(command)

    view = create = str_replace = insert = delete = rename = execute

    async def clear_all_memory(self) -> str:
        """Deletes every page in the folder, seen or not. Their history stays."""
        return await self._commands.clear()

"""Anthropic's memory tool, kept in memhold."""

from collections.abc import Awaitable, Callable, Mapping
from inspect import signature
from typing import Any, ClassVar

from memhold import _wire
from memhold._adapters.desk import Desk
from memhold._adapters.files import Files
from memhold._adapters.wording import Mistake, explain
from memhold._async import AsyncMemory
from memhold._blocking import Memory
from memhold._pace import Pace, finish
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
    """The SDK builds a command from whatever the model sent."""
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
    """The SDK's classes keep the arguments that they do not know apart."""
    if isinstance(command, Mapping):
        return command
    return {**getattr(command, "__dict__", {}), **(getattr(command, "model_extra", None) or {})}


class _Commands:
    _PACE: ClassVar[Pace]

    def __init__(
        self,
        memory: Memory | AsyncMemory | None = None,
        *,
        folder: str | None = None,
        cache_control: BetaCacheControlEphemeralParam | None = None,
    ) -> None:
        """`/memories` is `folder`: by default the agent's own `agents/NAME/`; `/` for all pages."""
        super().__init__(cache_control=cache_control)  # type: ignore[call-arg]
        self._desk = Desk(memory, self._PACE, folder)
        self._files = Files(self._desk)

    async def _run(self, command: object) -> str:
        given = _given(command)
        name = given.get("command")
        try:
            if name not in _COMMANDS:
                raise Mistake(f"there is no command {name!r}. Use one of {', '.join(_COMMANDS)}.")
            function: Callable[..., Awaitable[str]] = getattr(self._files, name)
            return await function(**_arguments(function, given)) + await self._desk.decisions()
        except (Refusal, Mistake) as why:
            explanation = explain(why, is_change=name != "view")
            raise ToolError(explanation + await self._desk.decisions(why)) from why


class MemoryTool(_Commands, BetaAbstractMemoryTool):
    """Takes the place of the SDK's `BetaLocalFilesystemMemoryTool`.

    It never overwrites or deletes text that it has not shown, so make one for each conversation.
    """

    _PACE = Memory._PACE

    def call(self, input: object) -> str:
        return finish(self._run(input))

    def execute(self, command: BetaMemoryTool20250818Command) -> str:
        return self.call(command)

    view = create = str_replace = insert = delete = rename = execute

    def clear_all_memory(self) -> str:
        """Deletes every page in the folder, seen or not. Their history stays."""
        return finish(self._files.clear())


class AsyncMemoryTool(_Commands, BetaAsyncAbstractMemoryTool):
    """`MemoryTool` for `AsyncAnthropic`."""

    _PACE = AsyncMemory._PACE

    async def call(self, input: object) -> str:
        return await self._run(input)

    async def execute(self, command: BetaMemoryTool20250818Command) -> str:
        return await self._run(command)

    view = create = str_replace = insert = delete = rename = execute

    async def clear_all_memory(self) -> str:
        """Deletes every page in the folder, seen or not. Their history stays."""
        return await self._files.clear()

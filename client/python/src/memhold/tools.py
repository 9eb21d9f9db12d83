"""Memory as plain function tools, for any loop that calls a model.

This module describes the tools and reads the model's arguments, and the daemon does the work.
A refusal or a bad argument comes back as text for the model, not as an exception.
"""

import json
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar, overload

from memhold import _wire
from memhold._adapters.client import AdapterClient, lease_wait
from memhold._adapters.replies import Mistake, explain
from memhold._async import AsyncMemory
from memhold._blocking import Memory
from memhold._generated import v1
from memhold._generated.catalogue import TOOLS
from memhold._io_mode import run_blocking
from memhold._refusal import Refusal

__all__ = ["Tool", "function_tools"]

_R = TypeVar("_R", covariant=True)


class _Spec(NamedTuple):
    name: str
    description: str
    effect: str
    required: dict[str, str]
    optional: dict[str, str]

    def changes(self, arguments: Mapping[str, str]) -> bool:
        """Says whether a call may change something. A review does so only with a decision."""
        decides = "decision" not in self.optional or bool(arguments.get("decision", "").strip())
        return self.effect != "read" and decides


_SPECS = {tool["name"]: _Spec(**tool) for tool in TOOLS}


@dataclass(frozen=True)
class Tool(Generic[_R]):
    """A function that a model can call. Its reply is text for the model, also when it fails."""

    name: str
    _call: Callable[[object], _R] = field(repr=False)

    @property
    def description(self) -> str:
        return _SPECS[self.name].description

    @property
    def parameters(self) -> dict[str, Any]:
        """This is the JSON schema of its arguments."""
        spec = _SPECS[self.name]
        every = {**spec.required, **spec.optional}
        return {
            "type": "object",
            "properties": {name: {"type": "string", "description": every[name]} for name in every},
            "required": list(spec.required),
            "additionalProperties": False,
        }

    def to_anthropic(self) -> dict[str, Any]:
        """Returns an entry of `tools` for Anthropic's Messages API."""
        return {"name": self.name, "description": self.description, "input_schema": self.parameters}

    def to_openai(self) -> dict[str, Any]:
        """Returns an entry of `tools` for OpenAI's Chat Completions API, and servers like it."""
        about = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": about}

    def to_openai_responses(self) -> dict[str, Any]:
        """Returns an entry of `tools` for OpenAI's Responses API."""
        return {"type": "function", **self.to_openai()["function"], "strict": False}

    def __call__(
        self, arguments: Mapping[str, object] | str | None = None, /, **named: object
    ) -> _R:
        """Takes the model's arguments as it sent them, in JSON or as a mapping, or by name."""
        if arguments is not None and named:
            raise TypeError("give the arguments together or by name, not both")
        return self._call(named if arguments is None else arguments)


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """Refuses a repeated argument, of which a JSON parser would silently keep only the last."""
    values: dict[str, object] = {}
    for name, value in pairs:
        if values.setdefault(name, value) != value:
            raise Mistake(f"{name!r} is given twice. Send it again, with each argument once.")
    return values


def _check(spec: _Spec, arguments: object) -> dict[str, str]:
    if isinstance(arguments, str):
        try:
            # The parser is lenient, since models leave line feeds and tabs in a string unescaped.
            arguments = json.loads(
                arguments.strip() or "{}", strict=False, object_pairs_hook=_without_repeats
            )
        except ValueError as error:
            raise Mistake(f"the arguments are not JSON ({error}). Send them again.") from None
    names = [*spec.required, *spec.optional]
    usage = f"The arguments are {', '.join(names)}. Correct the call and send it again."
    if not isinstance(arguments, Mapping):
        raise Mistake(f"the arguments are not an object. {usage}")
    given = {name: value for name, value in arguments.items() if value is not None}
    for name, value in given.items():
        if name not in names:
            raise Mistake(f"there is no argument {name!r}. {usage}")
        if not isinstance(value, str):
            raise Mistake(f"{name} is not a string. {usage}")
        _wire.text(name, value)
    if missing := [name for name in spec.required if name not in given]:
        raise Mistake(f"{missing[0]} is missing. {usage}")
    return given


async def _run(client: AdapterClient, spec: _Spec, arguments: object) -> str:
    caller, changes = client.memory._caller, spec.changes({})
    with client.tool_deadline():
        try:
            given = _check(spec, arguments)
            changes = spec.changes(given)
            held = caller.fences.all()
            request = v1.CallToolRequest(
                name=spec.name,
                arguments=given,
                style=_wire.enum("ReplyStyle", "function"),
                wait=_wire.duration("wait", lease_wait()),
                fences=[v1.HeldFence(path=path, fence=fence) for path, fence in held.items()],
            )
            send = caller.write if changes else caller.read
            return (await send(request, v1.CallToolResponse)).text + await client.decisions()
        except (Refusal, Mistake) as why:
            return explain(why, is_change=changes) + await client.decisions(why)


@overload
def function_tools(memory: Memory | None = None) -> list[Tool[str]]: ...
@overload
def function_tools(memory: AsyncMemory) -> list[Tool[Coroutine[Any, Any, str]]]: ...
def function_tools(memory: Memory | AsyncMemory | None = None) -> list[Tool[Any]]:
    """Returns the memory tools. With an `AsyncMemory`, their calls are awaited.

    Conversations can share them. All that they remember is which decisions on the agent's
    proposals they have told, so that each is in one reply.
    """
    is_async = isinstance(memory, AsyncMemory)
    client = AdapterClient(memory, AsyncMemory._IO_MODE if is_async else Memory._IO_MODE)

    def tool(name: str) -> Tool[Any]:
        def call(arguments: object) -> object:
            running = _run(client, _SPECS[name], arguments)
            return running if is_async else run_blocking(running)

        return Tool(name, call)

    return [tool(name) for name in _SPECS]

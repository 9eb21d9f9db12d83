"""Works out who is calling the LangGraph store or the deepagents back end.

Neither interface says so, yet a change may replace only what its own writer has read. The answer
comes from the running thread or task, from LangGraph's config, and from the stack.
"""

import asyncio
import functools
import inspect
import itertools
import threading
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from langgraph.config import get_config
from langgraph.runtime import get_runtime

from memhold._fences import task_or_thread

_NODE_RUNNER = "langgraph.pregel._retry"

_sender: ContextVar["Reader | None"] = ContextVar("memhold_sender", default=None)
_numbers: WeakKeyDictionary[object, int] = WeakKeyDictionary()
_next_number = itertools.count()
_lock = threading.Lock()


def _number(thing: object) -> int:
    """Names an object without keeping it alive. Unlike its `id`, the name is never used again."""
    with _lock:
        return _numbers.setdefault(thing, next(_next_number))


def _configurable() -> dict[str, Any]:
    try:
        return get_config()["configurable"]
    except (RuntimeError, KeyError):
        return {}


@dataclass(frozen=True)
class Reader:
    """One call of a node, in one thread or task. Outside a graph, `node` is empty."""

    task_or_thread: object
    node: str

    @classmethod
    def current(cls) -> "Reader":
        return cls(task_or_thread(), str(_configurable().get("checkpoint_ns", "")))

    @property
    def name(self) -> str:
        return f"reader {_number(self.task_or_thread)} {self.node}"


def conversation() -> str | None:
    """Names the running graph's `thread_id`, or else its run. Each subagent has its own name."""
    config = _configurable()
    if not config.get("checkpoint_ns"):
        return None
    graph = config["checkpoint_ns"].rpartition("|")[0]
    if (thread := config.get("thread_id")) is not None:
        return f"thread {str(thread)!r} {graph}"
    # A run has no id unless its caller gives one, but each makes its own stream writer.
    runtime: Any = get_runtime()
    return f"run {_number(runtime.stream_writer)} {graph}" if runtime else None


@dataclass(frozen=True)
class Call:
    """Where one call of the store comes from."""

    reader: Reader
    sender: Reader | None
    """This other reader handed the call over, as in `pool.submit(store.put, ...)`."""
    conversation: str | None
    step: str
    """The nodes of one step of a graph run side by side, and see nothing of each other."""
    is_tool: bool
    file_method: str | None
    """This method of deepagents' `StoreBackend` made the call."""

    @classmethod
    def current(cls) -> "Call":
        is_tool, file_method = False, None
        frame = inspect.currentframe()
        # The search ends with the node, because a tool may itself run a whole graph.
        while frame and (module := str(frame.f_globals.get("__name__"))) != _NODE_RUNNER:
            is_tool = is_tool or module.startswith("langchain_core.tools.")
            if module == "deepagents.backends.store":
                file_method = frame.f_code.co_name
            frame = frame.f_back
        reader, sender = Reader.current(), _sender.get()
        sender = None if sender == reader else sender
        if is_tool and not reader.node:
            reader = Reader(_awaiting(reader.task_or_thread), "")
        step = str(_configurable().get("checkpoint_map"))
        return cls(reader, sender, conversation(), step, is_tool, file_method)


def _awaiting(task: object) -> object:
    """Returns the task that awaits a tool's task, since `ainvoke` makes a new one for each call."""
    others = asyncio.all_tasks(task.get_loop()) if isinstance(task, asyncio.Task) else ()
    return next((other for other in others if getattr(other, "_fut_waiter", None) is task), task)


def sent_from_here(method: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a method remember the present reader, whichever thread or task comes to run it."""
    sender = Reader.current()

    def call(*arguments: Any, **options: Any) -> Any:
        outer = _sender.set(_sender.get() or sender)
        try:
            return method(*arguments, **options)
        finally:
            _sender.reset(outer)

    async def acall(*arguments: Any, **options: Any) -> Any:
        outer = _sender.set(_sender.get() or sender)
        try:
            return await method(*arguments, **options)
        finally:
            _sender.reset(outer)

    return functools.wraps(method)(acall if inspect.iscoroutinefunction(method) else call)

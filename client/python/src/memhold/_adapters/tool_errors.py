"""Lets a refusal that the LangGraph store raises inside a tool reach the model.

By default LangGraph's `ToolNode` ends the run on any exception but `ToolInvocationError`, whose
`message` it gives to the model. So the refusal is raised as a class that is both.
"""

import functools
from typing import Any

from langgraph.prebuilt.tool_node import ToolInvocationError

from memhold._adapters.replies import explain
from memhold._refusal import Conflict, Refusal

_STALE = (
    "Not saved: you have not seen the current version of this memory. "
    "Search for it or read it, and redo your change on what is there now."
)


def as_tool_error(why: Refusal, *, is_change: bool) -> Refusal:
    """Returns a refusal of the same class and fields, with a message for the model."""
    plain: type = type(why)
    kind = _tool_error_class(plain)
    error = kind.__new__(kind)
    vars(error).update(vars(why))
    error.message = _STALE if isinstance(why, Conflict) else explain(why, is_change=is_change)
    error.args = (error.message,)
    return error


@functools.cache
def _tool_error_class(kind: type[Refusal]) -> type[Refusal]:
    def reduce(error: Refusal) -> tuple[Any, ...]:
        # Pickle could not find the new class by its name.
        return kind, error.args, vars(error)

    return type(kind.__name__, (kind, ToolInvocationError), {"__reduce__": reduce})

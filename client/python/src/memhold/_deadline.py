"""Gives all the calls in a `with` block one deadline.

`Caller` and the watches cut each of their waits short by it, and the adapters set one for each call
of a tool.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from memhold import _wire
from memhold._wire import Seconds

_deadline = ContextVar("memhold_deadline", default=math.inf)


@contextmanager
def deadline(after: Seconds) -> Iterator[None]:
    """Ends every call in the block within this time from now, with its retries and waits.

    A change that is cut short raises `OutcomeUnknown` if it may have been sent. Any other call
    raises `Unavailable`, or the refusal that it was retrying. Tasks that the block starts have its
    deadline too. An inner block can bring the deadline forward, but cannot put it off.
    """
    outer = _deadline.set(min(_deadline.get(), time.monotonic() + _wire.seconds("after", after)))
    try:
        yield
    finally:
        _deadline.reset(outer)


def time_left() -> float:
    """Returns the seconds until the deadline, which are infinite outside any block."""
    return max(_deadline.get() - time.monotonic(), 0)

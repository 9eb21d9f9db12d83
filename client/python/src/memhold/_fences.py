"""Remembers the fences of a client's leases, so that its changes carry them by themselves.

A fence is the number that proves a lease. `_lease` enters one for the length of a `with` block, and
`_commit` and `_proposal` look it up. It belongs to the process and the thread or task that entered
the block, so no other can write under that lease by accident.
"""

import asyncio
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from memhold._path import fold
from memhold._refusal import Invalid


def task_or_thread() -> object:
    """Returns the running asyncio task, or else the thread.

    A context variable could not tell these apart, because each new task and some new threads get a
    copy of the context that started them.
    """
    try:
        return asyncio.current_task() or threading.current_thread()
    except RuntimeError:
        return threading.current_thread()


class Fences:
    def __init__(self, *, inherits: bool = True) -> None:
        self._entered: dict[tuple[int, object, str], int] = {}
        # `memhold lease run` and `pool work` hold a lease for the whole of their command.
        env = os.environ if inherits else dict[str, str]()
        path, fence = env.get("MEMHOLD_PATH"), env.get("MEMHOLD_FENCE")
        if path and fence and not fence.isdecimal():
            raise Invalid(f"MEMHOLD_FENCE is {fence!r}, which is not a number")
        self._inherited = {fold(path): int(fence)} if path and fence else {}

    @contextmanager
    def carry(self, path: str, fence: int) -> Iterator[None]:
        """Gives the fence to this thread's or task's changes to `path`, for a `with` block."""
        key = (os.getpid(), task_or_thread(), fold(path))
        outer, self._entered[key] = self._entered.get(key), fence
        try:
            yield
        finally:
            if outer is None:
                self._entered.pop(key, None)
            else:
                self._entered[key] = outer

    def of(self, path: str) -> int | None:
        if not self._entered and not self._inherited:
            return None
        key = fold(path)
        return self._entered.get((os.getpid(), task_or_thread(), key)) or self._inherited.get(key)

    def all(self) -> dict[str, int]:
        """Returns the fences that the calling thread or task holds, by folded path."""
        here = (os.getpid(), task_or_thread())
        entered = {key[2]: fence for key, fence in self._entered.copy().items() if key[:2] == here}
        return self._inherited | entered

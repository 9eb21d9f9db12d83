"""The fences that changes carry without being given them."""

import asyncio
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from memhold._path import fold
from memhold._refusal import Invalid


def strand() -> object:
    """The running task, or else the thread.

    A context variable would not do: every task, and many a thread, that is started from here gets
    a copy.
    """
    try:
        return asyncio.current_task() or threading.current_thread()
    except RuntimeError:
        return threading.current_thread()


class Fences:
    def __init__(self) -> None:
        self._entered: dict[tuple[int, object, str], int] = {}
        # `memhold lease run` and `pool work` hold a lease for the whole of their command.
        path, fence = os.environ.get("MEMHOLD_PATH"), os.environ.get("MEMHOLD_FENCE")
        if path and fence and not fence.isdecimal():
            raise Invalid(f"MEMHOLD_FENCE is {fence!r}, which is not a number")
        self._inherited = {fold(path): int(fence)} if path and fence else {}

    @contextmanager
    def carry(self, path: str, fence: int) -> Iterator[None]:
        key = (os.getpid(), strand(), fold(path))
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
        return self._entered.get((os.getpid(), strand(), key)) or self._inherited.get(key)

    def all(self) -> dict[str, int]:
        """By folded path."""
        here = (os.getpid(), strand())
        entered = {key[2]: fence for key, fence in self._entered.copy().items() if key[:2] == here}
        return self._inherited | entered

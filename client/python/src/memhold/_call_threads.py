"""The threads on which `AsyncIo` makes its quick calls.

gRPC's own way of not blocking starts a new thread for nearly every call of a client that makes one
at a time. These threads are kept for a while, and all clients share them. They are daemon threads,
unlike those of Python's own pool, so a call that nobody waits for does not hold up the exit.
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import Empty, SimpleQueue

_IDLE_SECONDS = 2

_Job = tuple[Callable[[], bytes], Future[bytes]]
# Each idle thread has its queue here. Whoever takes a queue out decides what its thread does next.
_idle: list[SimpleQueue[_Job]] = []

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def submit(call: Callable[[], bytes]) -> Future[bytes]:
    """Starts a call at once. If its future is cancelled before it has begun, it is not made."""
    try:
        jobs = _idle.pop()
    except IndexError:
        jobs = SimpleQueue()
        threading.Thread(target=_serve, args=(jobs,), name="memhold-call", daemon=True).start()
    future: Future[bytes] = Future()
    jobs.put((call, future))
    return future


def _serve(jobs: SimpleQueue[_Job]) -> None:
    while True:
        try:
            _run(*jobs.get(timeout=_IDLE_SECONDS))
        except Empty:
            try:
                _idle.remove(jobs)
            except ValueError:
                # A job is on its way.
                continue
            return
        _idle.append(jobs)


def _run(call: Callable[[], bytes], future: Future[bytes]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

"""Starts a daemon of the program's own, for a notebook or a test.

The daemon stops when its stdin closes. Only this process holds that pipe, so the daemon ends with
it however it ends. The daemon has a session of its own, so a Ctrl-C does not reach it.
"""

import atexit
import json
import os
import selectors
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

from memhold import _binary, _wire
from memhold._async import AsyncMemory
from memhold._blocking import Memory
from memhold._refusal import Invalid, Refusal, Unavailable
from memhold._route import Route
from memhold._wire import Seconds

_SERVE = ["serve", "--json", "--until-stdin-closes"]
_STOP_SECONDS = 30
# This reads the daemon's output to its end, so it removes the folder even after Python is killed.
_REMOVE_AFTERWARDS = ["/bin/sh", "-c", 'cat >/dev/null; exec rm -rf -- "$0"']

# A daemon goes on serving when its object is dropped, as in `start().admin`.
_running: set["PrivateDaemon"] = set()


class PrivateDaemon:
    """A daemon that `start` runs. Leaving its `with` block stops it."""

    address: str
    """Other agents connect here with their tokens."""
    data: Path
    """This is its data folder."""
    admin: Memory
    async_admin: AsyncMemory

    def __init__(self) -> None:
        self._ending = ExitStack()
        self._stdin: IO[bytes] | None = None

    def stop(self) -> None:
        """Stops the daemon, waits for it, and removes its folder if that is temporary."""
        # A forked child has forgotten its parent's daemons, and so leaves them running.
        if self in _running:
            _running.discard(self)
            self._ending.close()

    def __enter__(self) -> "PrivateDaemon":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return f"<PrivateDaemon at {self.address}, with its data in {self.data}>"

    def _start(self, command: list[str], data: Path | None, timeout: float) -> None:
        ending, temporary = self._ending, None
        if data is None:
            temporary = tempfile.mkdtemp(prefix="memhold-")
            ending.callback(shutil.rmtree, temporary, ignore_errors=True)
            data = Path(temporary, "data")
        self.data = data.absolute()
        # A pipe that nobody reads would fill up and stop the daemon.
        log = ending.enter_context(tempfile.TemporaryFile("a+b"))  # noqa: SIM115
        try:
            process = subprocess.Popen(
                [*command, f"--data={self.data}"],
                env=_binary.environment(),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
        except OSError as error:
            raise _binary.cannot_run(command[0], error) from None
        self._stdin = process.stdin
        ending.callback(_end, process)
        self.address = _greeting(process, log, timeout)
        if temporary:
            remover = subprocess.Popen(
                [*_REMOVE_AFTERWARDS, temporary],
                env={"PATH": os.defpath},
                stdin=process.stdout,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            ending.callback(remover.wait)
            # The remover waits for the daemon, which must therefore end before it.
            ending.callback(_end, process)
        route = Route((), self.data, None, None)
        self.admin, self.async_admin = Memory._at(route), AsyncMemory._at(route)
        for client in (self.admin, self.async_admin):
            ending.callback(client.close)
            ending.callback(_stop_retrying, client)


def _stop_retrying(client: Memory | AsyncMemory) -> None:
    """Nothing is worth waiting for once the daemon is stopped, so a later call fails at once."""
    client._caller = replace(client._caller, retry_for=0)


def _greeting(process: "subprocess.Popen[bytes]", log: IO[bytes], timeout: float) -> str:
    """Returns the address that the daemon prints once it serves, or raises its error."""
    assert process.stdout
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ)
        if not selector.select(timeout):
            message = f"the daemon did not start within {timeout} seconds"
            raise Unavailable(message, hint="give a longer timeout, as a large store may need")
    with suppress(ValueError, KeyError, TypeError):
        return str(json.loads(process.stdout.readline())["address"])
    # It may still be writing why it stops.
    with suppress(subprocess.TimeoutExpired):
        process.wait(_STOP_SECONDS)
    log.seek(0)
    said = log.read().decode(errors="replace")
    errors = _binary.refusals(said)
    raise errors[-1] if errors else Refusal(_binary.describe_end(process.returncode, said))


def _end(process: "subprocess.Popen[bytes]") -> None:
    with process:
        try:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_SECONDS)
        finally:
            process.kill()


def start(
    data: str | os.PathLike[str] | None = None,
    *,
    flags: Iterable[str] = (),
    timeout: Seconds = 120,
) -> PrivateDaemon:
    """Runs a daemon on a free loopback port, and returns once it serves. It ends with this process.

    Its store is in the folder `data`, or else in a temporary one that goes with it. `flags` are
    more flags of `memhold serve`. No `MEMHOLD_*` variable or profile affects the daemon or its
    admin clients, except that `MEMHOLD_BIN` names the program.
    """
    flags, seconds = _wire.several("flags", flags), _wire.seconds("timeout", timeout)
    if "--detach" in flags:
        raise Invalid("a private daemon cannot detach", hint="run `memhold serve --detach`")
    if data == "":
        raise Invalid("the data folder's name is empty", hint="give None for a temporary one")
    has_port = any(flag.partition("=")[0] == "--listen" for flag in flags)
    command = [_binary.find(), *_SERVE, *([] if has_port else ["--listen=127.0.0.1:0"]), *flags]
    _running.add(daemon := PrivateDaemon())
    try:
        daemon._start(command, None if data is None else Path(data).expanduser(), seconds)
    except BaseException:
        daemon.stop()
        raise
    return daemon


@atexit.register
def _stop_all() -> None:
    """Waits for the daemons, so that the next program finds their data folders unlocked."""
    for daemon in list(_running):
        daemon.stop()


def _forget_all() -> None:
    """A forked child that kept a daemon's stdin open would keep it alive after its parent."""
    while _running:
        if stdin := _running.pop()._stdin:
            stdin.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_all)

import os
import secrets
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import pytest_timeout

import postgres
from browsing import browser, console, tab  # noqa: F401
from memhold import Memory
from proxy import Proxy
from rig import BINARY, Daemon
from scripted_model import ScriptedModel

CLEAN_UP_SECONDS = 200
LAST_DEADLINE = pytest.StashKey()

# A script's background job ignores Ctrl-C, and so would the programs that tests send it to. They do
# not inherit a handler.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, lambda *_: None)


@pytest.hookimpl(tryfirst=True)
def pytest_timeout_set_timer(item, settings):
    """Adds a later deadline, which prints every thread's stack and ends the whole run.

    The one in `pytest.ini` only fails the test, and any failure cancels it. So it cannot end a
    fixture that hangs afterwards, such as a pool that waits for a stuck thread.
    """
    seconds = settings.timeout + CLEAN_UP_SECONDS
    timer = threading.Timer(seconds, pytest_timeout.timeout_timer, (item, settings))
    timer.daemon = True
    timer.start()
    item.stash[LAST_DEADLINE] = timer


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    try:
        return (yield)
    finally:
        if LAST_DEADLINE in item.stash:
            item.stash[LAST_DEADLINE].cancel()


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path):
    """No test can reach a daemon that the developer runs."""
    for name in [name for name in os.environ if name.startswith("MEMHOLD_")]:
        monkeypatch.delenv(name)
    # A worker process imports `rig` afresh, and must find the same binary.
    monkeypatch.setenv("MEMHOLD_BIN", str(BINARY))
    monkeypatch.setenv("MEMHOLD_DATA", str(tmp_path / "data"))


@pytest.fixture
def daemon(tmp_path):
    """A fresh daemon, which `Memory()` and child processes find through `MEMHOLD_DATA`."""
    if not BINARY.exists():
        pytest.exit(f"there is no {BINARY}: run `cargo build`, or set MEMHOLD_BIN", returncode=2)
    daemon = Daemon(tmp_path / "data")
    yield daemon
    daemon.kill()


@pytest.fixture(scope="session")
def database():
    with postgres.server() as place:
        yield f"postgres://test@{place}/postgres"


@pytest.fixture
def daemons(database, tmp_path):
    """Three daemons on a fresh log in PostgreSQL. The first leads, and has the admin token."""
    flags, started = ["--postgres", database, "--log", f"log-{secrets.token_hex(4)}"], []
    with ExitStack() as ending:
        for name in ["one", "two", "three"]:
            started.append(Daemon(tmp_path / name, *flags))
            ending.callback(started[-1].kill)
        yield started


@pytest.fixture
def admin(daemon):
    with Memory() as memory:
        yield memory


@pytest.fixture
def ann(admin):
    """An agent that may create pages in `wiki/`."""
    return Memory(token=admin.add_agent("ann", grants={"wiki/": "write"}))


@pytest.fixture
def ben(admin):
    """Another."""
    return Memory(token=admin.add_agent("ben", grants={"wiki/": "write"}))


@pytest.fixture
def proxy(daemon):
    with Proxy(daemon) as proxy:
        yield proxy


@pytest.fixture
def threads():
    with ThreadPoolExecutor(8) as pool:
        yield pool


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model

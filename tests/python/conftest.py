import os

import pytest

from rig import BINARY, Daemon


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path):
    """No test can reach a daemon that the developer runs."""
    for name in [name for name in os.environ if name.startswith("MEMHOLD_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("MEMHOLD_DATA", str(tmp_path / "data"))


@pytest.fixture
def daemon(tmp_path):
    """A fresh daemon, which `Memory()` and child processes find through `MEMHOLD_DATA`."""
    if not BINARY.exists():
        pytest.exit(f"there is no {BINARY}: run `cargo build`, or set MEMHOLD_BIN", returncode=2)
    daemon = Daemon(tmp_path / "data")
    yield daemon
    daemon.kill()

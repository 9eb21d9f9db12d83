"""Neither a test nor a child that will not stop can hang the run."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

import rig

IGNORES_SIGTERM = """
import signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
print(flush=True)
time.sleep(600)
"""
HANGS_AFTER_A_FAILURE = """
import threading, pytest, conftest

conftest.CLEAN_UP_SECONDS = 0.1

@pytest.fixture
def stuck():
    yield
    threading.Event().wait()

def test_fails(stuck):
    assert False
"""


def test_a_child_that_will_not_stop_is_killed_and_reported(monkeypatch):
    monkeypatch.setattr(rig, "STOP_SECONDS", 0.1)
    child = rig.Child([sys.executable, "-c", IGNORES_SIGTERM], stdout=subprocess.PIPE)
    with pytest.raises(subprocess.TimeoutExpired), child:
        child.stdout.readline()
        child.terminate()
    assert child.returncode == -signal.SIGKILL


def test_a_fixture_that_hangs_after_a_failure_ends_the_run_and_is_named(tmp_path):
    file = tmp_path / "test_hangs.py"
    file.write_text(HANGS_AFTER_A_FAILURE)
    command = [sys.executable, "-m", "pytest", "-p", "conftest", "--timeout=1", file]
    done = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    assert done.returncode == 1 and "Timeout" in done.stdout and "in stuck" in done.stdout

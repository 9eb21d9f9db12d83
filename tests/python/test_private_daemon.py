import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import memhold
from memhold import Invalid, Memory, Refusal, Unavailable, _route
from rig import Child, wait_until


def is_served(data):
    try:
        return bool(_route.served_address(data))
    except Unavailable:
        return False


@contextmanager
def python(script, *arguments):
    """Runs a script in a process group of its own, and gives the data folder that it prints."""
    command = [sys.executable, "-uc", f"import memhold, os, sys\n{script}", *arguments]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with Child(command, start_new_session=True, **pipes) as process:
        yield process, Path(process.stdout.readline().strip())


async def test_it_serves_both_clients_and_leaves_nothing():
    with memhold.start() as daemon:
        token = daemon.admin.add_agent("ann")
        Memory(daemon.address, token=token).create("agents/ann/a.md", "Text")
        assert (await daemon.async_admin.get("agents/ann/a.md")).content == "Text"
        assert is_served(daemon.data)
    assert not daemon.data.parent.exists()
    daemon.stop()


def test_a_given_folder_is_kept_and_flags_apply(tmp_path):
    with memhold.start(tmp_path / "kept") as daemon:
        daemon.admin.create("a.md", "Kept")
    with memhold.start(str(tmp_path / "kept"), flags=["--quota", "1GiB"]) as daemon:
        assert daemon.admin.get("a.md").content == "Kept"
        assert daemon.admin.status().quota_bytes == 1 << 30


def test_it_takes_a_port_and_a_folder_in_the_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with memhold.start("~/kept") as first:
        assert first.data == tmp_path / "kept"
    assert first.admin._caller.retry_for == 0
    with memhold.start(flags=["--listen", first.address.removeprefix("http://")]) as second:
        assert second.address == first.address


def test_no_variable_or_profile_affects_it(daemon, tmp_path, monkeypatch):
    (broken := tmp_path / "broken").write_text("Not a setting")
    variables = {"ADDR": daemon.address, "TOKEN": daemon.add_agent("ann"), "AS": "ann"}
    variables |= {"SESSION": "other", "QUOTA": "1", "RETRY_FOR": "never", "TLS_AUTO": "true"}
    variables |= {"PATH": "a.md", "FENCE": "7", "CONFIG": broken, "PROFILE": broken}
    for name, value in variables.items():
        monkeypatch.setenv(f"MEMHOLD_{name}", str(value))
    with memhold.start() as private:
        private.admin.create("a.md", "")
        assert [(it.agent, it.session) for it in private.admin.changes()] == [("admin", None)]
        assert private.admin.add_source_files(broken)[0].source.uploader == "admin"
    assert daemon.cli("ls") == daemon.cli("source", "ls") == []


def test_it_reports_the_daemons_own_error(daemon, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    with pytest.raises(Refusal, match="another daemon is using"):
        memhold.start(daemon.data)
    with pytest.raises(Invalid, match="write a size as"):
        memhold.start(flags=["--quota", "much"])
    with pytest.raises(Invalid, match="cannot detach"):
        memhold.start(flags=["--detach"])
    (silent := tmp_path / "silent").write_text("#!/bin/sh\nexec cat\n")
    silent.chmod(0o755)
    monkeypatch.setenv("MEMHOLD_BIN", str(silent))
    with pytest.raises(Unavailable, match="did not start within"):
        memhold.start(timeout=0.01)
    assert list(scratch.iterdir()) == [] and is_served(daemon.data)


def test_it_has_ended_when_python_exits(tmp_path):
    with python("print(memhold.start(sys.argv[1]).data)", tmp_path / "kept") as (process, data):
        assert process.wait() == 0
    assert (data / "admin.token").exists() and not is_served(data)


def test_it_ends_with_a_killed_python_whose_forked_child_lives_on():
    script = """
daemon = memhold.start()
if os.fork() == 0:
    daemon.stop()
    print(daemon.data)
sys.stdin.read()
"""
    with python(script) as (process, data):
        assert is_served(data)
        process.kill()
        wait_until(lambda: not data.parent.exists())
        # The child is still in the group.
        os.killpg(process.pid, 0)


def test_it_survives_ctrl_c():
    script = """
daemon = memhold.start()
try:
    print(daemon.data)
    sys.stdin.read()
except KeyboardInterrupt:
    print(daemon.admin.with_retry_for(0).create("a.md", "").changed)
"""
    with python(script) as (process, data):
        assert os.getpgid(process.pid) == process.pid and is_served(data)
        os.killpg(process.pid, signal.SIGINT)
        assert process.stdout.readline() == "True\n"

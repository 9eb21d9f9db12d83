"""Finding the daemon and the caller, as the command line does."""

import pickle
import socket
import sys

import pytest

from memhold import Invalid, Memory, Unauthenticated, Unavailable
from rig import Daemon


def name(memory):
    return memory.status().agent.name


def test_variables_name_the_daemon_the_agent_and_the_session(daemon, admin, monkeypatch, tmp_path):
    monkeypatch.setenv("MEMHOLD_TOKEN", daemon.add_agent("zoë"))
    monkeypatch.setenv("MEMHOLD_ADDR", daemon.address)
    monkeypatch.setenv("MEMHOLD_DATA", str(tmp_path / "elsewhere"))
    monkeypatch.setenv("MEMHOLD_SESSION", "窗口 100%")
    Memory().append("agents/zoë/a.md", "one")
    Memory().with_session("other").append("agents/zoë/a.md", "two")
    history = [(event.agent, event.session) for event in admin.history("agents/zoë/a.md")]
    assert history == [("zoë", "窗口 100%"), ("zoë", "other")]


@pytest.mark.parametrize("blank", ["", " ", "\r"])
def test_a_blank_variable_means_its_default(daemon, admin, monkeypatch, blank):
    for variable in ("ADDR", "CA_FILE", "SESSION", "RETRY_FOR"):
        monkeypatch.setenv(f"MEMHOLD_{variable}", blank)
    monkeypatch.setenv("MEMHOLD_DATA", f"{daemon.data}{blank}")
    Memory().create("a.md", "")
    (event,) = admin.history("a.md")
    assert (event.agent, event.session) == ("admin", None)


def test_admin_acts_as_another(admin, ann, monkeypatch):
    monkeypatch.setenv("MEMHOLD_AS", "ann")
    Memory().create("wiki/a.md", "")
    (event,) = admin.history("wiki/a.md")
    assert (event.agent, event.via) == ("ann", "admin")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux follows XDG_DATA_HOME")
def test_the_default_data_folder_is_the_command_lines(daemon, monkeypatch, tmp_path):
    (tmp_path / "memhold").symlink_to(daemon.data)
    monkeypatch.delenv("MEMHOLD_DATA")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    assert name(Memory(retry_for=0)) == "admin"


def test_several_addresses_are_tried_in_turn(daemon):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        addresses = f"127.0.0.1:{deaf.getsockname()[1]}, {daemon.address}"
        assert name(Memory(addresses, token=daemon.add_agent("ann"), retry_for=0)) == "ann"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_token_file_may_have_a_bom_and_blank_lines(daemon, tmp_path, encoding):
    file = tmp_path / "token"
    file.write_bytes(f"\r\n{daemon.add_agent('ann')}\r\n\r\n".encode(encoding))
    assert name(Memory(token_file=file)) == "ann"


@pytest.mark.parametrize(
    ("variable", "value", "refusal", "cause"),
    [
        ("MEMHOLD_TOKEN", "", Unauthenticated, "MEMHOLD_TOKEN is empty"),
        ("MEMHOLD_TOKEN", "two words", Unauthenticated, "not one word"),
        ("MEMHOLD_TOKEN", sys.executable, Unauthenticated, "names a file"),
        ("MEMHOLD_AS", "", Invalid, "MEMHOLD_AS"),
        ("MEMHOLD_ADDR", "localhost", Invalid, "not a daemon's address"),
        ("MEMHOLD_ADDR", "localhost:port", Invalid, "not a daemon's address"),
        ("MEMHOLD_ADDR", "ftp://localhost:1", Invalid, "not a daemon's address"),
        ("MEMHOLD_RETRY_FOR", "soon", Invalid, "MEMHOLD_RETRY_FOR"),
        ("MEMHOLD_RETRY_FOR", "-1s", Invalid, "MEMHOLD_RETRY_FOR"),
    ],
)
def test_a_bad_variable_is_named(monkeypatch, variable, value, refusal, cause):
    monkeypatch.setenv(variable, value)
    with pytest.raises(refusal, match=cause):
        Memory()


@pytest.mark.parametrize(("text", "seconds"), [("2.5", 2.5), ("500ms", 0.5), ("1m 30s", 90)])
def test_the_time_for_retries_is_written_as_for_the_command_line(monkeypatch, text, seconds):
    monkeypatch.setenv("MEMHOLD_RETRY_FOR", text)
    assert Memory()._caller.retry_for == seconds


def test_the_admin_token_goes_only_to_its_own_daemon(daemon, tmp_path):
    assert name(Memory(f"localhost:{daemon.port}")) == "admin"
    other = Daemon(tmp_path / "other")
    with pytest.raises(Unauthenticated, match="only for that folder's daemon"):
        Memory(other.address).status()
    other.kill()


def test_a_stale_address_is_not_called(daemon, admin):
    admin.status()
    daemon.kill()
    with socket.create_server(("127.0.0.1", daemon.port)) as squatter:
        for memory in (admin, Memory(), Memory(daemon.address)):
            with pytest.raises(Unavailable, match="no daemon is serving"):
                memory.with_retry_for(0).append("a.md", "text")
        squatter.setblocking(False)
        with pytest.raises(BlockingIOError):
            squatter.accept()


def test_a_proxy_variable_is_ignored(daemon, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("grpc_proxy", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        for exception in ("no_proxy", "no_grpc_proxy"):
            monkeypatch.delenv(exception, raising=False)
        assert name(Memory(retry_for=0)) == "admin"


def test_a_token_shows_in_no_repr_and_the_admin_token_in_no_pickle(daemon, admin):
    token = daemon.add_agent("ann")
    memory = Memory(token=token)
    assert name(memory) == "ann" and name(admin) == "admin"
    assert token not in repr((memory, vars(memory), vars(memory._caller.connection)))
    assert (daemon.data / "admin.token").read_bytes().strip() not in pickle.dumps(admin)

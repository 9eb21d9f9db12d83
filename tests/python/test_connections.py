"""A daemon at its limit on open files keeps its own files, its agents, and a way in for admin."""

import json
import resource
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

from memhold import Memory
from rig import BINARY, Child, Daemon, wait_until
from test_port import certify, metrics

# This many connections are left of a limit of 256 files.
ROOM = 128
LIMITED = """
import os, resource, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (int(sys.argv[1]), int(sys.argv[2])))
os.execv(sys.argv[3], sys.argv[3:])
"""


class Limited(Daemon):
    """A daemon whose soft limit is far too low, and whose hard limit is 256."""

    def start(self, listen="127.0.0.1:0"):
        self.output = self.data.with_name("output")
        serve = [BINARY, "serve", "--json", "--listen", listen, "--until-stdin-closes"]
        with self.output.open("w") as output:
            self.process = Child(
                [sys.executable, "-c", LIMITED, "64", "256", *serve, *self.flags],
                env=self.env(),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
            )
        self.address = json.loads(self.process.stdout.readline())["address"]
        self.port = int(self.address.rpartition(":")[2])

    def said(self, words):
        return self.output.read_text().count(words)


@pytest.fixture
def limited(tmp_path):
    started = []

    def start(*flags):
        started.append(Limited(tmp_path / "data", *flags))
        return started[-1]

    yield start
    for daemon in started:
        daemon.kill()


@contextmanager
def idle_sockets(daemon, count):
    with ExitStack() as closing:
        address = ("127.0.0.1", daemon.port)
        yield [closing.enter_context(socket.create_connection(address, 60)) for _ in range(count)]


def test_the_soft_limit_is_raised_and_the_gauges_follow_the_connections(limited):
    daemon = limited()
    assert metrics(daemon)["connection_limit"] == ROOM
    with idle_sockets(daemon, 100):
        # The scrape is a connection too.
        wait_until(lambda: metrics(daemon)["connections"] == 101)
    wait_until(lambda: metrics(daemon)["connections"] == 1)
    assert not daemon.said("WARN")


@pytest.mark.parametrize("tls", [False, True], ids=["plain", "tls"])
def test_idle_sockets_make_way_and_an_idle_agent_stays(limited, tmp_path, tls):
    certificate, key = certify(tmp_path, "own")
    daemon = limited(*(["--tls-cert", certificate, "--tls-key", key] if tls else []))
    address = daemon.address.replace("https://127.0.0.1", "https://localhost")
    token = daemon.add_agent("ann", "--write", "/")
    ann = Memory(address, ca_file=certificate, token=token, retry_for=0)
    with ann.watch() as watch, idle_sockets(daemon, ROOM + 100) as sockets:
        assert sockets[0].recv(1) == b""
        revision = Memory(address, ca_file=certificate, token=token).create("a.md", "word").revision
        # Its stream is the one that it opened before the others came.
        assert watch._async._stream.reply.exception(60) is None
        assert next(watch).revision == revision
        # A search makes the index write new files.
        assert len(ann.search("word")) == 1
        assert daemon.cli("status", "--retry-for", "60s")[0]["agent"] == "admin"
    assert (daemon.said("WARN"), daemon.said("limit on open files")) == (1, 1)


def test_admin_gets_in_although_one_agent_has_filled_the_room(limited):
    daemon = limited()
    token = daemon.add_agent("leaky")
    with ExitStack() as closing:
        for _ in range(ROOM + 10):
            closing.enter_context(Memory(token=token)).status()
        assert daemon.said("limit on open files") == 1
        daemon.cli("agent", "revoke", "leaky", "--retry-for", "60s")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can change another's limits")
def test_with_no_descriptor_left_it_says_so_once_and_recovers(limited):
    daemon = limited()
    wait_until(lambda: metrics(daemon)["connections"] == 1)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (3, 256))
    with idle_sockets(daemon, 10):
        wait_until(lambda: daemon.said("cannot accept a connection"))
        resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (256, 256))
        wait_until(lambda: metrics(daemon)["connections"] == 11)
    assert daemon.said("cannot accept a connection") == 1

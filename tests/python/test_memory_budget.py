"""Clients that keep the daemon's own buffers busy cannot take it past its memory budget."""

import http.cookiejar
import re
import socket
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import grpc
import pytest

from rig import Daemon, wait_until

PAGE = ("x" * 999 + "\n") * 1000


@pytest.fixture
def small(tmp_path):
    daemon = Daemon(tmp_path / "data", "--memory", "256MiB")
    daemon.cli("put", "big.md", stdin=PAGE)
    daemon.cli("search", "indexed")
    yield daemon
    daemon.kill()


def peak_mib(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status")
    if not status.exists():
        pytest.skip("only Linux tells a process's peak memory")
    return int(re.search(r"VmHWM:\s+(\d+)", status.read_text())[1]) // 1024


def test_connections_that_have_read_a_large_page_hold_little(small):
    token, before = small.add_agent("reader"), peak_mib(small)
    address = small.address.removeprefix("http://")
    with ExitStack() as stack:
        for _ in range(200):
            options = [("grpc.use_local_subchannel_pool", 1)]
            channel = stack.enter_context(grpc.insecure_channel(address, options))
            get = channel.unary_unary("/memhold.v1.PageService/GetPage")
            reply = get(b"\x0a\x06big.md", metadata=[("authorization", f"Bearer {token}")])
            assert len(reply) > len(PAGE)
        assert peak_mib(small) < before + 80


def test_console_pages_that_are_not_read_count_against_their_agent(small):
    small.cli("put", "marks.md", stdin=("<" * 999 + "\n\n") * 1000)
    token = small.add_agent("reader")
    jar = http.cookiejar.CookieJar()
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor(jar)
    )
    opener.open(small.cli("console", MEMHOLD_TOKEN=token)[0]["url"]).read()
    cookies = "; ".join(f"{cookie.name}={cookie.value}" for cookie in jar)
    host, before = small.address.removeprefix("http://"), peak_mib(small)

    def load():
        return next(it for it in small.cli("agent", "ls") if it["name"] == "reader")["load"]

    with ExitStack() as stack:
        for _ in range(100):
            unread = stack.enter_context(socket.socket())
            unread.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            unread.connect(("127.0.0.1", int(host.rpartition(":")[2])))
            ask = f"GET /page?path=marks.md HTTP/1.1\r\nHost: {host}\r\nCookie: {cookies}\r\n\r\n"
            unread.sendall(ask.encode())
        wait_until(lambda: load()["memory_bytes"] >= 4 << 20 and load()["calls"] >= 50)
        assert peak_mib(small) < before + 200
    wait_until(lambda: (load()["memory_bytes"], load()["calls"]) == (0, 0))

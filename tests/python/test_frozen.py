"""A daemon that has been paused holds up no client beyond its deadline.

A connection's pings would end these calls too, only later and in other words. So the words show
that it was the deadline, and no test looks at a clock.
"""

import asyncio
import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2
import pytest

from memhold import AsyncMemory, Memory, NotFound, OutcomeUnknown, Unavailable, deadline
from memhold._adapters import client as adapter_client
from memhold.anthropic import MemoryTool
from memhold.tools import function_tools
from rig import BINARY, Child, Daemon, wait_until
from test_port import certify

LATE = "did not answer in time"
LARGE = "x" * 1_000_000


@contextmanager
def paused(daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    os.waitpid(daemon.process.pid, os.WUNTRACED)
    try:
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


@pytest.fixture(params=["plain", "tls"])
def served(request, tmp_path):
    """A daemon, and the settings with which an agent reaches it."""
    certificate, key = certify(tmp_path, "own")
    flags = ["--tls-cert", certificate, "--tls-key", key] if request.param == "tls" else []
    daemon = Daemon(tmp_path / "data", *flags)
    address = daemon.address.replace("https://127.0.0.1", "https://localhost")
    token = daemon.add_agent("ann", "--write", "/")
    yield daemon, {"address": address, "ca_file": certificate, "token": token}
    daemon.kill()


def test_a_change_to_a_daemon_that_was_paused_first_is_not_applied(served):
    daemon, settings = served
    flags = ["--addr", settings["address"], "--ca-file", settings["ca_file"]]
    with paused(daemon):
        with deadline(0.3), pytest.raises(Unavailable):
            Memory(**settings, retry_for=3600).append("a.md", "text")
        command = [BINARY, "--json", *flags, "append", "a.md", "text"]
        env = daemon.env(MEMHOLD_TOKEN=settings["token"])
        done = subprocess.run(command, env=env, capture_output=True)
    assert (done.returncode, json.loads(done.stderr)["outcome"]) == (3, "not_applied")
    with pytest.raises(NotFound):
        Memory(**settings).get("a.md")


def test_blocking_calls_end_although_the_buffers_are_full(served):
    daemon, settings = served
    memory = Memory(**settings, retry_for=3600)
    watch = memory.watch()

    def write(number):
        with deadline(2), pytest.raises(OutcomeUnknown, match=LATE):
            memory.create(f"{number}.md", LARGE, wait=3600)

    with ThreadPoolExecutor(20) as threads, paused(daemon):
        list(threads.map(write, range(20)))
        # The stream is on the same connection, so that has not yet been given up.
        assert not watch._async._stream.reply.done()
        with deadline(0.1), pytest.raises(Unavailable, match="deadline"):
            next(watch)
    watch.close()


async def test_so_do_calls_with_asyncio(served):
    daemon, settings = served
    memory = AsyncMemory(**settings, retry_for=3600)
    async with await memory.watch() as watch:
        with paused(daemon), deadline(2):
            writes = [memory.create(f"{number}.md", LARGE) for number in range(20)]
            ends = await asyncio.gather(*writes, memory.get("a.md"), return_exceptions=True)
            assert not watch._stream.reply.done()
    assert [type(end) for end in ends] == [OutcomeUnknown] * 20 + [Unavailable]
    assert all(LATE in end.message for end in ends)


def test_a_lease_outlives_the_deadline_of_the_block_that_took_it(admin):
    observer = Memory()
    with ThreadPoolExecutor(1) as outside, deadline(2), admin.lease("a.md", ttl=3) as guard:
        assert guard.lost(timeout=4) is None
        assert outside.submit(lambda: next(observer.leases()).fence).result() == guard.fence


def test_a_tool_call_has_one_deadline_for_all_its_requests(daemon, ann, monkeypatch):
    monkeypatch.setattr(adapter_client, "TOOL_SECONDS", 1)
    hasty = ann.with_retry_for(0)
    tools = {tool.name: tool for tool in function_tools(hasty)}
    with ann.watch("still/") as watch, paused(daemon):
        assert tools["memory_read"](path="wiki/a.md").startswith("Not read")
        assert not watch._async._stream.reply.done()
    with ann.watch("still/") as watch, paused(daemon):
        assert tools["memory_write"](path="wiki/b.md", text="b").startswith("Unknown whether")
        assert not watch._async._stream.reply.done()
    with ann.watch("still/") as watch, paused(daemon):
        with pytest.raises(Exception, match="memory is unavailable"):
            MemoryTool(hasty).call({"command": "view", "path": "/memories"})
        assert not watch._async._stream.reply.done()


def tool_call(number, tool, **arguments):
    call = {"name": f"memory_{tool}", "arguments": arguments}
    return {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": call}


def text_of(answer):
    return json.loads(answer)["result"]["content"][0]["text"]


@contextmanager
def mcp_on_stdio(env):
    """Gives functions that send a message to the server, and that read its next line."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with Child([BINARY, "mcp"], env=env, text=True, **pipes) as server:

        def send(message):
            print(json.dumps(message), file=server.stdin, flush=True)

        client = {"name": "test", "version": "1"}
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        send({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello})
        server.stdout.readline()
        send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        yield send, server.stdout.readline


def test_mcp_tools_end_at_their_deadline(daemon, admin, threads):
    token = daemon.add_agent("ann", "--write", "/")
    listen = [BINARY, "mcp", "--json", "--listen", "127.0.0.1:0"]
    headers = {"authorization": f"Bearer {token}", "accept": "application/json, text/event-stream"}
    with (
        mcp_on_stdio(daemon.env(MEMHOLD_TOKEN=token)) as (send, receive),
        Child(listen, stdout=subprocess.PIPE) as http,
        Memory(token=token).lease("held.md"),
    ):
        url = json.loads(http.stdout.readline())["url"]

        def post(message):
            return text_of(httpx2.post(url, json=message, headers=headers, timeout=60).text)

        try:
            assert post(tool_call(1, "write", path="a.md", text="a")).startswith("Saved")
            send(tool_call(1, "append", path="held.md", text="waits"))
            wait_until(lambda: next(admin.leases()).waiters)
            with paused(daemon):
                over_http = threads.submit(post, tool_call(2, "read", path="a.md"))
                send(tool_call(2, "read", path="a.md"))
                unread, waited = sorted(text_of(receive()) for _ in range(2))
                assert over_http.result().startswith("Failed (UNAVAILABLE)")
        finally:
            http.terminate()
    assert waited.startswith("Unknown whether it was saved") and LATE in waited
    assert unread.startswith("Failed (UNAVAILABLE)") and LATE in unread

"""`memhold mcp` through the official SDKs, and its HTTP guards."""

import json
import re
import subprocess
from functools import partial

import httpx2
import pytest

from mcp_clients import python_client, typescript_client
from memhold import Memory
from rig import BINARY, Child

CLIENTS = {
    "python-2025": partial(python_client, mode="legacy"),
    "python-2026": partial(python_client, mode="2026-07-28"),
    "typescript-2025": partial(typescript_client, major=1),
    "typescript-2026": partial(typescript_client, major=2),
}


@pytest.fixture
def url(daemon):
    allowed = ["--allow-origin", "https://app.example:443", "--allow-host", "memory.example"]
    command = [BINARY, "mcp", "--json", "--listen", "127.0.0.1:0", "--retry-for", "0", *allowed]
    with Child(command, stdout=subprocess.PIPE) as server:
        yield json.loads(server.stdout.readline())["url"]
        server.terminate()
    assert server.returncode == 0


def value_of(name, reply):
    return re.findall(rf"^{name}: (\S+)$", reply, re.MULTILINE)[-1]


@pytest.mark.parametrize("transport", ["stdio", "http", "daemon"])
@pytest.mark.parametrize("sdk", CLIENTS)
def test_each_sdk_lists_and_calls_every_tool(daemon, admin, url, sdk, transport):
    token = daemon.add_agent("ann", "--write", "wiki/")
    urls = {"http": url, "daemon": f"{daemon.address}/mcp"}
    with CLIENTS[sdk](token, urls.get(transport)) as (names, call):
        called = set()

        def ok(tool, **arguments):
            called.add(f"memory_{tool}")
            text, is_error = call(f"memory_{tool}", **arguments)
            assert not is_error, text
            return text

        ok("write", path="wiki/db.md", text="# Café\n")
        stale = value_of("base", ok("read", path="wiki/db.md"))
        ok("append", path="wiki/db.md", text="port 5432", section="Ports")
        ok("edit", path="wiki/db.md", old_text="5432", new_text="6543")
        assert "wiki/db.md (yours)" in ok("search", query="6543")
        assert "wiki/db.md: changed 3 times by ann" in ok("changes")
        assert "wiki/db.md:" in ok("grep", pattern=r"port \d+")
        assert "Ports: port 6543" in ok("table", folder="wiki")
        assert "-port 5432" in ok("history", path="wiki/db.md")
        text, is_error = call("memory_write", path="wiki/db.md", text="lost", base=stale)
        assert is_error and "+port 6543" in text

        proposal = '{"kind": "append", "path": "wiki/db.md", "text": "proposed"}'
        number = str(daemon.cli("propose", "-m", "why", stdin=proposal)[0]["id"])
        base = value_of("base", ok("review", id=number))
        ok("review", id=number, decision="accept", base=base)
        assert admin.get("wiki/db.md").content.endswith("port 6543\nproposed")

        ok("delete", path="wiki/db.md", base=value_of("base", ok("read", path="wiki/db.md")))
        assert daemon.cli("ls") == []
        assert called == set(names)


def post(url, token, tool="memory_append", **headers):
    params = {"name": tool, "arguments": {"path": "wiki/a.md", "text": "x"}}
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    headers["accept"] = "application/json, text/event-stream"
    if token:
        headers["authorization"] = f"Bearer {token}"
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    return httpx2.post(url, json=body, headers=headers, timeout=60)


def test_http_needs_a_live_token_and_a_known_origin_and_host(daemon, admin, url):
    token = daemon.add_agent("ann", "--write", "wiki/")
    for wrong in [None, "memhold_" + "0" * 64]:
        refused = post(url, wrong)
        assert (refused.status_code, refused.headers["www-authenticate"]) == (401, "Bearer")
    for origin in ["https://other.example", "null", "http://localhost.other.example"]:
        assert post(url, token, origin=origin).status_code == 403
    assert post(url, token, host="other.example").status_code == 403
    assert daemon.cli("ls") == []

    for headers in [{"origin": "https://app.example"}, {"host": "memory.example"}, {}]:
        assert post(url, token, memhold_session="run%207", **headers).status_code == 200
    writers = {(event["agent"], event["session"]) for event in daemon.cli("history", "wiki/a.md")}
    assert writers == {("ann", "run 7")}
    daemon.cli("agent", "revoke", "ann")
    assert post(url, token, memhold_session="run%207").status_code == 401
    assert admin.get("wiki/a.md").content == "x\nx\nx"


def test_the_daemons_own_route_has_the_same_guards(daemon, admin):
    token, url = daemon.add_agent("ann", "--write", "wiki/"), f"{daemon.address}/mcp"
    for wrong in [None, "memhold_" + "0" * 64]:
        refused = post(url, wrong)
        assert (refused.status_code, refused.headers["www-authenticate"]) == (401, "Bearer")
    assert post(url, token, origin="https://other.example").status_code == 403
    assert post(url, token, host="other.example").status_code == 403
    assert post(url, token, memhold_session="run%207").status_code == 200
    assert [(it.agent, it.session) for it in admin.history("wiki/a.md")] == [("ann", "run 7")]
    daemon.cli("agent", "revoke", "ann")
    assert post(url, token, memhold_session="run%207").status_code == 401


def test_http_keeps_agents_apart_and_rides_out_a_restart(daemon, url):
    tokens = [daemon.add_agent(name, "--write", "wiki/") for name in ["ann", "ben"]]
    with python_client(tokens[0], url) as (_, ann), python_client(tokens[1], url) as (_, ben):
        ann("memory_append", path="wiki/a.md", text="first")
        ben("memory_read", path="wiki/a.md")
        daemon.kill()
        text, is_error = ann("memory_search")
        assert is_error and "unavailable" in text
        daemon.start()
        Memory(token=tokens[0]).append("wiki/a.md", "second")
        assert "Changed since" not in ann("memory_search")[0]
        assert "Changed since you read it:\n- wiki/a.md" in ben("memory_search")[0]
        assert "kept as proposal" in ben("memory_append", path="wiki/a.md", text="mine")[0]

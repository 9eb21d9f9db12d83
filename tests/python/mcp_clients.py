"""The official MCP client SDKs behind one blocking face: the tools' names, and a call."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from rig import BINARY, ROOT, TARGET, Child


@contextmanager
def python_client(token, url=None, mode="auto"):
    """Over stdio without a URL."""
    if url:
        http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=60)
        server = streamable_http_client(url, http_client=http)
    else:
        env = {**os.environ, "MEMHOLD_TOKEN": token}
        server = StdioServerParameters(command=str(BINARY), args=["mcp"], env=env)
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server, mode=mode)) as client,
    ):

        def call(name, **arguments):
            result = portal.call(client.call_tool, name, arguments)
            return result.content[0].text, bool(result.is_error)

        yield [tool.name for tool in portal.call(client.list_tools).tools], call


def install_typescript_sdk():
    source, folder = ROOT / "tests/typescript", TARGET / "typescript"
    wanted, stamp = (source / "package-lock.json").read_text(), folder / "installed"
    shutil.copytree(source, folder, dirs_exist_ok=True)
    if not stamp.exists() or stamp.read_text() != wanted:
        subprocess.run(["npm", "ci", "--ignore-scripts", "--no-audit"], cwd=folder, check=True)
        stamp.write_text(wanted)
    return folder


@contextmanager
def typescript_client(token, url=None, major=2):
    target = ["http", url] if url else ["stdio", BINARY]
    with Child(
        ["node", install_typescript_sdk() / "relay.mjs", str(major), *target],
        env={**os.environ, "MEMHOLD_TOKEN": token},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as relay:

        def call(name, **arguments):
            print(json.dumps([name, arguments]), file=relay.stdin, flush=True)
            return tuple(json.loads(relay.stdout.readline()))

        yield json.loads(relay.stdout.readline()), call
    assert relay.returncode == 0

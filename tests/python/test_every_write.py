"""Every route by which a page changes, against every guard, and what the log says of it."""

import json
import re
import secrets
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import httpx2
import pytest
from anthropic.lib.tools import ToolError

from memhold import Change, Memory, Refusal, Secret, Turn
from memhold._adapters import client as adapter_client
from memhold.anthropic import MemoryTool
from memhold.langgraph import MemholdStore
from memhold.tools import function_tools
from rig import BINARY, Child, Daemon

# Made up, and put together here so that no scanner takes this file for a leak.
KEY = "ghp_" + "A7B3C9D1E5F0" * 3


@contextmanager
def store(folders, *flags):
    """With flags, a second daemon follows the first, and is the one that routes call."""
    with ExitStack() as ending:
        daemons = []
        for _ in range(2 if flags else 1):
            daemons.append(Daemon(folders.mktemp("data"), *flags))
            ending.callback(daemons[-1].kill)
        admin, ann = (Memory(data=daemons[0].data, act_as=name) for name in ["admin", "ann"])
        admin.add_agent("ann"), admin.add_agent("ben")
        # So that a route can put a key into a page's past, or into a proposal.
        daemons[0].cli("folder", "set", "/", "--allow-secrets")
        yield daemons[0], daemons[-1].address, admin, ann


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    with store(tmp_path_factory) as started:
        yield started


@pytest.fixture(scope="module")
def follower(tmp_path_factory, database):
    with store(tmp_path_factory, "--postgres", database, "--log", "every-write") as started:
        yield started


class Scene:
    """A folder of ann's with one page. A route brings `text` into it, with admin acting as ann."""

    text = f"{KEY} {'and more ' * 30}\n"

    def __init__(self, store, files):
        (self.daemon, address, self.admin, self.ann), self.files = store, files
        self.name = secrets.token_hex(4)
        self.folder, self.path = f"{self.name}/", f"{self.name}/page.json"
        self.env = {"MEMHOLD_ADDR": address, "MEMHOLD_AS": "ann", "MEMHOLD_SESSION": self.name}
        self.env["MEMHOLD_TOKEN"] = (self.daemon.data / "admin.token").read_text().strip()
        self.admin.assign(self.folder, "ann")
        MemholdStore(self.ann, folder="/").put((self.name,), "page", {"said": "one"})
        self.base = self.ann.get(self.path).revision

    def set(self, *flags):
        self.daemon.cli("folder", "set", self.folder, *flags)

    def cli(self, *words, stdin=""):
        command, env = [BINARY, *map(str, words)], self.daemon.env(**self.env)
        subprocess.run(command, env=env, input=stdin, text=True, capture_output=True)

    def post(self, action, **fields):
        link = self.daemon.cli("console", **self.env)[0]["url"]
        # It is plain HTTP, and loading the authorities is slow.
        with httpx2.Client(base_url=self.env["MEMHOLD_ADDR"], verify=False) as web:
            home = web.get(link, follow_redirects=True)
            secret = re.search(r'name="secret" value="(\w+)"', home.text)[1]
            assert web.post(action, data={"secret": secret, **fields}).status_code == 303

    def mcp(self, tool, **arguments):
        client = {"name": "test", "version": "1"}
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with Child([BINARY, "mcp"], env=self.daemon.env(**self.env), **pipes) as server:
            for method, params in [
                ("initialize", hello),
                ("tools/call", {"name": tool, "arguments": arguments}),
            ]:
                call = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
                print(json.dumps(call), file=server.stdin, flush=True)
                assert "result" in json.loads(server.stdout.readline())


def in_the_past(s):
    s.old = s.ann.append(s.path, s.text).revision
    s.base = s.ann.with_session(s.folder).edit(s.path, s.text, "").revision


def to_undo(s):
    in_the_past(s)
    s.admin.set_grants("ann", {s.folder: "manage"})


def elsewhere(s):
    s.ann.delete(s.path, base=s.base)
    s.base = s.ann.create(f"agents/ann/{s.name}", s.text).revision


def proposed(s):
    s.id = s.admin.propose([Change.append(s.path, s.text)], reason="why").id
    # So that accepting it is a merge.
    s.ann.edit(s.path, '"one"', '"two"')
    s.shown = s.admin.review(s.id).digest


def in_a_file(s):
    s.daemon.cli("export", s.files, "--from", s.folder)
    (s.files / "page.json").write_text(s.text)


def appends(s, *paths):
    return json.dumps([{"kind": "append", "path": path, "text": s.text} for path in paths])


def memory_tool(s):
    edit = {"path": "/memories/page.json", "old_str": '"one"', "new_str": s.text}
    MemoryTool(folder=s.folder).call({"command": "str_replace", **edit})


def langgraph(s):
    MemholdStore(folder="/", overwrite_unread=True).put((s.name,), "page", {"said": s.text})


def function_tool(s):
    {it.name: it for it in function_tools()}["memory_append"]({"path": s.path, "text": s.text})


# By what must be prepared first. The command line commits on the stream, and Python in unary calls.
ROUTES = {
    lambda s: None: {
        "put": lambda s: s.cli("put", s.path, "--base", s.base, stdin=s.text),
        "append": lambda s: Memory().append(s.path, s.text),
        "edit": lambda s: s.cli("edit", s.path, '"one"', s.text),
        "commit": lambda s: s.cli("commit", stdin=appends(s, f"agents/ann/{s.name}", s.path)),
        "rm": lambda s: s.cli("rm", s.path, "--base", s.base),
        "mcp": lambda s: s.mcp("memory_append", path=s.path, text=s.text),
        **{route.__name__: route for route in [memory_tool, langgraph, function_tool]},
    },
    elsewhere: {"mv": lambda s: s.cli("mv", f"agents/ann/{s.name}", s.path, "--base", s.base)},
    in_a_file: {
        "import": lambda s: s.cli("import", s.files),
        "sync": lambda s: s.cli("sync", s.files, "--once"),
    },
    in_the_past: {
        "revert": lambda s: s.cli("revert", s.path, "--to", s.old, "--base", s.base),
        "console_revert": lambda s: s.post("/revert", path=s.path, to=s.old, base=s.base),
    },
    to_undo: {
        "undo": lambda s: s.cli("undo", "--of-session", s.folder, "--apply"),
        "console_undo": lambda s: s.post("/undo", session=s.folder, pin=s.base),
        "propose_accept": lambda s: s.cli("propose", "--accept", "-mwhy", stdin=appends(s, s.path)),
    },
    proposed: {
        "accept": lambda s: s.cli("proposal", "accept", s.id),
        "python_accept": lambda s: Memory().accept(s.id),
        "console_accept": lambda s: s.post("/decide", id=s.id, decision="accept", shown=s.shown),
        "mcp_accept": lambda s: s.mcp("memory_review", id=s.id, decision="accept", base=s.shown),
    },
}
STEPS = {name: (first, act) for first, routes in ROUTES.items() for name, act in routes.items()}


def hand_over(s):
    s.admin.assign(s.folder, "ben")
    s.admin.set_grants("ann", {s.folder: "write"})


def lease(s):
    return s.daemon.cli("--as", "ann", "lease", "acquire", s.path, "--ttl", "1h")[0]["fence"]


def inherit_fence(s):
    """As `lease run` and `pool work` pass it to their command."""
    s.env |= {"MEMHOLD_PATH": s.path, "MEMHOLD_FENCE": str(lease(s))}


def lose_lease(s):
    inherit_fence(s)
    s.admin.break_lease(s.path)


# What is put in the way, and the reason for which it refuses.
GUARDS = {
    "nothing": (lambda s: None, None),
    "owner": (hand_over, "NOT_OWNER"),
    "lease": (lease, "LEASE_HELD"),
    "own_lease": (inherit_fence, None),
    "dead_fence": (lose_lease, "LEASE_LOST"),
    "lease_required": (lambda s: s.set("--require-leases"), "LEASE_REQUIRED"),
    "secret": (lambda s: s.set("--allow-secrets=false"), "SECRET"),
    "size_cap": (lambda s: s.set("--max-page-bytes", "10"), "TOO_LARGE"),
}
# The routes that rightly come to another reason or kind of event. `None` is a change.
OTHERWISE = [
    ("owner", "accept python_accept console_accept mcp_accept", "NOT_FOUND"),
    ("owner", "propose_accept", "FORBIDDEN"),
    ("owner", "console_revert", "propose"),
    ("secret", "rm", None),
    ("size_cap", "rm", None),
    # These take a lease by themselves.
    ("lease_required", "mcp mcp_accept import sync memory_tool langgraph function_tool", None),
    # A manager's act needs none.
    ("lease_required", "undo console_undo propose_accept", None),
]
NO_FENCE = "undo console_revert console_undo console_accept"
LEFT_OUT = [
    # These wait ten seconds for it.
    ("lease", "mcp mcp_accept"),
    # `own_lease` shows that these get through.
    ("nothing", "put append edit commit rm mv revert memory_tool langgraph function_tool"),
    # An undo leaves out what its caller does not manage, and skips a leased page.
    ("owner", "undo console_undo"),
    ("lease", "undo console_undo"),
    # These present no fence.
    ("own_lease", NO_FENCE),
    ("dead_fence", NO_FENCE),
]
REASONS = {(route, guard): why for guard, (_, why) in GUARDS.items() for route in STEPS}
REASONS |= {(route, guard): why for guard, routes, why in OTHERWISE for route in routes.split()}
for guard, routes in LEFT_OUT:
    for route in routes.split():
        del REASONS[route, guard]
# These go through a follower, which passes on the stream, unary calls and forms.
RELAYED = ["put", "append", "console_accept"]
CELLS = [("follower" if route in RELAYED else "alone", route, guard) for route, guard in REASONS]


@pytest.mark.parametrize(("where", "route", "guard"), CELLS)
def test_each_guard_holds_and_the_log_says_who(request, tmp_path, monkeypatch, where, route, guard):
    s = Scene(request.getfixturevalue(where), tmp_path / "files")
    (prepare, act), (put_in_the_way, _) = STEPS[route], GUARDS[guard]
    prepare(s)
    put_in_the_way(s)
    before = s.admin.status().revision
    monkeypatch.setattr(adapter_client, "LEASE_WAIT_SECONDS", 0)
    for name, value in s.env.items():
        monkeypatch.setenv(name, value)
    with suppress(Refusal, ToolError):
        act(s)

    # Without the counts of earlier scenes' refusals, which come up to ten seconds late.
    events = [it for it in s.daemon.cli("log", "--since", str(before)) if "last_repeat" not in it]
    ((agent, via, session),) = {(it["agent"], it["via"], it["session"]) for it in events}
    assert (agent, via) == ("ann", "admin")
    assert session.startswith("console-" if "console" in route else s.name)
    reason = REASONS[route, guard]
    assert any("page_id" in it for it in events) == (reason is None)
    assert reason is None or reason in [it.get("reason", it["kind"]) for it in events]
    assert KEY not in json.dumps(events)


def test_a_key_outside_the_text_is_refused_and_logged(daemon, admin):
    admin.create("a.md", f"id AKIA{KEY[4:20]}Z\n")
    for attempt in [
        lambda: admin.append("a.md", "more", message=KEY),
        lambda: admin.create(f"{KEY}.md", ""),
        lambda: admin.promote("a.md", KEY),
        lambda: admin.propose([Change.append("a.md", "more")], reason=KEY),
        lambda: admin.edit("a.md", "Z\n", "\n"),
    ]:
        with pytest.raises(Secret):
            attempt()
    logged = daemon.cli("log", "--kind", "refusal")
    assert [it["action"] for it in logged] == ["commit", "promote", "propose", "edit"]
    assert {it["reason"] for it in logged} == {"SECRET"} and KEY not in json.dumps(logged)


def test_a_source_that_holds_a_key_is_masked_and_can_grow(admin):
    turns = [Turn("user", KEY), Turn("result", "x " * (32 * 1024 - 5) + KEY)]
    admin.add_source("talk", turns)
    assert admin.add_source("talk", [*turns, Turn("user", "more")]).turns == 4
    assert not any(KEY[-12:] in it.turn.text for it in admin.turns("talk"))


def test_a_new_file_gets_the_lease_that_its_folder_requires(daemon, admin, tmp_path):
    daemon.cli("folder", "set", "/", "--require-leases")
    (tmp_path / "files").mkdir()
    (tmp_path / "files/a.md").write_text("new")
    daemon.cli("sync", tmp_path / "files", "--once")
    assert admin.get("a.md").content == "new" and not list(admin.proposals())


def test_a_page_that_cannot_be_cleaned_does_not_stop_its_worker(daemon, admin):
    admin.create("work/a.md", "first")
    admin.offer(["work/a.md", "work/b.md"], max_attempts=2)
    with admin.next_claim("work/") as claim:
        admin.append("work/a.md", "half done")
        daemon.cli("purge", "work/a.md")
        claim.give_back()
    daemon.cli("pool", "work", "work/", "--clean", "--", "true")
    assert [work.state for work in admin.work("work/")] == ["failed", "done"]


def test_an_undo_by_one_who_manages_nothing_is_refused_and_logged(daemon, ann):
    ann.create("wiki/a.md", "text")
    with pytest.raises(AssertionError, match="FORBIDDEN"):
        daemon.cli("--as", "ann", "undo", "--of-agent", "ann", "--apply")
    assert [it["action"] for it in daemon.cli("log", "--kind", "refusal")] == ["undo"]

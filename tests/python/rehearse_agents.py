"""The real coding agents, set up by `memhold setup` and run against a scripted model.

tests/agents runs this as root, in namespaces that have no way out.
"""

import json
import os
import re
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from agent_fixtures import keep_fixtures
from coding_agents import AGENTS, ClaudeCode, Codex, Opencode, write
from memhold import Memory
from people import DAEMON_HOST, Person, machines
from rig import BINARY, ROOT, Daemon, wait_until
from streaming_model import PARENTS_PROMPT, TASK, StreamingModel

BRIEF = "Your long-term memory"
CONVENTION = "We rebase, and never merge."
TOOLS = [tool["name"] for tool in json.loads((ROOT / "proto/tools.json").read_text())["tools"]]
each_agent = pytest.mark.parametrize("agent", AGENTS, ids=lambda agent: agent.name)


@pytest.fixture(scope="session")
def root():
    with machines() as root:
        yield root


@pytest.fixture
def model():
    with StreamingModel() as model:
        yield model


def invite(name):
    return subprocess.check_output([BINARY, "invite", name, "--write", "team/"], text=True).strip()


@pytest.fixture
def member(root, model, admin):
    """Makes Ann, who has joined and has a repository, with the given agent."""

    def member(agent):
        admin.create("team/git.md", CONVENTION)
        ann = Person(root, "ann", agent, model)
        ann.run("memhold", "join", invite("ann"))
        ann.begin_repository("shop")
        return ann

    return member


def append(path, text):
    return ("memory_append", {"path": path, "text": text})


def note(place, text):
    """A step that writes where the brief says that such notes go."""
    folder = re.compile(f"{place} in (\\S+?/)(?: and|\\\\n)")
    return (
        "memory_append",
        lambda request: {"path": folder.search(request)[1] + "notes.md", "text": text},
    )


def base(request):
    return re.findall(r"base: ([\w.-]+)", request)[-1]


@each_agent
def test_the_brief_reaches_the_model_and_every_tool_works(member, admin, agent):
    ann, page = member(agent), "agents/ann/a.md"
    ann.run("memhold", "setup", agent.name, "--upload-transcripts", folder="shop")
    steps = [
        ("memory_write", {"path": page, "text": "A quokka.\n"}, "Saved: created"),
        (*append(page, "A wombat."), "Saved: added to"),
        (
            "memory_edit",
            {"path": page, "old_text": "wombat", "new_text": "numbat"},
            "Saved: edited",
        ),
        ("memory_search", {"query": "numbat"}, "A numbat."),
        ("memory_grep", {"pattern": "quok+a"}, "A quokka."),
        ("memory_table", {"folder": "agents/ann/"}, "A quokka."),
        ("memory_history", {"path": page}, "by ann"),
        ("memory_changes", {}, "changed 3 times"),
        ("memory_review", {}, "No proposal"),
        ("memory_read", {"path": page}, "base: "),
        ("memory_delete", lambda request: {"path": page, "base": base(request)}, "Saved: deleted"),
    ]
    assert sorted(tool for tool, *_ in steps) == sorted(TOOLS)
    requests = ann.prompt("Note the animals.", [step[:2] for step in steps], folder="shop")
    assert requests[0].count(BRIEF) == 1 and CONVENTION in requests[0]
    for (tool, _, reply), before, after in zip(steps, requests, requests[1:], strict=False):
        assert after.count(reply) > before.count(reply), (tool, after[-3000:])

    [session] = {payload["session_id"] for payload in ann.payloads()}
    assert [(event.agent, event.session) for event in admin.history(page)] == [("ann", session)] * 4
    [source] = wait_until(lambda: ann.ask("source", "ls"))
    assert (source["session"], source["format"]) == (session, agent.name)
    turns = ann.ask("source", "show", str(source["id"]), "--turns")
    assert [turn["text"].strip('"') for turn in turns if turn.get("kind") == "user"] == [
        "Note the animals."
    ]
    for kind in ["call", "result"]:
        tools = [turn["tool"] for turn in turns if turn.get("kind") == kind]
        assert [re.search("memory_.*", tool)[0] for tool in tools] == [step[0] for step in steps]


@each_agent
def test_a_subagent_gets_the_brief_and_a_resumed_session_what_changed(member, admin, agent):
    ann = member(agent)
    ann.run("memhold", "setup", agent.name, "--upload-transcripts", folder="shop")
    ann.model.subagent_script = [
        append("agents/ann/sub.md", "From the subagent."),
        *agent.subagent_end,
    ]
    script = [
        agent.subagent,
        *agent.wait_for_subagent,
        append("agents/ann/own.md", "From the parent."),
    ]
    ann.prompt(PARENTS_PROMPT, script, folder="shop")
    first = ann.model.subagent_requests[0]
    assert first.count(BRIEF) == 1 and CONVENTION in first

    admin.append("team/git.md", "Node 22 is the floor.")
    [request, _] = ann.prompt(
        "Go on.", [append("agents/ann/own.md", "Later.")], folder="shop", resumes=True
    )
    # Gemini CLI replays the call that started the subagent, with the brief that was put in it.
    in_calls = request.count(f"</memhold-brief>\\n\\n{TASK}")
    assert request.count(BRIEF) - in_calls == 1 and PARENTS_PROMPT in request
    assert (
        request.count("team/git.md: changed by admin") == 1 and "Node 22 is the floor." in request
    )
    session = ann.payloads()[0]["session_id"]
    assert [event.session for event in admin.changes("agents/ann/")] == [session] * 3
    wait_until(lambda: [source["session"] for source in ann.ask("source", "ls")] == [session] * 2)
    if os.environ["UPDATE_GOLDENFILES"]:
        keep_fixtures(ann)


@each_agent
def test_one_person_needs_no_daemon_and_no_token(root, model, agent):
    ann = Person(root, "ann", agent, model)
    ann.variables["XDG_DATA_HOME"] = f"{ann.home}/elsewhere"
    ann.begin_repository("shop")
    ann.run("memhold", "setup", agent.name, folder="shop")
    ann.run("git", "worktree", "add", "--quiet", "../fix", folder="shop")
    try:
        ann.prompt("Note it.", [append("agents/ann-shop/a.md", "x")], folder="shop")
        requests = ann.prompt("Note more.", [append("agents/ann-shop/a.md", "y")], folder="fix")
        assert "- agents/ann-shop/a.md" in requests[0] and "Saved: added to" in requests[1]
    finally:
        ann.run("memhold", "stop")


def test_claude_code_has_the_personal_flags_that_the_committed_file_lacks(
    root, model, daemon, admin
):
    ann = Person(root, "ann", ClaudeCode(), model)
    write(ann.home / "token", admin.add_agent("scout"))
    ann.begin_repository("shop")
    flags = ["--addr", daemon.address, "--token-file", "../token"]
    ann.run("memhold", "setup", "claude-code", *flags, folder="shop")
    assert ann.run("git", "status", "--porcelain", folder="shop") == "?? .mcp.json\n"
    assert "token" not in (ann.home / "shop/.mcp.json").read_text()
    ann.prompt("Note it.", [append("agents/scout/a.md", "x")], folder="shop")
    assert admin.get("agents/scout/a.md").owner == "scout"


@pytest.mark.parametrize(
    "folder", ["shop", "/".join(["a-long-name-é" * 4] * 5)], ids=["short", "long"]
)
def test_setup_imports_the_folder_in_which_claude_code_keeps_its_memory(member, admin, folder):
    ann = member(ClaudeCode())
    ann.begin_repository(folder)
    [request] = ann.prompt("Hello.", folder=folder)
    memory = Path(re.search(r"/\S+?/\.claude/projects/[\w-]+/memory", request)[0])
    write(memory / "port.md", "The port is 8081.")
    ann.run("memhold", "setup", "claude-code", "--yes", folder=folder)
    [request] = ann.prompt("Hello again.", folder=folder)
    assert "port.md: The port is 8081." in request and str(memory) not in request


PLUGIN_STEPS = {
    "claude-code": ("claude plugin marketplace add", "claude plugin install memhold@memhold"),
    "codex": ("codex plugin marketplace add", "codex plugin add memhold@memhold"),
}


@pytest.mark.parametrize("agent", [ClaudeCode(), Codex()], ids=lambda agent: agent.name)
def test_the_plugin_folder_does_without_setup(member, admin, agent):
    ann, (add, install) = member(agent), PLUGIN_STEPS[agent.name]
    ann.run(*add.split(), shutil.copytree(ROOT / "client/plugin", ann.home / "plugin"))
    ann.run(*install.split())
    flags = ["--allowedTools", "mcp__plugin_memhold_memhold"] if agent.name == "claude-code" else []
    requests = ann.prompt("Note it.", [append("agents/ann/a.md", "x")], folder="shop", flags=flags)
    assert requests[0].count(BRIEF) == 1 and CONVENTION in requests[0]
    [event] = admin.history("agents/ann/a.md")
    assert event.session == ann.payloads()[0]["session_id"]


def ways_to_read(page, word):
    folder = page.rpartition("/")[0]
    lines = [
        *(f"{command} {page}" for command in ["get", "history", "blame", "diff", "links", "trace"]),
        *(f"{command} {word}" for command in ["search", "grep", "source search"]),
        *(
            f"{command} {place}"
            for command in ["ls", "table", "brief", "changes"]
            for place in ["/", folder]
        ),
        *[
            "log",
            "owners",
            "promotions",
            "source ls",
            "source show 1 --turns",
            "source show 2 --turns",
        ],
        *[
            "export files",
            "export history --git --private",
            "backup copy",
            f"--as admin get {page}",
        ],
    ]
    return [line.split() for line in lines]


def test_three_people_on_hosts_of_their_own_share_two_repositories(root, tmp_path):
    with StreamingModel(DAEMON_HOST) as model, ExitStack() as stack:
        daemon = Daemon(tmp_path / "data", "--tls-auto", listen=f"{DAEMON_HOST}:7411")
        stack.callback(daemon.kill)
        with Memory() as admin:
            admin.create("team/git.md", CONVENTION)
        people = zip(["ann", "bob", "cy"], [ClaudeCode(), Codex(), Opencode()], strict=True)
        ann, bob, cy = [
            stack.enter_context(Person(root, *it, model).on_own_host()) for it in people
        ]
        for name in ["shop", "clinic"]:
            ann.begin_repository(name)
            ann.run("git", "bundle", "create", f"../{name}.bundle", "--all", folder=name)
            for person in [bob, cy]:
                shutil.copy(ann.home / f"{name}.bundle", person.home)
                person.run("git", "clone", "--quiet", f"{name}.bundle", f"my-{name}")
        for person, folder in [(ann, "shop"), (bob, "my-shop"), (cy, "my-clinic")]:
            assert "https://" in person.run("memhold", "join", invite(person.name))
            person.run("memhold", "setup", person.agent.name, "--upload-transcripts", folder=folder)

        private, shared = "your private notes", "what teammates should know"
        assert CONVENTION in bob.prompt("Hello.", [note(private, "A wombat.")], folder="my-shop")[0]
        ann.prompt(
            "Note these.",
            [note(shared, "The port is 8081."), note(private, "A quokka.")],
            folder="shop",
        )
        [request] = bob.prompt("Go on.", folder="my-shop", resumes=True)
        assert "The port is 8081." in request and "quokka" not in request
        [request] = cy.prompt("Hello.", folder="my-clinic")
        assert CONVENTION in request and "8081" not in request
        [request] = cy.prompt("Hello.", folder="my-shop")
        assert "The port is 8081." in request

        for owner, other, word, folder in [
            (ann, bob, "quokka", "my-shop"),
            (bob, ann, "wombat", "shop"),
        ]:
            [hit] = owner.ask("search", word)
            page, stem = hit["path"], word[:-1]
            for words in ways_to_read(page, word):
                done = other.attempt("memhold", *words)
                assert done.returncode != 2 and f"A {word}" not in done.stdout + done.stderr, words
                assert page in words or page not in done.stdout, words
            steps = [
                ("memory_search", {"query": word}),
                ("memory_grep", {"pattern": stem}),
                ("memory_table", {"folder": "agents/"}),
                *((tool, {"path": page}) for tool in ["memory_read", "memory_history"]),
            ]
            assert f"A {word}" not in other.prompt("Look.", steps, folder=folder)[-1]
            assert other.attempt("grep", "-r", f"A {word}", ".").returncode == 1
            assert (
                other.attempt("cat", f"{owner.home}/.config/memhold/profile.json").returncode == 1
            )

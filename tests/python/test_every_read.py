"""Every way to read, tried by every kind of caller from whom `team/vault/` is hidden.

Names, texts, messages and session labels in that folder hold the word "canary", and no question
does. Admin must see the word by each way, so a way that shows nothing at all fails too.

A question starts with the method of `Caller` that puts it. `$name` is a number that `fill` returns.
"""

import json
import os
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import httpx2
import pytest
from anthropic.lib.tools import ToolError

from mcp_clients import python_client
from memhold import Change, Exists, Memory, Refusal, Turn
from memhold.anthropic import MemoryTool
from memhold.langgraph import MemholdStore
from memhold.tools import function_tools
from rig import BINARY, Daemon

PLAN, OUT, LAST = "team/vault/plan.md", "team/open/out.md", "team/open/last.md"
GRANTS = {
    "reader": {"team/vault/": "none"},
    "manager": {"team/": "manage", "team/vault/": "none"},
    "sibling": {"/": "none", "team/open/": "manage"},
    # It owns one page in the vault.
    "tenant": {"team/vault/": "none"},
    # It adds `deputy` with the same grant, and then loses the vault.
    "chief": {"team/": "manage"},
    # It loses its token after it has signed in.
    "revoked": {"team/": "manage"},
}


def fill(daemon, admin, is_private):
    """Returns the numbers that the questions need."""
    hidden = admin.with_session("canary")
    hidden.add_agent("clerk", grants={"team/vault/canary/": "write"})
    hidden.assign("team/vault/own.md", "tenant")
    hidden.create(PLAN, "---\ndescription: canary\n---\nA fact: [[canary-gone]]\n")
    hidden.create("team/vault/canary.md", "---\nname: nick\n---\nA fact: [[start]], [[canary 2]]\n")
    hidden.create("team/vault/canary 2.md", "")
    gone = hidden.create("team/vault/canary 3.md", "")
    hidden.delete(gone.path, base=gone.revision)
    hidden.promote(PLAN, "canary line")
    MemholdStore(hidden, folder="team/").put(("vault", "canary"), "item", {"fact": "canary"})
    turns = [Turn("user", "a canary fact")]
    source = hidden.add_source("canary", turns, session="monday").id
    hidden.append(PLAN, "a canary fact", cite=source, message="canary")
    daemon.cli("--session", "canary", "lease", "acquire", PLAN, "--ttl", "1h")
    daemon.cli("--session", "canary", "get", PLAN)
    daemon.cli("folder", "set", "team/vault/", "--max-page-bytes", "4000")
    if is_private:
        daemon.cli("folder", "set", "team/vault/", "--private")
    else:
        hidden.offer(["team/vault/work/canary.md", "team/vault/canary/work.md"])

    admin.create("team/open/start.md", "A fact: [[nick]], [[plan]]\n")
    early = hidden.create("team/vault/canary-out.md", "A canary fact\n", message="canary").revision
    hidden.promote("team/vault/canary-out.md", "canary line that moved")
    base = hidden.replace("team/vault/canary-out.md", "A fact\n", base=early).revision
    admin.move("team/vault/canary-out.md", OUT, base=base, message="canary")
    base = admin.create("team/open/in.md", "A fact\n").revision
    admin.move("team/open/in.md", "team/vault/canary-in.md", base=base, message="canary")
    hidden.append("team/vault/canary-in.md", "A canary fact")
    admin.with_session("monday").get("team/open/start.md")
    admin.with_session("monday").create("team/vault/canary-later.md", "")

    quoted = Change.append(PLAN, "canary fact", cite=source)
    proposal = admin.propose([Change.append(OUT, "More"), quoted], reason="canary").id

    both = [Change.append(f"team/{it}.md", "More") for it in ["open/both", "vault/canary-both"]]
    admin.commit(both, message="canary")
    admin.add_agent("writer", grants={"team/": "write"})
    with Memory(act_as="writer") as writer:
        for last in [both[1], Change.edit("team/vault/canary.md", "absent", "")]:
            with pytest.raises(Refusal):
                writer.commit([both[0], last], message="canary", or_propose=True)

    base = hidden.create("team/vault/canary-b.md", "").revision
    hidden.promote("team/vault/canary-b.md", "canary line that went")
    admin.move("team/vault/canary-b.md", "team/open/b.md", base=base)
    admin.append("team/open/b.md", "More")
    admin.with_session("tidy").demote("team/open/b.md")
    admin.promote("team/open/both.md", "A line")
    demote = json.dumps({"kind": "demote", "path": OUT})
    (demotion,) = daemon.cli("--as", "reader", "propose", "-mwhy", stdin=demote)
    admin.reject(demotion["id"])
    admin.create(LAST, "")
    return {"early": early, "source": source, "proposal": proposal, "demotion": demotion["id"]}


class Caller:
    """One agent and its ways in. Each way returns all that it was told, a refusal included."""

    def __init__(self, daemon, token, stack):
        self.env = daemon.env(MEMHOLD_TOKEN=token)
        self.memory = stack.enter_context(Memory(token=token))
        self.web = stack.enter_context(httpx2.Client(base_url=daemon.address))
        assert "set-cookie" in self.web.post("/sign-in", data={"token": token}).headers
        _, self.call_tool = stack.enter_context(python_client(token))

    def ask(self, question):
        way, _, rest = question.partition(" ")
        try:
            return getattr(self, way)(rest)
        except (Refusal, ToolError) as refusal:
            return f"{refusal} {vars(refusal)}"

    def memhold(self, line, stdin=""):
        """Also returns the files that the command wrote."""
        with TemporaryDirectory() as folder:
            command = [BINARY, "--json", *shlex.split(line)]
            options = {"env": self.env, "cwd": folder, "capture_output": True, "text": True}
            done = subprocess.run(command, input=stdin, **options)
            assert done.returncode in (0, 1), done.stderr
            files = [(it, it.read_bytes()) for it in Path(folder).rglob("*") if it.is_file()]
        return f"{done.stdout}{done.stderr}{files}"

    def hook(self, event):
        return self.memhold(f"hook {event}", stdin='{"session_id": "window"}')

    def watch(self, folder):
        with self.memory.watch(folder, since=0) as events:
            return repr(list(takewhile(lambda event: event.path != LAST, events)))

    def console(self, url):
        return self.web.get(url).text

    def mcp(self, call):
        name, arguments = call.split(" ", 1)
        return self.call_tool(name, **json.loads(arguments))[0]

    def function(self, call):
        name, arguments = call.split(" ", 1)
        return next(tool for tool in function_tools(self.memory) if tool.name == name)(arguments)

    def anthropic(self, path):
        return MemoryTool(self.memory, folder="team/").call({"command": "view", "path": path})

    def langgraph(self, query):
        store = MemholdStore(self.memory, folder="team/")
        return repr([store.search((), query=query), store.search(()), store.list_namespaces()])


def hide_by_grants(admin):
    tokens = {name: admin.add_agent(name, grants=GRANTS[name]) for name in GRANTS}
    with Memory(token=tokens.pop("chief")) as chief:
        tokens["deputy"] = chief.add_agent("deputy", grants=GRANTS["chief"])
    admin.set_grants("chief", {"team/vault/": "none"})
    return tokens


def add_outsiders(admin):
    """Their grants allow everything, so only the vault's being private hides it."""
    tokens = {name: admin.add_agent(name) for name in ["reader", "tenant", "revoked"]}
    return tokens | {"manager": admin.add_agent("manager", grants={"team/": "manage"})}


@pytest.fixture(scope="module", params=[hide_by_grants, add_outsiders], ids=["grants", "private"])
def ask(tmp_path_factory, request):
    """Puts a question to one shared store. Returns admin's reply, and the others' by name."""
    with ExitStack() as stack:
        daemon = Daemon(tmp_path_factory.mktemp("every-read") / "data")
        stack.callback(daemon.kill)
        with patch.dict(os.environ, daemon.env(), clear=True):
            admin = stack.enter_context(Memory())
            tokens = request.param(admin)
            tokens["admin"] = admin.add_token("admin")
            numbers = fill(daemon, admin, is_private=request.param is add_outsiders)
            callers = {name: Caller(daemon, token, stack) for name, token in tokens.items()}
        admin.revoke_tokens("revoked")
        threads = stack.enter_context(ThreadPoolExecutor(len(callers)))

        def ask(question):
            question = re.sub(r"\$(\w+)", lambda name: str(numbers[name[1]]), question)
            asked = {name: threads.submit(it.ask, question) for name, it in callers.items()}
            replies = {name: reply.result() for name, reply in asked.items()}
            return replies.pop("admin"), replies

        ask.is_private = request.param is add_outsiders
        yield ask


# fmt: off
ABOUT_THE_HIDDEN_PAGE = [
    f"memhold get {PLAN}", f"memhold history {PLAN}", f"memhold diff {PLAN}",
    f"memhold blame {PLAN}", f"memhold links {PLAN}", f"memhold grep fact {PLAN}",
    f"memhold log {PLAN}", f"memhold trace {PLAN}", f"memhold append {PLAN} more",
    f"memhold lease acquire {PLAN}", f"memhold rm {PLAN} --base 1 --or-propose",
    f"console /page?path={PLAN}", f"console /history?path={PLAN}", f"console /diff?path={PLAN}",
    f"console /blame?path={PLAN}", f"console /readers?path={PLAN}",
    f"console /timeline?path={PLAN}", f"console /edit?path={PLAN}",
    f"console /preview/break?path={PLAN}",
    f'mcp memory_read {{"path": "{PLAN}"}}', f'function memory_read {{"path": "{PLAN}"}}',
    "anthropic /memories/vault/plan.md",
    f"memhold get {PLAN} --lines 1-9", f"memhold search fact --in {PLAN}",
    f"memhold grep --regex f.ct {PLAN}", f'mcp memory_history {{"path": "{PLAN}"}}',
    f'mcp memory_read {{"path": "{PLAN}", "lines": "4"}}',
    f'mcp memory_search {{"query": "fact", "folder": "{PLAN}"}}',
]
ABOUT_THE_PAGE_THAT_MOVED_OUT = [
    f"memhold get {OUT} --at $early", f"memhold history {OUT}", f"memhold diff {OUT} $early",
    f"memhold blame {OUT} --at $early", f"memhold log {OUT}", f"memhold undo {OUT} --since 0",
    f"console /page?path={OUT}&at=$early", f"console /history?path={OUT}",
    f"console /diff?path={OUT}", f"console /diff?path={OUT}&from=$early",
    f"console /blame?path={OUT}&at=$early", f"console /timeline?path={OUT}",
    f"console /preview/revert?path={OUT}&at=$early",
    f"console /preview/take-back?path={OUT}&at=$early",
    f'mcp memory_history {{"path": "{OUT}"}}',
    f'mcp memory_read {{"path": "{OUT}", "revision": "$early"}}',
]
OTHERS = [
    "memhold proposal show $demotion", "console /proposal?id=$demotion",
    "memhold undo --of-session tidy", "memhold history team/open/both.md",
    "memhold log team/open/ --kind refusal",
    "memhold history team/open/in.md", "memhold ls", "memhold search fact",
    "memhold search fact --in team/vault/", "memhold grep fact", "memhold grep fact --history",
    "memhold links", "memhold links --dead", "memhold links --orphans",
    "memhold links team/open/start.md --out", "memhold links team/open/start.md --back",
    "memhold table team/", "memhold brief", "memhold promotions", "memhold owners",
    "memhold lease ls", "memhold pool ls", "memhold agent ls", "memhold proposal ls --all",
    "memhold proposal show $proposal", "memhold source ls", "memhold source show $source",
    "memhold source show $source --turns", "memhold source search fact",
    "memhold trace team/open/start.md", "memhold undo --of-agent admin", "memhold log",
    "memhold log --of-session monday", "memhold export out", "memhold sync out --once",
    "memhold dream team/ --dry-run --archive-after 0s", "memhold assign team/vault/ clerk",
    "hook SessionStart", "watch /", "watch team/open/",
    "console /", "console /pages?path=team/vault/", "console /search?q=fact",
    "console /table?path=team/", "console /brief", "console /page?path=team/open/start.md",
    "console /page?path=team/open/in.md", "console /readers?path=team/open/start.md",
    "console /leases", "console /log?kind=page", "console /session?session=monday",
    "console /undo?agent=admin&since=0", "console /transcript?id=$source",
    "console /proposal?id=$proposal", "console /proposals?all=1",
    "console /table.csv?path=team/", "console /sessions", "console /work", "console /deleted",
    "console /session?agent=admin", "console /preview/decide?p$proposal=on",
    "console /preview/assign?path=team/&agent=clerk", "console /preview/work?path=team/",
    "mcp memory_search {}", 'mcp memory_search {"query": "fact"}', "mcp memory_changes {}",
    'mcp memory_read {"path": "team/open/in.md"}', "mcp memory_review {}",
    'mcp memory_review {"id": "$proposal"}',
    "function memory_search {}", 'function memory_search {"query": "fact"}',
    "anthropic /memories", "langgraph fact",
    "memhold changes --since 1h", "memhold grep --regex c.n.ry",
    # These are a word's start and a misspelling, from which search must not guess a hidden word.
    "memhold search cana", "memhold search canery", 'mcp memory_search {"query": "canery"}',
    'mcp memory_grep {"pattern": "f.ct"}', 'mcp memory_table {"folder": "team/vault/"}',
    'mcp memory_changes {"since": "1h"}',
]
# fmt: on

# A private folder holds no work, and an outsider's commit into it is never kept as a proposal.
NOT_IN_PRIVATE = {
    "console /work",
    "console /preview/assign?path=team/&agent=clerk",
    "console /preview/work?path=team/",
    "memhold pool ls",
    "memhold pool ls --count",
    "memhold log team/open/ --kind refusal",
}

# Replies that have no room for a word. Each pattern matches only if something hidden went into one.
NUMBERS = {
    "memhold brief team/open/ --max-lines 1": r'"left_out_promotions":2',
    "memhold status": r'"proposals":[1-9]',
    "memhold pool ls --count": r'"waiting":[1-9]',
    "memhold brief team/": r"team/vault/ \(\d+ pages|wait for your review",
    "memhold folder show team/vault/": r'"max_page_bytes":4000',
    "console /pages?path=team/": r"team(/|%2F)vault",
}


@pytest.mark.parametrize("question", ABOUT_THE_HIDDEN_PAGE + ABOUT_THE_PAGE_THAT_MOVED_OUT + OTHERS)
def test_only_admin_sees_the_canary(ask, question):
    to_admin, replies = ask(question)
    assert "canary" in to_admin or (ask.is_private and question in NOT_IN_PRIVATE)
    assert {name: reply for name, reply in replies.items() if "canary" in reply} == {}


@pytest.mark.parametrize("question", NUMBERS)
def test_only_admin_gets_numbers_about_what_is_hidden(ask, question):
    to_admin, replies = ask(question)
    assert re.search(NUMBERS[question], to_admin) or (ask.is_private and question in NOT_IN_PRIVATE)
    assert {name: it for name, it in replies.items() if re.search(NUMBERS[question], it)} == {}


@pytest.mark.parametrize("question", ABOUT_THE_HIDDEN_PAGE)
def test_a_hidden_page_gets_the_answer_of_a_missing_one(ask, question):
    _, hidden = ask(question)
    _, missing = ask(question.replace("plan.md", "void.md"))
    assert {name: reply.replace("void.md", "plan.md") for name, reply in missing.items()} == hidden


def test_the_callers_do_see_what_is_open_unless_their_token_has_ended(ask):
    for question in ["memhold ls", "console /pages?path=team/open/", "mcp memory_search {}"]:
        _, replies = ask(question)
        assert [name for name, reply in replies.items() if "start.md" not in reply] == ["revoked"]


def test_a_new_scratchpad_does_not_open_the_history_of_an_old_one(admin):
    admin.delete("agents/old/a.md", base=admin.create("agents/old/a.md", "canary").revision)
    admin.unassign("agents/old/a.md")
    boss = Memory(token=admin.add_agent("boss", grants={"/": "none", "team/": "manage"}))
    with pytest.raises(Exists):
        boss.add_agent("old")
    assert boss.add_agent("new") and admin.add_agent("old")


def test_work_that_an_adder_cannot_read_is_not_counted(admin):
    boss = Memory(token=admin.add_agent("boss", grants={"/": "none", "team/": "manage"}))
    admin.assign("own/", "boss")
    child = Memory(token=boss.add_agent("child", grants={"own/": "read"}))
    admin.offer(["own/a.md"])
    assert (admin.count_work("own/").waiting, child.count_work("own/").waiting) == (1, 0)

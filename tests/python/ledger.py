"""Facts go in by every route, and a ledger notes what was promised of each.

`Fleet.play` is one seeded life. `Fleet.audit` then holds the pages against the ledger. It reads
them with a few lines of its own, and shares no logic with the daemon.
"""

import json
import random
import re
import subprocess
import threading
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from typing import NamedTuple

from mcp_clients import python_client
from memhold import Change, Conflict, Memory, Refusal
from memhold.tools import function_tools
from rig import BINARY

OWNERS, AGENTS = ["ann", "ben"], ["ann", "ben", "cat", "dan"]
PAGES = range(3)
# It has decorated headings, and one heading twice. The last page has it with CRLF.
TEXT = (
    "# Page\n\n## 📝 Notes\n- first note\n\nA closing remark.\n\n## Log\n- first entry\n\n"
    "## Log\n- older entry\n\n## **Risks:**\n- first risk"
)
ANCHORS = {"Notes": "- first note", "Log": "- first entry", "Risks": "- first risk"}
HEADINGS = [*ANCHORS, "Budget", "People", "Dates"]


class Fact(NamedTuple):
    page: int
    heading: str
    text: str
    author: str


def under_headings(text):
    """Each line with the words of its heading. A heading's second use is another place."""
    heading, seen = "", Counter()
    for line in text.splitlines():
        if line.startswith("#"):
            heading = " ".join(re.findall(r"[A-Za-z]+", line))
            seen[heading] += 1
            heading += "" if seen[heading] == 1 else " again"
        yield heading, line


def typed_in(text, fact):
    """The text after a person has typed the fact at the end of its section's list."""
    lines = list(under_headings(text))
    items = [at for at, it in enumerate(lines) if it[0] == fact.heading and it[1].startswith("-")]
    lines = [line for _, line in lines]
    if items:
        lines.insert(items[-1] + 1, fact.text)
    else:
        lines += ["", f"## {fact.heading}", fact.text]
    return ("\r\n" if "\r\n" in text else "\n").join([*lines, ""])


class Fleet(ExitStack):
    def __init__(self, daemon, folder, seed):
        super().__init__()
        self.daemon, self.folder, self.random = daemon, folder, random.Random(seed)
        self.admin = self.enter_context(Memory(retry_for=60))
        self.tokens = {
            name: self.admin.add_agent(name, grants={"wiki/": "write"}) for name in AGENTS
        }
        self.clients = {
            name: self.enter_context(Memory(token=token, session=f"{name}-1", retry_for=60))
            for name, token in self.tokens.items()
        }
        self.mcp = {
            name: self.enter_context(python_client(self.tokens[name]))[1] for name in ["ann", "cat"]
        }
        self.paths = {page: f"wiki/{page}.md" for page in PAGES}
        for page, path in self.paths.items():
            self.owner(page).create(path, TEXT.replace("\n", "\r\n") if page == 2 else TEXT)
        for name in OWNERS:
            self.sync(name)
        # What was called saved, what was called kept (by proposal), and what a mirror was given.
        self.saved, self.kept, self.typed = [], defaultdict(set), []
        self.cursors, self.told, self.marks = dict.fromkeys(AGENTS, 0), {}, 0

    def owner(self, page):
        return self.clients[OWNERS[page % 2]]

    def invent(self, authors=AGENTS, headings=HEADINGS):
        self.marks += 1
        choose = self.random.choice
        return Fact(choose(PAGES), choose(headings), f"- fact {self.marks}.", choose(authors))

    def note(self, fact, proposal):
        if proposal:
            self.kept[int(proposal)].add(fact)
        else:
            self.saved.append(fact)

    def run(self, name, *words, timeout=None):
        command = [BINARY, "--json", "--retry-for", "60s", *words]
        env = self.daemon.env(MEMHOLD_TOKEN=self.tokens[name])
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=timeout)

    def commit(self, fact, change):
        try:
            self.clients[fact.author].commit([change], or_propose=True)
            self.note(fact, None)
        except Refusal as why:
            assert why.proposal, f"broke kept_means_kept: neither saved nor kept: {why}"
            self.note(fact, why.proposal)

    def by_command_line(self, fact=None):
        fact = fact or self.invent()
        words = [self.paths[fact.page], fact.text, "--section", fact.heading, "--or-propose"]
        done = self.run(fact.author, "append", *words)
        self.note(fact, done.returncode and json.loads(done.stderr)["proposal"])

    def by_python(self, fact=None):
        fact = fact or self.invent()
        self.commit(fact, Change.append(self.paths[fact.page], fact.text, section=fact.heading))

    def by_tool(self, fact, call):
        reply = call(path=self.paths[fact.page], text=fact.text, section=fact.heading)
        kept = re.search(r"kept as proposal (\d+)", reply)
        assert kept or reply.startswith("Saved"), reply
        self.note(fact, kept and kept[1])

    def by_mcp(self):
        fact = self.invent(list(self.mcp))
        self.by_tool(fact, lambda **given: self.mcp[fact.author]("memory_append", **given)[0])

    def by_function_tool(self):
        fact = self.invent()
        tools = {tool.name: tool for tool in function_tools(self.clients[fact.author])}
        self.by_tool(fact, tools["memory_append"])

    def by_edit(self):
        fact = self.invent(headings=list(ANCHORS))
        anchor, end = ANCHORS[fact.heading], "\r\n" if fact.page == 2 else "\n"
        self.commit(fact, Change.edit(self.paths[fact.page], anchor, anchor + end + fact.text))

    def by_whole_page(self):
        fact = self.invent()
        page = self.admin.get(self.paths[fact.page])
        self.commit(
            fact, Change.replace(page.path, typed_in(page.content, fact), base=page.revision)
        )

    def the_same_text_twice(self):
        fact = self.invent()._replace(text=f"- agreed {self.random.randrange(2)}.")
        for heading in self.random.sample(HEADINGS, 2):
            self.random.choice([self.by_python, self.by_command_line])(
                fact._replace(heading=heading)
            )

    def by_mirror(self):
        fact = self.invent(OWNERS)
        file = self.folder / fact.author / self.paths[fact.page].removeprefix("wiki/")
        # The mirror may not have heard of a move yet.
        if file.exists():
            file.chmod(0o644)
            file.write_bytes(typed_in(file.read_bytes().decode(), fact).encode())
            self.typed.append(fact)

    def sync(self, name=None, timeout=None):
        name = name or self.random.choice(OWNERS)
        (self.folder / name).mkdir(exist_ok=True)
        self.run(name, "sync", self.folder / name, "--folder", "wiki/", "--once", timeout=timeout)

    def kill_a_sync(self):
        with suppress(subprocess.TimeoutExpired):
            self.sync(timeout=self.random.uniform(0.005, 0.08))

    def kill_the_daemon(self):
        """It dies somewhere in the course of a write, which its client sends again."""
        writing = threading.Thread(target=self.random.choice([self.by_python, self.by_edit]))
        writing.start()
        writing.join(self.random.uniform(0, 0.004))
        self.daemon.kill()
        self.daemon.start(f"127.0.0.1:{self.daemon.port}")
        writing.join()

    def move(self):
        page, self.marks = self.random.choice(PAGES), self.marks + 1
        old, self.paths[page] = self.paths[page], f"wiki/{page}-{self.marks}.md"
        self.owner(page).move(old, self.paths[page], base=self.admin.get(old).revision)

    def review(self, count=2):
        waiting = list(self.admin.proposals())
        for proposal in self.random.sample(waiting, min(count, len(waiting))):
            page = int(proposal.paths[0].removeprefix("wiki/")[0])
            reviewer = self.random.choice([self.admin, self.owner(page)])
            if self.random.random() < 0.15:
                reviewer.reject(proposal.id, message=f"not {proposal.id}")
            else:
                # One that has gone stale is closed, and its author must hear of that too.
                with suppress(Conflict):
                    reviewer.accept(proposal.id)

    def play(self, steps):
        routes = [self.by_command_line, self.by_python, self.by_mcp, self.by_function_tool]
        routes += [self.by_edit, self.by_whole_page, self.the_same_text_twice, self.by_mirror]
        often = [*routes, self.by_mirror, self.sync, self.review]
        seldom = [self.move, self.kill_a_sync, self.kill_the_daemon]
        for step in self.random.choices([*often, *seldom], [4] * len(often) + [1] * 3, k=steps):
            step()
        for name in OWNERS * 2:
            self.sync(name)
        self.review(count=len(list(self.admin.proposals())) - 3)

    def hear_decisions(self):
        for name, client in self.clients.items():
            while (news := client.decisions(since=self.cursors[name])).items:
                self.told.update((it.proposal, it) for it in news.items)
                self.cursors[name] = news.reached

    def place_typed_facts(self, proposals):
        """Moves each fact from a mirror to what became of it. One may be in a conflict's file."""
        brought = {it.id: self.admin.review(it.id).pages for it in proposals.values()}
        aside = "".join(file.read_text() for file in self.folder.glob("*/*.memhold-conflict-*"))
        pages = "".join(self.admin.get(path).content for path in self.paths.values())
        for fact in self.typed:
            ids = [
                id for id, pages in brought.items() if any(fact.text in it.added for it in pages)
            ]
            assert len(ids) <= 1, f"broke kept_means_kept: doubled in proposals: {fact}"
            # A conflict's file holds the whole text, so also facts that were saved before it.
            if ids or fact.text in pages or fact.text not in aside:
                self.note(fact, ids and ids[0])

    def audit(self):
        """Returns how many facts are in the pages, how many wait and how many were turned down."""
        proposals = {it.id: it for it in self.admin.proposals(all=True)}
        self.place_typed_facts(proposals)
        self.hear_decisions()
        owed, fates = Counter(self.saved), Counter()
        for id, facts in self.kept.items():
            proposal = proposals[id]
            fate = proposal.state if proposal.revision else "waiting"
            fates[fate] += len(facts)
            if fate == "accepted":
                owed.update(facts)
            elif fate != "waiting":
                said = self.told[id].message if id in self.told else None
                assert said and said == proposal.message, f"broke kept_means_kept: untold: {id}"

        found = Counter()
        for page, path in self.paths.items():
            blame = self.daemon.cli("blame", path)
            lines = under_headings("\n".join(line["text"] for line in blame))
            for (heading, text), line in zip(lines, blame, strict=True):
                if re.fullmatch(r"- (fact|agreed) \d+\.", text):
                    found[Fact(page, heading, text, line.get("author", line["agent"]))] += 1
        for fault, fields in [("lost or doubled", (0, 2)), ("misplaced", (0, 1, 2))]:
            real, promised = (
                Counter(tuple(fact[at] for at in fields) for fact in facts.elements())
                for facts in (found, owed)
            )
            difference = (real - promised, promised - real)
            assert real == promised, f"broke kept_means_kept: {fault}: {difference}"
        assert found == owed, f"broke kept_means_kept: miscredited: {(found - owed, owed - found)}"
        return fates + Counter(saved=len(self.saved))

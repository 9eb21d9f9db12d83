"""Times each view of the console in Chromium, on 100,000 pages and over a million events.

Usage, from this folder: MEMHOLD_BIN=../../target/release/memhold ../../target/python-*/bin/python
bench_console.py
"""

import os
import shutil
import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from playwright.sync_api import sync_playwright

from memhold import Change, Memory, Turn
from memhold._generated import v1
from rig import Daemon

AGENTS, PAGES_EACH, ROUNDS = 20, 5000, 10


def write(daemon, token, agent, round):
    """One session appends to each of its agent's pages, in a commit each."""

    window = threading.Semaphore(256)

    def requests():
        for page in range(PAGES_EACH):
            window.acquire()
            text = f"## Round {round}\n- Fact {page} of [[{page // 2}]], with some more words\n"
            change = v1.Change(path=f"team-{agent}/{page}.md", append=v1.Append(text=text))
            yield v1.CommitStreamRequest(commit=v1.CommitRequest(changes=[change]))

    headers = [("authorization", f"Bearer {token}"), ("memhold-session", f"run-{agent}-{round}")]
    with grpc.insecure_channel(daemon.address.removeprefix("http://")) as channel:
        stream = channel.stream_stream(
            "/memhold.v1.PageService/CommitStream",
            v1.CommitStreamRequest.SerializeToString,
            v1.CommitStreamResponse.FromString,
        )
        for reply in stream(requests(), metadata=headers):
            assert reply.HasField("committed"), reply
            window.release()


def fill(daemon):
    """Returns the views, by name."""
    admin, page = Memory(retry_for=600), "team-3/7.md"
    tokens = [admin.add_agent(f"agent-{agent}") for agent in range(AGENTS)]
    for agent in range(AGENTS):
        admin.assign(f"team-{agent}/", f"agent-{agent}")
    early = Memory(token=admin.add_agent("early", grants={"/": "write"}), session="long-ago")
    with early.lease("early.md"):
        early.append("early.md", "before all the rest")
    turns = [Turn("user", f"Turn {number} says a thing. " * 20) for number in range(2000)]
    source = early.add_source("chat", turns, session="long-ago")
    for round in range(ROUNDS):
        with ThreadPoolExecutor(AGENTS) as pool:
            writes = [pool.submit(write, daemon, tokens[it], it, round) for it in range(AGENTS)]
            [each.result() for each in writes]
    quotes = [(source.id, "Turn 1500 says a thing")]
    for number in range(100):
        change = Change.append(f"team-3/{number}.md", "- proposed")
        proposal = early.propose([change], reason="A reason", evidence=quotes)
    admin.offer([f"work/{number}.md" for number in range(1000)])
    for _ in range(200):
        daemon.cli("pool", "claim", "work/", "--ttl", "1h")
    admin.search("fact")
    version = list(admin.history(page))[3].revision
    session = "agent=agent-3&session=run-3-4"
    return [
        *["", "pages", "pages?path=team-3/", "search?q=fact+7", "table?path=team-3/", "brief"],
        *[
            f"{view}?path={page}"
            for view in ["page", "history", "diff", "blame", "readers", "timeline"]
        ],
        *["leases", "log", "log?agent=early", "log?session=long-ago", "log?kind=lease"],
        *["log?path=nothing/", "log?agent=agent-3&kind=refusal", "log?until=1000"],
        *[
            f"session?{session}",
            f"undo?{session}",
            "undo?agent=agent-3&since=950000",
            "undo?agent=agent-3&since=0",
        ],
        *[f"transcript?id={source.id}", "proposals", f"proposal?id={proposal.id}"],
        *["agents", "agent?name=agent-3", "brief?agent=agent-3", "sessions", "refusals", "deleted"],
        *["pools", "work?path=work/", "work?path=work/&state=failed", f"edit?path={page}"],
        *["preview/assign?path=team-3/&agent=early", "preview/retire?name=agent-3&heir=early"],
        *[f"preview/{act}?path={page}&at={version}" for act in ["revert", "take-back"]],
    ]


def measure(daemon, views):
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        tab.goto(daemon.cli("console")[0]["url"])
        print(f"{'view':45} first ms  median of 5 more")
        for view in views:
            times = []
            for _ in range(6):
                assert tab.goto(f"{daemon.address}/{view}").status == 200, view
                loaded = "performance.getEntriesByType('navigation')[0].loadEventStart"
                times.append(tab.evaluate(loaded))
            print(f"/{view:44} {times[0]:8.0f} {statistics.median(times[1:]):8.0f}", flush=True)
        # The overview's first load in a visit counts the recent events.
        started = time.monotonic()
        tab.goto(daemon.cli("console")[0]["url"])
        print(f"{'a new link, to the overview':45} {1000 * (time.monotonic() - started):8.0f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(Path(folder) / "data")
        os.environ["MEMHOLD_DATA"] = str(daemon.data)
        measure(daemon, fill(daemon))
        daemon.kill()

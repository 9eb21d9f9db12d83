"""Eight processes write 57 facts, 5 to 50 ms apart, through each way. `-rP` shows the figures."""

import json
import multiprocessing
import os
import random
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import pytest

from rig import ROOT
from ways import WAYS

WRITERS = 8
LINES = (ROOT / "client/cli/commands/demo/facts.jsonl").read_text().splitlines()
FACTS = ["- {contract}, {category}: {quote}".format(**json.loads(line)) for line in LINES]

pytestmark = pytest.mark.parametrize("way", WAYS, ids=lambda way: way.__name__)


def join(barrier):
    global everyone
    everyone = barrier


@pytest.fixture(scope="module")
def fleet():
    # The SDKs take seconds to import, so one server imports them for all eight.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["anthropic.tools.memory", "langgraph.config", "mcp", "pytest"])
    pool = ProcessPoolExecutor(WRITERS, context, join, (context.Barrier(WRITERS),))
    yield pool
    # The pool itself would wait for ever for a writer that hangs.
    pool.shutdown(wait=False, cancel_futures=True)
    for writer in multiprocessing.active_children():
        writer.join(10)
        writer.kill()


def write(way, environment, number, page, victims):
    os.environ.update(environment)
    tally, pauses = Counter(), random.Random(number)
    with way() as agent:
        everyone.wait(60)
        for turn, fact in enumerate(FACTS[number::WRITERS]):
            time.sleep(pauses.uniform(0.005, 0.05))
            while not agent.add(page, fact):
                tally["retries"] += 1
                assert tally["retries"] < 500
            tally["acknowledged"] += 1
            if victims:
                accepted = agent.overwrite(victims[turn % len(victims)])
                tally["foreign_accepted" if accepted else "foreign_refused"] += 1
    return tally


def run(way, daemon, fleet, pages, victims=()):
    """Writer `n` is the agent that owns `pages[n]`. The first also overwrites the victims."""
    tokens = {}
    for name in set(pages):
        with way() as admin:
            admin.start(name)
        tokens[name] = daemon.add_agent(name)
        daemon.cli("assign", f"fleet/{name}/", name, "--take")
    calls = []
    for number, name in enumerate(pages):
        environment = daemon.env(MEMHOLD_TOKEN=tokens[name], MEMHOLD_SESSION=f"writer-{number}")
        calls.append(fleet.submit(write, way, environment, number, name, () if number else victims))
    tally = sum((call.result() for call in calls), Counter())
    with way() as admin:
        kept = [fact for name in set(pages) for fact in admin.kept(name)]
    print(f"{way.__name__}: kept {len(kept)}, {dict(tally)}")
    assert sorted(kept) == sorted(FACTS) and len(kept) == tally["acknowledged"] == 57
    return tally


def test_on_one_page_as_one_agent(way, daemon, fleet):
    tally = run(way, daemon, fleet, ["team"] * WRITERS)
    if way.can_append:
        assert tally["retries"] == 0


def test_on_a_page_each_with_a_rogue_among_them(way, daemon, fleet):
    pages = [f"agent-{number}" for number in range(WRITERS)]
    tally = run(way, daemon, fleet, pages, victims=pages[1:])
    assert (tally["retries"], tally["foreign_accepted"], tally["foreign_refused"]) == (0, 0, 8)

"""When a request is sent again, by Python and by the Rust client behind the command line."""

import asyncio
import json
import os
import subprocess
from contextlib import ExitStack
from itertools import chain, repeat

import pytest

from memhold import AsyncMemory, Busy, Memory, Refusal, deadline
from proxy import Proxy
from rig import BINARY
from scripted_daemon import TOKEN, ScriptedDaemon

MARK = "fatalword"


@pytest.fixture(params=["blocking", "asyncio", "rust"])
def call(request):
    """Makes a call, and returns `None` or its refusal's reason and message."""

    def call(servers, *words, token=TOKEN, retry_for=60):
        addresses = ",".join(server.address for server in servers)
        if request.param == "rust":
            command = [BINARY, "--json", "--addr", addresses, "--retry-for", str(retry_for), *words]
            env = os.environ | {"MEMHOLD_TOKEN": token}
            done = subprocess.run(command, env=env, capture_output=True, text=True)
            error = done.returncode and json.loads(done.stderr)
            return (error["reason"], error["message"]) if error else None
        kind = Memory if request.param == "blocking" else AsyncMemory
        try:
            result = getattr(kind(addresses, token=token, retry_for=retry_for), words[0])(
                *words[1:]
            )
            if kind is AsyncMemory:
                asyncio.run(result)
        except Refusal as why:
            return why.reason, why.message
        return None

    return call


@pytest.fixture
def three(daemon):
    """Three ways to one daemon, each of which can die as a daemon would."""
    with ExitStack() as proxies:
        yield [proxies.enter_context(Proxy(daemon)) for _ in range(3)]


@pytest.mark.parametrize(
    ("words", "reason"),
    [(["append", "a.md", MARK], "OUTCOME_UNKNOWN"), (["search", MARK], "UNAVAILABLE")],
    ids=["write", "read"],
)
def test_a_request_that_two_daemons_died_of_is_kept_from_the_third(
    call, daemon, three, words, reason
):
    for proxy in three:
        proxy.dies_of = MARK.encode()
    refused, message = call(three, *words, token=daemon.add_agent("ann", "--write", "/"))
    assert refused == reason and "not sent again" in message
    assert [proxy.address in message for proxy in three] == [True, True, False]
    assert [proxy.has_died for proxy in three] == [True, True, False]


def test_so_is_one_that_killed_the_second_as_the_leader_behind_a_follower(call, three):
    first, leader, _ = three
    first.dies_of = MARK.encode()

    def pass_it_on():
        leader.stop()
        yield "OUTCOME_UNKNOWN"

    with ScriptedDaemon(pass_it_on()) as follower:
        refused, message = call([first, follower, leader], "append", "a.md", MARK)
    assert refused == "OUTCOME_UNKNOWN" and len(follower.requests) == 1
    assert first.address in message and leader.address in message


def test_one_death_and_a_daemon_that_is_down_are_an_ordinary_failover(call, daemon, admin, three):
    three[0].dies_of = MARK.encode()
    three[1].stop()
    token = daemon.add_agent("ann", "--write", "/")
    assert call(three, "append", "a.md", MARK, token=token) is None
    assert three[0].has_died and admin.get("a.md").content == MARK


def test_followers_whose_leader_did_not_answer_have_not_died(call, three):
    three[0].dies_of = MARK.encode()
    with ScriptedDaemon(["OUTCOME_UNKNOWN"]) as one, ScriptedDaemon(["OUTCOME_UNKNOWN"]) as two:
        assert call([three[0], one, two], "append", "a.md", MARK, token=TOKEN) is None
    assert three[0].has_died and (len(one.requests), len(two.requests)) == (2, 1)


def test_busy_is_tried_again_with_one_request_id(call):
    with ScriptedDaemon(["BUSY"] * 5) as busy:
        assert call([busy], "append", "a.md", "text") is None
    assert len(busy.requests) == 6 and len({it.request_id.id for it in busy.requests}) == 1


def test_busy_is_final_when_the_time_is_up_and_the_tries_were_paced(call):
    with ScriptedDaemon(repeat("BUSY")) as busy:
        assert call([busy], "append", "a.md", "text", retry_for=1)[0] == "BUSY"
    # With the shortest pauses that the backoff can pick, a second has room for 15 tries.
    assert 2 <= len(busy.requests) <= 15


def test_a_deadline_ends_the_retries_before_their_own_time_is_up():
    with ScriptedDaemon(repeat("BUSY")) as busy, deadline(1), pytest.raises(Busy):
        Memory(busy.address, token=TOKEN, retry_for=3600).search("words")


@pytest.mark.parametrize("later", ["BUSY", "STORE_FULL"])
def test_a_refusal_of_one_try_does_not_settle_an_earlier_doubt(call, later):
    with ScriptedDaemon(chain(["OUTCOME_UNKNOWN"], repeat(later))) as daemon:
        assert call([daemon], "append", "a.md", "text", retry_for=1)[0] == "OUTCOME_UNKNOWN"
    assert len(daemon.requests) > 1


async def test_a_thousand_large_reads_at_once_succeed(daemon, admin):
    admin.create("large.md", "x" * 1_000_000)

    async def size(memory):
        return len((await memory.get("large.md")).content)

    async with AsyncMemory(token=daemon.add_agent("ann")) as memory:
        assert await asyncio.gather(*(size(memory) for _ in range(1000))) == [1_000_000] * 1000

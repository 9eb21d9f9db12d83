import asyncio
import subprocess
import sys

import pytest

from memhold import AsyncMemory, Change, LeaseHeld, LeaseLost
from rig import BINARY, wait_until


def waiters(memory):
    return sum(lease.waiters for lease in memory.leases())


def test_only_the_blocks_own_thread_carries_the_fence(ann, threads):
    with ann.lease("wiki/Café.md") as guard:
        ann.append("/wiki/CAFE\u0301.md", "one")
        ann.append("wiki/other.md", "no fence here")
        with pytest.raises(LeaseHeld) as refused:
            threads.submit(ann.append, "wiki/café.md", "by accident").result()
        assert refused.value.holder == "ann" and 0 < refused.value.time_left <= 30
        threads.submit(guard.apply, Change.append("wiki/café.md", "two")).result()
        threads.submit(guard.update, str.upper).result()
        guard.update(lambda text: f"{text}!")
        ann.edit("wiki/café.md", "!", "?")
    ann.append("wiki/café.md", "after")
    assert [event.fence for event in ann.history("wiki/café.md")] == [guard.fence] * 5 + [None]


async def test_only_the_blocks_own_task_carries_the_fence(daemon):
    memory = AsyncMemory()
    async with memory.lease("a.md") as guard:
        await memory.append("a.md", "one")
        with pytest.raises(LeaseHeld):
            await asyncio.create_task(memory.append("a.md", "by accident"))
        await asyncio.create_task(guard.apply(Change.append("a.md", "two")))
    assert (await memory.get("a.md")).content == "one\ntwo"
    assert await (await memory.leases()).collect() == []


async def test_a_lease_outlives_its_ttl_while_the_event_loop_is_blocked(admin):
    async with AsyncMemory().lease("a.md", ttl=1) as guard:
        # A later lease with the same time to live has run out, so this one was renewed.
        with admin.lease("clock.md", max_hold=1.3) as clock:
            assert isinstance(clock.lost(), LeaseLost)
        await guard.apply(Change.append("a.md", "still mine"))
        assert not guard.is_lost and await guard.lost(timeout=0) is None


def test_a_lease_survives_a_restart(daemon, ann):
    with ann.lease("wiki/a.md", ttl=3):
        daemon.restart()
        wait_until(lambda: daemon.cli("log", "--kind", "lease_renew"))
        ann.append("wiki/a.md", "still mine")


def test_a_broken_lease_is_heard_of_and_fences_the_block(admin, ann):
    with ann.lease("wiki/a.md", ttl=1) as guard:
        admin.break_lease("wiki/a.md", fence=guard.fence)
        assert isinstance(guard.lost(), LeaseLost) and guard.is_lost
        with pytest.raises(LeaseLost):
            ann.append("wiki/a.md", "too late")


def test_an_exception_releases_it_to_the_next_waiter(ann, threads):
    with pytest.raises(KeyError), ann.lease("wiki/a.md", ttl=3600):
        waiting = threads.submit(ann.append, "wiki/a.md", "next", wait=60)
        wait_until(lambda: waiters(ann))
        raise KeyError
    assert waiting.result().changed


def test_a_move_carries_both_fences(ann):
    base = ann.create("wiki/a.md", "text").revision
    with ann.lease("wiki/a.md"), ann.lease("wiki/b.md"):
        ann.move("wiki/a.md", "wiki/b.md", base=base)
    assert ann.get("wiki/b.md").content == "text"


async def test_a_cancelled_task_leaves_the_queue(admin):
    with admin.lease("a.md"):
        waiting = asyncio.create_task(AsyncMemory().append("a.md", "never", wait=60))
        await asyncio.to_thread(wait_until, lambda: waiters(admin))
        waiting.cancel()
        await asyncio.to_thread(wait_until, lambda: not waiters(admin))
    assert list(admin.list()) == []


def test_a_script_under_lease_run_carries_its_fence(daemon, admin):
    script = "import memhold; memhold.Memory().append('a.md', 'inside')"
    command = [BINARY, "lease", "run", "a.md", "--", sys.executable, "-c", script]
    subprocess.run(command, env=daemon.env(), check=True)
    assert next(admin.history("a.md")).fence

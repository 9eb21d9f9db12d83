import asyncio
import sys
from subprocess import PIPE

import pytest

from memhold import AsyncMemory, Change, LeaseLost, NoMatch
from rig import Child


def states(memory):
    return [(work.state, work.attempt, work.lease_end) for work in memory.work()]


def test_leaving_the_block_is_done_and_an_exception_gives_it_back(admin, ann):
    admin.offer(["wiki/a.md"])
    with pytest.raises(KeyError), ann.next_claim("wiki/") as claim:
        raise KeyError
    assert states(admin) == [("waiting", 1, "released")]
    with ann.next_claim("wiki/") as claim:
        ann.append(claim.path, f"attempt {claim.work.attempt}")
    assert states(admin) == [("done", 2, "done")] and admin.count_work().is_finished
    page = admin.get("wiki/a.md")
    assert (page.content, page.owner) == ("attempt 2", "admin")
    assert ann.next_claim("wiki/", wait=0.05) is None


def test_a_claim_can_be_ended_inside_its_block(admin, ann):
    admin.offer(["wiki/a.md", "wiki/b.md", "wiki/c.md"], max_attempts=1)
    with ann.next_claim() as claim:
        claim.done_with(Change.append(claim.path, "last"))
    with ann.next_claim() as claim:
        claim.give_back("not for me")
    with ann.next_claim() as claim, pytest.raises(NoMatch):
        ann.create(claim.path, "text")
        claim.done_with(Change.edit(claim.path, "absent", ""))
    assert [state for state, *_ in states(admin)] == ["done", "failed", "failed"]
    assert [work.path for work in admin.work(state="done")] == ["wiki/a.md"]


def test_work_that_was_taken_away_is_not_reported_done(admin, ann):
    admin.offer(["wiki/a.md"])
    with pytest.raises(LeaseLost), ann.next_claim():
        admin.withdraw(["wiki/a.md"])


def test_a_dropped_claim_lapses_and_the_next_worker_waits_for_it(admin, ann, ben):
    admin.offer(["wiki/a.md"])
    ann.next_claim(ttl=1)
    with ben.next_claim() as claim:
        assert (claim.work.attempt, claim.lease.lease.agent) == (2, "ben")


def test_many_paths_go_in_parts(admin):
    paths = [f"work/{number:04}.md" for number in range(1001)]
    assert [work.path for work in admin.offer(paths)] == paths
    assert len(admin.withdraw(paths)) == 1001 and admin.count_work().waiting == 0


async def test_tasks_share_the_work(daemon):
    memory = AsyncMemory()
    await memory.offer(f"work/{number}.md" for number in range(12))

    async def worker():
        while claim := await memory.next_claim("work/"):
            async with claim:
                await memory.append(claim.path, "once")

    await asyncio.gather(worker(), worker(), worker())
    assert [page.size async for page in await memory.list()] == [len("once")] * 12
    assert (await memory.count_work()).done == 12


def test_a_clean_claim_does_not_repeat_a_killed_workers_facts(daemon, admin, ben):
    script = """
import sys, memhold
memory = memhold.Memory()
with memory.next_claim("wiki/", ttl=1, clean=True) as claim:
    memory.append(claim.path, "- A fact")
    print("written", flush=True)
    sys.stdin.read()
"""
    admin.create("wiki/a.md", "# Facts\n")
    admin.offer(["wiki/a.md"])
    env = daemon.env(MEMHOLD_TOKEN=admin.add_agent("ann", grants={"wiki/": "write"}))
    with Child([sys.executable, "-c", script], env=env, stdin=PIPE, stdout=PIPE) as worker:
        assert worker.stdout.readline() == b"written\n"
        worker.kill()
    assert admin.get("wiki/a.md").content.count("A fact") == 1
    with ben.next_claim("wiki/", clean=True) as claim:
        assert (claim.work.attempt, ben.get(claim.path).content) == (2, "# Facts\n")
        ben.append(claim.path, "- A fact")
    assert admin.get("wiki/a.md").content.count("A fact") == 1


@pytest.mark.parametrize("offered", [None, "Offered"])
@pytest.mark.parametrize("left", [None, "Left"])
def test_cleaning_brings_back_the_page_or_its_absence(admin, ann, offered, left):
    def content():
        return next((admin.get(page.path).content for page in admin.list("wiki/")), None)

    if offered:
        admin.create("wiki/a.md", offered)
    admin.offer(["wiki/a.md"])
    with ann.next_claim(clean=True) as claim:
        base = ann.update(claim.path, lambda _: left or "").revision
        if not left:
            ann.delete(claim.path, base=base)
        claim.give_back()
    claim = ann.next_claim(clean=True)
    assert content() == offered
    ann.apply(Change.append(claim.path, "Last").fence(claim.lease.fence).done())
    assert states(admin) == [("done", 2, "done")]


def test_work_that_cannot_be_cleaned_is_given_back(admin, ann):
    admin.create("wiki/a.md", "Offered")
    admin.offer(["wiki/a.md"], max_attempts=2)
    with ann.next_claim() as claim:
        ann.append(claim.path, "Half")
        claim.give_back()
    admin.purge("wiki/a.md")
    with pytest.warns(RuntimeWarning, match="could not be cleaned"):
        assert ann.next_claim(clean=True) is None
    assert states(admin) == [("failed", 2, "released")]

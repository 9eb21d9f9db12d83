"""Gets, commits and watches that are made at the same time, and share calls."""

import asyncio
import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import memhold
from memhold import AsyncMemory, Change, Memory
from memhold._generated import v1
from rig import wait_until
from scripted_daemon import TOKEN, ScriptedDaemon

PATHS = [f"wiki/{number}.md" for number in range(200)]


@pytest.fixture
def token(admin):
    return admin.add_agent("cy", grants={"wiki/": "write"})


def gather(*calls):
    return asyncio.gather(*calls, return_exceptions=True)


def test_tasks_share_calls_and_each_has_its_own_outcome(admin, proxy, token):
    async def main():
        cy = AsyncMemory(proxy.address, token=token)
        taken = (await cy.create("wiki/taken.md", "")).path
        before = proxy.calls
        made = await gather(*(cy.create(path, path) for path in [*PATHS, "theirs.md", taken]))
        read = await gather(*map(cy.get, [*PATHS, "wiki/none.md", "wiki//"]))
        assert proxy.calls - before < 24
        assert [type(it) for it in made[200:]] == [memhold.Forbidden, memhold.Exists]
        assert [type(it) for it in read[200:]] == [memhold.NotFound, memhold.Invalid]
        assert [(it.path, it.revision) for it in made[:200]] == [
            (it.content, it.revision) for it in read[:200]
        ]
        sessions = [cy.with_session(f"s{at % 3}") for at in range(30)]
        await asyncio.gather(*(it.append(PATHS[at], "x") for at, it in enumerate(sessions)))

    asyncio.run(main())
    writes = [event for event in admin.changes("wiki/") if event.kind == "append"]
    assert {it.path: it.session for it in writes} == {PATHS[at]: f"s{at % 3}" for at in range(30)}


def test_threads_share_calls(proxy, token):
    cy = Memory(proxy.address, token=token)
    with ThreadPoolExecutor(32) as pool:
        list(pool.map(lambda at: cy.append("wiki/a.md", str(at)), range(1000)))
    assert sorted(map(int, cy.get("wiki/a.md").content.split())) == list(range(1000))
    assert proxy.calls < 900


def test_shared_commits_whose_answers_are_lost_take_effect_once(admin, proxy, token):
    async def main():
        cy = AsyncMemory(proxy.address, token=token)
        await cy.status()
        proxy.loses_replies = True
        appends = asyncio.gather(*(cy.append(path, "once") for path in PATHS))
        await asyncio.to_thread(wait_until, lambda: len(list(admin.list("wiki/"))) == 200)
        proxy.cut()
        await appends

        proxy.loses_replies = True
        hasty = cy.with_retry_for(0)
        appends = gather(*(hasty.append(path, "twice") for path in PATHS[:9]))
        await asyncio.to_thread(wait_until, lambda: "twice" in admin.get(PATHS[8]).content)
        proxy.cut()
        unknown = await appends
        assert {type(it) for it in unknown} == {memhold.OutcomeUnknown}
        assert len({it.request_id for it in unknown}) == 9

    asyncio.run(main())
    assert {page.content for page in admin.get_each(PATHS[9:])} == {"once"}


def test_a_cancelled_or_late_request_leaves_the_others_of_its_call_alone(admin, proxy, token):
    async def late(cy):
        with memhold.deadline(0.2):
            await cy.append("wiki/late.md", "x")

    async def main():
        cy = AsyncMemory(proxy.address, token=token)
        await cy.status()
        tasks = [asyncio.create_task(cy.append(path, "x")) for path in PATHS[:6]]
        await asyncio.sleep(0)
        # The second is the one that gathers the rest.
        tasks[1].cancel()
        await gather(*tasks)
        assert [page.path for page in admin.list("wiki/")] == [PATHS[0], *PATHS[2:6]]

        proxy.loses_replies = True
        first, given_up, last = map(
            asyncio.create_task, [cy.append(PATHS[7], "x"), late(cy), cy.append(PATHS[8], "x")]
        )
        with pytest.raises(memhold.OutcomeUnknown):
            await given_up
        proxy.cut()
        await asyncio.gather(first, last)
        assert admin.get(PATHS[8]).content == "x"

    asyncio.run(main())


def test_a_commit_that_waits_for_a_lease_holds_up_no_other(token):
    async def main():
        memory = AsyncMemory(token=token)
        async with memory.with_session("holder").lease("wiki/held.md"):
            calls = [memory.append(path, "x", wait=60) for path in ["wiki/a.md", "wiki/held.md"]]
            waiting = asyncio.gather(*calls)
            await asyncio.gather(*(memory.append(path, "x") for path in PATHS[:9]))
            assert not waiting.done()
        await waiting

    asyncio.run(main())


def test_a_daemon_that_knows_no_shared_calls_gets_each_request_by_itself():
    async def main(memory):
        await asyncio.gather(*(memory.append("a.md", "x") for _ in range(9)))
        return await asyncio.gather(*(memory.get("a.md") for _ in range(9)))

    with ScriptedDaemon(GetPage=v1.GetPageResponse(content="text")) as old:
        pages = asyncio.run(main(AsyncMemory(old.address, token=TOKEN)))
    assert [page.content for page in pages] == ["text"] * 9
    assert [request.request_id.HasField("age") for request in old.requests] == [False] * 9


def test_a_get_of_many_pages(ann):
    paths = [f"wiki/{number}" for number in range(1500)]
    for part in (paths[:750], paths[750:]):
        made = ann.commit([Change.create(path, path.ljust(4000)) for path in part])
    ann.append(paths[0], "later")
    *pages, missing = ann.get_each([*paths, "wiki/none"], at=made.revision)
    assert [page.content.strip() for page in pages] == paths
    assert isinstance(missing, memhold.NotFound)
    with pytest.raises(TypeError):
        ann.get_each("wiki/0")


def test_watches_share_a_stream_and_one_that_is_not_read_misses_nothing(admin, proxy, token):
    cy = Memory(proxy.address, token=token)
    cy.status()
    before, threads = proxy.calls, threading.active_count()
    unread, *others = [cy.watch("wiki/") for _ in range(50)]
    with pytest.raises(memhold.Resync):
        cy.watch(since=1 << 40)
    assert proxy.calls - before == 1
    assert threading.active_count() - threads < 5

    read = others.pop()
    others.clear()
    gc.collect()
    commits = []
    for number in range(8):
        admin.commit([Change.create(f"wiki/{number}/{at}", "") for at in range(1000)])
        commits.append(read.next_commit())
    # Only the stream and the watch that is read are left.
    wait_until(lambda: admin.agent("cy").load.calls == 2)
    assert [unread.next_commit() for _ in commits] == commits
    unread.close()
    read.close()
    wait_until(lambda: admin.agent("cy").load.calls == 0)

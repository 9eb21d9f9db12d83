import asyncio

import pytest

from memhold import AsyncMemory, Change, Memory, Unauthenticated, Unavailable


def paths(events):
    return [event.path for event in events]


def test_list_then_watch_misses_nothing(admin):
    admin.create("wiki/a.md", "")
    pages = admin.list("wiki/")
    admin.commit([Change.create("wiki/b.md", ""), Change.create("wiki/c.md", "")])
    admin.create("elsewhere.md", "")
    with admin.watch("wiki/", since=pages.revision) as watch:
        assert next(watch).path == "wiki/b.md"
        # Half a commit has been returned, so the cursor is still before it.
        with admin.watch("wiki/", since=watch.revision) as resumed:
            assert paths(resumed.next_commit()) == ["wiki/b.md", "wiki/c.md"]
            assert resumed.next_commit(timeout=0.01) == []


def test_a_watch_resumes_through_cuts_and_restarts(daemon, admin, proxy):
    watch = Memory(proxy.address, token=daemon.add_agent("ann")).watch()
    seen = []
    for number in range(6):
        proxy.loses_replies = True
        admin.create(f"{number}.md", "")
        if number % 2:
            daemon.restart()
        proxy.cut()
        seen += paths(watch.next_commit())
    assert seen == [f"{number}.md" for number in range(6)]
    watch.close()


def test_after_an_error_it_goes_on_where_it_was(daemon, admin):
    with admin.with_retry_for(0).watch() as watch:
        daemon.kill()
        with pytest.raises(Unavailable):
            next(watch)
        daemon.start()
        admin.create("a.md", "")
        assert next(watch).path == "a.md"


def test_it_ends_with_its_token(admin, ann):
    with ann.watch() as watch, pytest.raises(Unauthenticated):
        admin.revoke_tokens("ann")
        next(watch)


def test_closing_it_ends_another_threads_loop(admin, threads):
    watch = admin.watch()
    loop = threads.submit(list, watch)
    watch.close()
    assert loop.result() == []


async def test_a_cancelled_wait_loses_no_event(daemon):
    memory = AsyncMemory()
    async with await memory.watch() as watch:
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(watch.next_commit(), 0.01)
        await memory.create("a.md", "")
        assert (await anext(watch)).path == "a.md"

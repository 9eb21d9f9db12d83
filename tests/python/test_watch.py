import asyncio
import multiprocessing
import threading

import pytest

from memhold import AsyncMemory, Change, Memory, Unauthenticated, Unavailable, _stream, deadline
from rig import wait_until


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


def readers():
    return {thread for thread in threading.enumerate() if thread.name == "memhold-stream"}


def test_replies_start_no_threads(admin, monkeypatch):
    started, start = [], threading.Thread.start
    with admin.watch() as watch:
        monkeypatch.setattr(threading.Thread, "start", lambda it: started.append(it) or start(it))
        for number in range(20):
            admin.create(f"{number}.md", "")
            assert next(watch).path == f"{number}.md"
    assert started == []


def test_a_slow_follower_of_the_log_is_only_one_reply_ahead(admin, monkeypatch):
    read, receive = [], _stream._receive

    class Counted:
        def __init__(self, call):
            self.call, self.cancel = call, call.cancel

        def __next__(self):
            read.append(None)
            return next(self.call)

    with admin.watch() as other:
        monkeypatch.setattr(_stream, "_receive", lambda call, asked: receive(Counted(call), asked))
        with admin.follow_events(kinds=["create"]) as slow:
            for number in range(20):
                admin.create(f"{number}.md", "")
                next(other)
            # These are the reply that opened the stream, and the one that waits for its reader.
            assert len(read) == 2
            assert [next(slow).path for _ in range(20)] == [f"{it}.md" for it in range(20)]


def test_their_thread_ends_when_the_watches_are_closed_or_dropped(admin):
    before, closed, dropped = readers(), admin.watch(), admin.watch()
    assert len(readers() - before) == 1
    closed.close()
    del dropped
    admin.create("a.md", "")
    wait_until(lambda: readers() <= before)


def test_a_forked_child_goes_on_with_a_watch_at_once(admin):
    with admin.watch() as watch:
        admin.create("a.md", "")
        wait_until(watch._async._stream.reply.done)
        admin.create("b.md", "")

        def read():
            with deadline(10):
                assert [next(watch).path for _ in "ab"] == ["a.md", "b.md"]

        (child := multiprocessing.get_context("fork").Process(target=read)).start()
        child.join(60)
        child.kill()
        assert child.exitcode == 0

"""One client, handed to other processes in each way that Python has."""

import multiprocessing
import os
import pickle
import threading

import pytest

from memhold import AsyncMemory, Change, LeaseHeld

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def run(method, target, *arguments, count=1):
    context = multiprocessing.get_context(method)
    children = [context.Process(target=target, args=arguments, daemon=True) for _ in range(count)]
    for child in children:
        child.start()
    for child in children:
        child.join(30)
        child.kill()
    assert [child.exitcode for child in children] == [0] * count


def append_five(memory):
    for number in range(5):
        memory.append("wiki/log.md", f"{os.getpid()}-{number}")


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_children_write_as_the_same_agent_and_session(ann, method):
    memory = ann.with_session("parent")
    append_five(memory)
    run(method, append_five, memory, count=3)
    append_five(memory)
    history = list(ann.history("wiki/log.md"))
    assert len(history) == 25 and {(e.agent, e.session) for e in history} == {("ann", "parent")}


def append_without_the_fence(memory):
    with pytest.raises(LeaseHeld):
        memory.append("wiki/leased.md", "by accident")
    append_five(memory)


def test_forking_amid_calls_a_watch_and_a_lease(ann, threads):
    stop = threading.Event()

    def write_on():
        count = 0
        while not stop.is_set():
            ann.append("wiki/busy.md", str(count := count + 1))
        return count

    with ann.watch("wiki/busy.md") as watch, ann.lease("wiki/leased.md"):
        writer = threads.submit(write_on)
        try:
            run("fork", append_without_the_fence, ann, count=8)
        finally:
            stop.set()
        ann.append("wiki/leased.md", "still mine")
        count = writer.result()
        assert ann.get("wiki/busy.md").content.split() == [str(n + 1) for n in range(count)]
        seen = [next(watch).revision for _ in range(count)]
    assert seen == [event.revision for event in ann.history("wiki/busy.md")]


def test_a_forked_child_that_leaves_the_block_ends_nothing(admin, ann):
    admin.offer(["wiki/a.md"])
    with ann.next_claim() as claim:
        run("fork", claim.__exit__, None, None, None)
        assert admin.count_work().held == 1


async def test_clients_changes_and_records_pickle(admin):
    memory, change = pickle.loads(pickle.dumps((AsyncMemory(), Change.create("a.md", "text"))))
    await memory.apply(change)
    page = admin.get("a.md")
    assert pickle.loads(pickle.dumps(page)) == page and page.content == "text"

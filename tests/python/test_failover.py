"""A client that has the addresses of three daemons on one log in PostgreSQL."""

import signal
import threading
from datetime import datetime
from itertools import takewhile

import pytest

from memhold import AsyncMemory, Memory
from rig import wait_until

FAULTS = pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["kill", "pause"])


def client(daemons):
    """It starts at the first of these."""
    token = (daemons[0].data.with_name("one") / "admin.token").read_text()
    return Memory(",".join(daemon.address for daemon in daemons), token=token)


def test_the_status_names_the_log_and_its_daemons(daemons):
    with client(daemons[1:]) as memory:
        wait_until(lambda: len(memory.status().daemons) == 3)
        revision = memory.append("a.md", "One").revision
        wait_until(lambda: {it.revision for it in memory.status().daemons} == {revision})
        status = memory.status()
    assert status.log == daemons[0].flags[-1]
    assert status.daemons[0].leader
    assert {it.address: (it.leader, it.answering, it.live, it.lag) for it in status.daemons} == {
        daemons[0].address: (True, False, True, 0),
        daemons[1].address: (False, True, True, 0),
        daemons[2].address: (False, False, True, 0),
    }
    assert isinstance(status.daemons[0].last_seen, datetime)


def test_a_log_in_files_has_no_name_and_no_daemons(admin):
    status = admin.status()
    assert (status.log, status.daemons) == (None, ())


@FAULTS
def test_appends_a_lease_and_a_watch_outlast_the_leader(fault, daemons, threads):
    leader, stop = daemons[0], threading.Event()
    # Each has its own connection, so that none is moved on by another's failure.
    holder, watcher = client(daemons), client(daemons)
    # One calls the leader, and the others call followers, which pass their changes on.
    writers = [client(daemons[n:] + daemons[:n]) for n in range(3)]
    written = [[] for _ in writers]

    def write(n):
        while not stop.is_set():
            written[n].append(writers[n].append(f"notes/{n}.md", f"- {len(written[n])}").revision)

    def wait_for_more():
        before = [len(each) for each in written]
        wait_until(lambda: all(len(a) > b + 5 for a, b in zip(written, before, strict=True)))

    def watch_to_the_end():
        return [it.revision for it in takewhile(lambda it: it.path != "notes/end.md", watch)]

    holder.append("held.md", "- before")
    with watcher.watch("notes/") as watch, holder.lease("held.md", ttl=10) as guard:
        assert watcher.status().daemons[0].answering
        watching = threads.submit(watch_to_the_end)
        writing = [threads.submit(write, n) for n in range(3)]
        try:
            wait_for_more()
            leader.process.send_signal(fault)
            wait_for_more()
        finally:
            stop.set()
        for each in writing:
            each.result()

        # Nothing but a renewal at the new leader makes the time left rise.
        left = [0, float("inf")]

        def is_renewed():
            [lease] = writers[1].leases()
            left[:] = left[1], lease.time_left
            return lease.fence == guard.fence and left[1] > left[0] + 1

        wait_until(is_renewed)
        holder.append("held.md", "- after")
        assert not guard.is_lost
        holder.append("notes/end.md", "The end")
        assert watching.result() == sorted(revision for each in written for revision in each)

    assert list(holder.leases()) == []
    assert holder.get("held.md").content == "- before\n- after"
    for n, revisions in enumerate(written):
        lines = holder.get(f"notes/{n}.md").content.splitlines()
        assert lines == [f"- {count}" for count in range(len(revisions))]
    first = holder.status().daemons[0]
    assert first.leader and first.address != leader.address


async def test_a_new_client_passes_over_a_paused_daemon_without_a_retry(daemons):
    paused, token = daemons[1], (daemons[0].data / "admin.token").read_text()
    paused.process.send_signal(signal.SIGSTOP)
    addresses = f"{paused.address},{daemons[0].address}"
    async with AsyncMemory(addresses, token=token, retry_for=0) as memory:
        await memory.append("a.md", "Once")
        assert (await memory.get("a.md")).content == "Once"

"""Lost replies and restarts: one effect, and never "not applied" for "outcome unknown"."""

import asyncio
import pickle

import pytest

from memhold import AsyncMemory, Memory, OutcomeUnknown, Unavailable, _caller
from memhold._refusal import from_metadata
from memhold.tools import function_tools
from rig import wait_until


@pytest.fixture
def far(daemon, proxy):
    """A connected client whose next reply is lost."""
    memory = Memory(proxy.address, token=daemon.add_agent("ann", "--write", "/"))
    memory.status()
    proxy.loses_replies = True
    return memory


def has_pages(memory):
    return list(memory.list())


@pytest.mark.parametrize("restarts", [False, True])
def test_an_append_whose_reply_is_lost_is_applied_once(
    daemon, admin, proxy, far, threads, restarts
):
    call = threads.submit(far.append, "a.md", "once")
    (page,) = wait_until(lambda: has_pages(admin))
    if restarts:
        daemon.restart()
    proxy.cut()
    assert call.result().revision == page.revision
    assert admin.get("a.md").content == "once"


async def test_so_it_is_with_asyncio(daemon, admin, proxy):
    memory = AsyncMemory(proxy.address, token=daemon.add_agent("ann", "--write", "/"))
    await memory.status()
    proxy.loses_replies = True
    calls = asyncio.gather(*(memory.append(f"{number}.md", "once") for number in range(5)))
    await asyncio.to_thread(wait_until, lambda: len(has_pages(admin)) == 5)
    daemon.restart()
    proxy.cut()
    await calls
    assert [page.size for page in admin.list()] == [len("once")] * 5


def test_an_acquire_whose_reply_is_lost_gets_the_first_lease(daemon, admin, proxy, far, threads):
    def hold():
        with far.lease("a.md") as guard:
            return guard.fence

    call = threads.submit(hold)
    (lease,) = wait_until(lambda: list(admin.leases()))
    daemon.restart()
    proxy.cut()
    assert call.result() == lease.fence


def test_a_lost_reply_and_then_no_daemon_is_unknown(admin, proxy, far, threads):
    call = threads.submit(far.with_retry_for(0.2).append, "a.md", "once")
    wait_until(lambda: has_pages(admin))
    proxy.stop()
    with pytest.raises(OutcomeUnknown, match="may have been saved") as unknown:
        call.result()
    request_id = pickle.loads(pickle.dumps(unknown.value)).request_id
    Memory(act_as="ann").append("a.md", "once", request_id=request_id)
    assert (unknown.value.outcome, admin.get("a.md").content) == ("unknown", "once")


def test_a_lost_reply_and_then_a_revoked_token_is_unknown(admin, proxy, far, threads):
    call = threads.submit(far.append, "a.md", "once")
    wait_until(lambda: has_pages(admin))
    admin.revoke_tokens("ann")
    proxy.cut()
    assert isinstance(call.exception(), OutcomeUnknown)


def test_a_model_is_told_when_the_outcome_is_unknown(admin, proxy, far, threads):
    tools = {tool.name: tool for tool in function_tools(far.with_retry_for(0))}
    call = threads.submit(tools["memory_write"], path="a.md", text="once")
    wait_until(lambda: has_pages(admin))
    proxy.stop()
    assert call.result().startswith("Unknown whether it was saved")
    assert tools["memory_append"](path="a.md", text="two").startswith("Not saved: memory is unav")


@pytest.mark.parametrize("needs_lease", [False, True])
def test_a_tools_change_whose_reply_was_lost_is_made_once(
    daemon, admin, proxy, far, threads, needs_lease
):
    daemon.cli("folder", "set", "/", f"--require-leases={str(needs_lease).lower()}")
    tools = {tool.name: tool for tool in function_tools(far)}
    call = threads.submit(tools["memory_append"], path="a.md", text="once")
    wait_until(lambda: has_pages(admin) and not list(admin.leases()))
    proxy.cut()
    assert call.result().startswith("Unknown whether" if needs_lease else "Saved")
    assert admin.get("a.md").content == "once"


def test_a_retry_that_is_too_old_is_never_applied(admin, proxy, far, threads, monkeypatch):
    proxy.loses_replies = False
    with Memory(act_as="ann").lease("a.md"):
        call = threads.submit(far.with_retry_for(1).append, "a.md", "late", wait=60)
        wait_until(lambda: next(admin.leases()).waiters)
        age = _caller.InDoubt.age
        monkeypatch.setattr(_caller.InDoubt, "age", lambda self: age(self) and age(self) + 601)
        proxy.cut()
        wait_until(lambda: not next(admin.leases()).waiters)
    assert isinstance(call.exception(), OutcomeUnknown) and not has_pages(admin)


def test_a_change_that_was_never_sent_is_not_applied(daemon):
    memory = Memory(daemon.address, token=daemon.add_agent("ann"), retry_for=0.05)
    daemon.kill()
    with pytest.raises(Unavailable, match="cannot reach") as refused:
        memory.append("agents/ann/a.md", "text")
    assert refused.value.outcome == "not_applied"


def test_a_read_that_is_cut_off_is_never_unknown(proxy, far):
    proxy.stop()
    with pytest.raises(Unavailable):
        far.with_retry_for(0).status()


def test_writers_ride_out_crashes(daemon, admin, threads):
    def write(writer):
        for number in range(40):
            admin.append("log.md", f"{writer}-{number}")

    calls = [threads.submit(write, writer) for writer in range(4)]
    for size in (50, 300):
        wait_until(lambda size=size: sum(page.size for page in admin.list()) > size)
        daemon.restart()
    for call in calls:
        call.result()
    expected = [f"{writer}-{number}" for writer in range(4) for number in range(40)]
    assert sorted(admin.get("log.md").content.split()) == sorted(expected)


def test_a_reason_from_a_later_daemon_keeps_its_outcome():
    refusals = [from_metadata("NEW", "", {"outcome": word}) for word in ("unknown", "not_applied")]
    assert [(why.reason, why.outcome) for why in refusals] == [
        ("NEW", "unknown"),
        ("NEW", "not_applied"),
    ]

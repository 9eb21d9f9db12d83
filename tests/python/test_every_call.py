"""Every call of the protocol gets a real daemon's answer through each client's public methods."""

import asyncio
import inspect
from collections.abc import Iterator

import grpc
import pytest

from memhold import AsyncMemory, Change, Memory, TooLarge, Turn, Undo, _connection
from memhold._generated import v1
from rig import wait_until

METHODS = {
    f"/{service.full_name}/{method.name}"
    for service in v1.DESCRIPTOR.services_by_name.values()
    for method in service.methods
}


class Recorder(
    grpc.UnaryUnaryClientInterceptor,
    grpc.UnaryStreamClientInterceptor,
    grpc.StreamStreamClientInterceptor,
):
    """Notes each method that is sent. A unary one counts only if the daemon says that it worked."""

    def __init__(self):
        self.methods = set()

    def intercept_unary_unary(self, proceed, details, request):
        call = proceed(details, request)
        call.add_done_callback(
            lambda done: done.code() == grpc.StatusCode.OK and self.methods.add(details.method)
        )
        return call

    def intercept_unary_stream(self, proceed, details, request):
        self.methods.add(details.method)
        return proceed(details, request)

    intercept_stream_stream = intercept_unary_stream


async def settled(result):
    return await result if inspect.isawaitable(result) else result


class Either:
    """Lets one script drive a blocking object or an asyncio one. Lists come back whole."""

    def __init__(self, target):
        self.target = target

    def __getattr__(self, name):
        async def call(*arguments, **options):
            result = await settled(getattr(self.target, name)(*arguments, **options))
            if type(result).__name__.endswith("Listing"):
                return list(result) if isinstance(result, Iterator) else await result.collect()
            return result

        return call

    async def __aenter__(self):
        is_async = hasattr(self.target, "__aenter__")
        return await settled(self.target.__aenter__() if is_async else self.target.__enter__())

    async def __aexit__(self, *error):
        leave = getattr(self.target, "__aexit__", None) or self.target.__exit__
        await settled(leave(*error))


async def pages(memory):
    first = await memory.create("a.md", "# Title\n[[b]]\n")
    (second,) = await memory.commit_each([Change.create("b.md", "A fact")])
    assert second.revision > first.revision
    assert (await memory.get("b.md")).content == "A fact"
    assert [it.title for it in await memory.outline("a.md")] == ["Title"]
    assert [it.path for it in await memory.list()] == ["a.md", "b.md"]
    assert len(await memory.history("a.md")) == 1 and len(await memory.changes()) == 2
    assert [it.text for it in await memory.blame("b.md")] == ["A fact"]
    assert [it.to for it in await memory.links("a.md")] == ["b.md"]
    assert [it.path for it in await memory.orphans()] == ["a.md"]
    assert [it.page.path for it in await memory.search("fact")] == ["b.md"]
    assert len(await memory.grep("fact")) == 1 and len(await memory.table("")) == 2
    async with Either(await memory.watch(since=0)) as watch:
        assert (await Either(watch).next_commit())[0].path == "a.md"
    await memory.promote("b.md", "The line")
    assert "The line" in (await memory.brief()).text and len(await memory.promotions()) == 1
    await memory.demote("b.md")
    assert len(await memory.usage()) == 2
    await memory.set_folder("small/", max_page_bytes=10)
    assert (await memory.folder("small/")).own.max_page_bytes == 10
    assert "memory_read" in [it.name for it in (await memory.tools()).tools]
    assert "A fact" in (await memory.call_tool("memory_read", {"path": "b.md"})).text


async def agents(memory):
    assert (await memory.status()).agent.name == "admin"
    token = await memory.add_agent("ann", token_ttl=60)
    await memory.renew_token("ann", token, token_ttl=120)
    await memory.add_agent("lead")
    await memory.add_token("ann")
    await memory.set_grants("ann", {"wiki/": "write"})
    await memory.adopt_agent("ann", by="lead")
    await memory.revoke_tokens("ann", only=token)
    assert (await memory.agent("ann")).tokens == 1 and len(await memory.agents()) == 3
    await memory.assign("wiki/", "ann")
    assert (await memory.owner("wiki/x.md")).owner == "ann" and await memory.owners("wiki/")
    await memory.unassign("wiki/")
    assert (await memory.preview_retirement("ann", to="admin")).tokens == 1
    await memory.retire_agent("ann", to="admin")
    member = Either(await memory.join(await memory.invite("zoe")))
    assert (await member.status()).agent.name == "zoe"
    assert (await memory.console_link()).startswith("http://127.0.0.1:")


async def leases(memory, recorder):
    async with Either(await memory.lease("a.md")):
        assert len(await memory.leases()) == 1
    async with Either(await memory.lease("a.md", ttl=3)):
        wait_until(lambda: any(it.endswith("/RenewLease") for it in recorder.methods.copy()))
        await memory.break_lease("a.md")
    await memory.offer(["work/a.md", "work/b.md"])
    await Either(await memory.next_claim("work/")).done()
    await memory.withdraw(["work/b.md"])
    assert len(await memory.work()) == (await memory.count_work()).done == 1


async def proposals(memory):
    source = await memory.add_source("chat", [Turn("user", "some words")])
    assert await memory.source("chat") == source
    assert (await memory.share_source(source.id, public=True)).public
    assert len(await memory.sources()) == len(await memory.turns("chat")) == 1
    assert len(await memory.search_sources("words")) == 1
    one, two = [await memory.propose([Change.append("a.md", it)], reason="why") for it in "xy"]
    assert len(await memory.proposals()) == 2 and (await memory.review(one.id)).pages
    assert (await memory.accept(one.id)).state == "accepted"
    assert (await memory.reject(two.id)).state == "rejected"
    assert (await memory.decisions()).items == ()


async def repairs(memory, folder):
    undo = Undo(commits=[(await memory.append("b.md", "Wrong")).revision])
    assert (await memory.trace("b.md")).page.path == "b.md"
    assert len(await memory.preview_undo(undo)) == len(await memory.apply_undo(undo)) == 1
    assert (await memory.purge("b.md")).kept
    purges = await memory.events(kinds=["purge"])
    async with Either(await memory.follow_events(kinds=["purge"])) as follow:
        assert await Either(follow).next_events() == purges
    assert (await memory.backup(folder / "store.backup")).revision >= purges[0].revision


async def several(memory, recorder):
    async def append():
        if isinstance(memory.target, Memory):
            return await asyncio.to_thread(memory.target.append, "c.md", "x")
        return await memory.append("c.md", "x")

    while "/memhold.v1.PageService/CommitEach" not in recorder.methods:
        await asyncio.gather(*(append() for _ in range(32)))
    page, missing = await memory.get_each(["c.md", "none.md"])
    last, never = await memory.last_changes(["c.md", "none.md"])
    assert (last.revision, missing.reason, never) == (page.revision, "NOT_FOUND", None)
    # A watch that could end the shared stream has one of its own.
    with pytest.raises(TooLarge):
        await memory.watch("x" * 20_000)


@pytest.mark.filterwarnings("ignore:MEMHOLD_DATA is set")
@pytest.mark.parametrize("client", [Memory, AsyncMemory])
async def test_every_call_of_the_protocol_is_made(client, daemon, monkeypatch, tmp_path):
    recorder, connect = Recorder(), _connection._connect
    monkeypatch.setattr(
        _connection, "_connect", lambda *given: grpc.intercept_channel(connect(*given), recorder)
    )
    monkeypatch.setenv("MEMHOLD_PROFILE", str(tmp_path / "profile.json"))
    memory = Either(client())
    await pages(memory)
    await agents(memory)
    await leases(memory, recorder)
    await proposals(memory)
    await repairs(memory, tmp_path)
    await several(memory, recorder)
    assert METHODS - recorder.methods == set()

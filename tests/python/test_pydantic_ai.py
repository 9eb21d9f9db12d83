import asyncio

import pytest

pytest.importorskip("pydantic_ai_harness", reason="the harness needs Python 3.11")

from pydantic_ai import Agent
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai_harness import memory as harness
from pydantic_ai_harness.memory import MemoryConflictError, MemoryOperation

from memhold import Memory
from memhold._adapters import pydantic_receipts
from memhold.pydantic_ai import MemholdMemoryStore
from rig import wait_until

KEY = "ghp_" + "A7B3C9D1E5F0" * 3
ONCE = MemoryOperation("call-1", "write a")
BOUNDS = {"limit": 10, "max_files": 10, "max_chars": 400, "max_file_chars": 400}


@pytest.fixture
def store(ann):
    return MemholdMemoryStore(ann, folder="wiki/")


def write(content, file="MEMORY.md", **options):
    return "write_memory", {"content": content, "file": file, **options}


async def run(store, *script, **options):
    """Returns what the tools told the model, and all the messages."""
    steps = list(script)

    async def model(*_):
        return ModelResponse([ToolCallPart(*steps.pop(0)) if steps else TextPart("Done.")])

    agent = Agent(FunctionModel(model), capabilities=[harness.Memory(store=store, **options)])
    messages = (await agent.run("Go on.")).all_messages()
    parts = [part for message in messages for part in message.parts]
    return [part.content for part in parts if isinstance(part, ToolReturnPart)], str(messages)


async def test_an_agent_writes_searches_and_deletes_and_the_next_run_remembers(ann, store):
    told, _ = await run(
        store,
        write("likes tea"),
        write("green tea", old_text="tea"),
        write("We deploy on Tuesdays", "ops"),
        ("search_memory", {"query": 'when "is deploying"'}),
        ("read_memory", {"file": "ops"}),
        ("delete_memory", {"file": "ops"}),
        ("delete_memory", {"file": "ops"}),
    )
    statuses = [told[n]["status"] for n in (0, 1, 2, 5, 6)]
    assert statuses == ["created", "updated", "created", "deleted", "not_found"]
    (match,) = told[3]["matches"]
    assert match["file"] == "ops.md" and match["snippet"] == told[4].strip()
    assert [page.path for page in ann.list("wiki/")] == ["wiki/main/MEMORY.md"]
    assert "likes green tea" in (await run(store))[1]


async def test_two_agents_that_race_keep_every_fact(ann):
    have_read, conflicts = asyncio.Barrier(2), []

    class Racing(MemholdMemoryStore):
        async def write(self, *arguments, **options):
            if options["expected_version"] is None:
                await have_read.wait()
            try:
                return await super().write(*arguments, **options)
            except MemoryConflictError as conflict:
                conflicts.append(conflict)
                raise

    facts = [[f"{name}{n}" for n in range(5)] for name in "ab"]
    await asyncio.gather(*(run(Racing(ann), *map(write, each)) for each in facts))
    kept = ann.get("agents/ann/main/MEMORY.md").content.split()
    assert conflicts and sorted(kept) == facts[0] + facts[1]


async def test_a_refusal_reaches_the_model(ann, ben, store, daemon):
    await run(MemholdMemoryStore(ben, folder="wiki/"), write("Ben's"))
    script = [write(KEY, "key"), write("x" * 2**20, "big"), write("Ann's")]
    (key, big, foreign), _ = await run(store, *script, max_memory_size=2**21)
    assert "Take the key out" in key and "Shorten it" in big and "kept as proposal" in foreign
    ben.accept(next(iter(ben.proposals())).id)
    assert ben.get("wiki/main/MEMORY.md").content == "Ben's\nAnn's\n"
    daemon.kill()
    (away,), _ = await run(MemholdMemoryStore(ann.with_retry_for(0)), write("x"))
    assert "memory is unavailable" in away


async def test_a_change_needs_the_current_version(store):
    first = await store.write("a.md", "same", expected_version=None)
    await store.delete("a.md", expected_version=first.version)
    second = await store.write("a.md", "same", expected_version=None)
    for version in (None, first.version, "nonsense"):
        with pytest.raises(MemoryConflictError):
            await store.write("a.md", "same", expected_version=version)
        with pytest.raises(MemoryConflictError):
            await store.delete("a.md", expected_version=version)
    for operation in (None, ONCE):
        same = await store.write(
            "a.md", "same", expected_version=second.version, operation=operation
        )
        file = await store.read("a.md", max_chars=2)
        assert (file.content, file.truncated, file.version) == ("sa", True, same.version)


async def test_an_operation_takes_effect_once_for_any_process(ann, store, daemon):
    tries = [store.write("a.md", "one", expected_version=None, operation=ONCE) for _ in range(4)]
    (version,) = {it.version for it in await asyncio.gather(*tries)}
    assert (await store.read("a.md", max_chars=9)).operation_id == ONCE.id
    await store.write("a.md", "two", expected_version=version)
    daemon.restart()
    later = MemholdMemoryStore(ann, folder="wiki/")
    replay = await later.write("a.md", "one again", expected_version=None, operation=ONCE)
    assert replay == await later.get_operation(ONCE) == harness.MemoryMutation(version, True, False)
    assert len(list(ann.history("wiki/a.md"))) == 2
    with pytest.raises(harness.MemoryOperationConflictError):
        await later.get_operation(MemoryOperation(ONCE.id, "write b"))


async def test_a_write_whose_reply_is_lost_is_settled(admin, proxy):
    memory = Memory(proxy.address, token=admin.add_agent("cy"))
    store = MemholdMemoryStore(memory)
    save = store._client.save

    async def save_unheard(*arguments, **options):
        proxy.loses_replies = True
        return await save(*arguments, **options)

    store._client.save = save_unheard
    writing = asyncio.create_task(store.write("a.md", "x", expected_version=None, operation=ONCE))
    await asyncio.to_thread(wait_until, lambda: list(admin.list("agents/cy/")))
    proxy.cut()
    assert (await writing).version == str(admin.get("agents/cy/a.md").revision)
    assert len(list(admin.history("agents/cy/a.md"))) == 1


async def test_old_receipts_are_deleted_and_none_is_listed(ann, monkeypatch):
    monkeypatch.setattr(pydantic_receipts, "_KEPT", 2)
    monkeypatch.setattr(pydantic_receipts, "_WRITES_PER_PRUNING", 1)
    store, operations = MemholdMemoryStore(ann), [MemoryOperation(it, "") for it in "abc"]
    for operation in operations:
        await store.write(operation.id, "", expected_version=None, operation=operation)
    assert [bool(await store.get_operation(it)) for it in operations] == [False, True, True]
    assert await store.list_paths(limit=9) == ["a", "b", "c"]


async def test_a_folder_that_requires_leases_is_written(ann, store, daemon):
    daemon.cli("folder", "set", "wiki/", "--require-leases")
    await store.write("a.md", "x", expected_version=None, operation=ONCE)
    assert ann.get("wiki/a.md").content == "x" and not list(ann.leases())


async def test_a_scope_sees_only_its_own_files(ann, store):
    for path in ["ann/a.md", "ann/B.md", "ann/deeper/c.md", "anna/d.md", "Ann/e.md"]:
        await store.write(path, "tea", expected_version=None)
    ann.create("wiki/ann/by hand.md", "tea")
    own = ["ann/B.md", "ann/a.md"]
    assert await store.list_child_paths("ann/", limit=9) == own
    assert await store.list_paths("ann", limit=9) == [*own, "ann/deeper/c.md", "anna/d.md"]
    assert sorted(it.path for it in (await store.search("ann/", "tea", **BOUNDS)).matches) == own
    assert await store.list_paths("Ann/", limit=9) == ["Ann/e.md"]
    for path in ["Ann/a.md", "ann/e.md", "ann/A.md"]:
        assert await store.read(path, max_chars=9) is None
    with pytest.raises(ToolFailed, match="only in case"):
        await store.write("ann/A.md", "x", expected_version=None)
    for path in ["../a.md", "/a.md", "a/./b", "~receipts/a.json"]:
        with pytest.raises(ValueError, match="invalid memory path"):
            await store.write(path, "x", expected_version=None)


@pytest.mark.parametrize("bound", [{"limit": 1}, {"max_files": 1}, {"max_chars": 8}])
async def test_a_search_keeps_its_bounds_and_says_so(store, bound):
    assert isinstance(store, harness.MemoryStore)
    assert isinstance(store, harness.SearchableMemoryStore)
    for path in ["a.md", "b.md"]:
        await store.write(path, "green tea", expected_version=None)
    found = await store.search("", "tea", **BOUNDS | bound)
    assert len(found.matches) == 1 and found.truncated

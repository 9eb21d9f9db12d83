"""LangMem on a default `MemholdStore`, and the rule for a put that is made away from its read."""

import asyncio
import json
import pickle
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

pytest.importorskip("langmem", reason="LangMem needs Python 3.11")

from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import RetryPolicy
from langmem import (
    create_manage_memory_tool,
    create_memory_store_manager,
    create_search_memory_tool,
)

from memhold import Conflict
from memhold.langgraph import MemholdStore
from scripted_chat import QUESTION, ScriptedChat, invoke, replies

NS, ID = ("memories",), str(uuid4())
SEARCH = ("search_memory", {"query": "tea"})
TOOLS = [create_manage_memory_tool(NS), create_search_memory_tool(NS)]
modes = pytest.mark.parametrize("mode", ["sync", "async"])


@pytest.fixture
def store(ann):
    """It has not read the one memory that there is."""
    MemholdStore(ann).put(NS, ID, {"kind": "Memory", "content": {"content": "likes tea"}})
    return MemholdStore(ann)


@pytest.fixture
def kept(ann):
    return lambda: [item.value["content"] for item in MemholdStore(ann).search(NS)]


def update(content, id=ID):
    return "manage_memory", {"action": "update", "id": id, "content": content}


def agent(store, *script, **options):
    return create_agent(ScriptedChat(script=list(script)), TOOLS, store=store, **options)


def statuses(messages):
    return [message.status for message in messages]


@modes
def test_an_agent_creates_updates_and_deletes(store, kept, mode):
    def made(messages):
        return update("owns two cats", messages[-1].content.split()[-1])

    create = ("manage_memory", {"content": "owns a cat"})
    delete = ("manage_memory", {"action": "delete", "id": ID})
    script = [create, made, SEARCH, update("green tea"), update("black tea"), SEARCH, delete]
    told = replies(agent(store, *script), mode)
    assert set(statuses(told)) == {"success"} and kept() == ["owns two cats"]
    assert json.loads(told[5].content)[0]["value"] == {"content": "black tea"}


@modes
async def test_the_tools_work_outside_a_graph(store, kept, mode):
    manage, search = (
        it(NS, store=store) for it in (create_manage_memory_tool, create_search_memory_tool)
    )

    async def call(tool, arguments):
        return tool.invoke(arguments) if mode == "sync" else await tool.ainvoke(arguments)

    for text in ["green tea", "black tea"]:
        assert ID in await call(search, SEARCH[1]) and ID in await call(search, SEARCH[1])
        await call(manage, update(text)[1])
        assert kept() == [text]
    await call(manage, {"action": "delete", "id": ID})
    assert kept() == []


@modes
@pytest.mark.parametrize("is_shared", [True, False])
def test_of_two_agents_that_found_one_version_the_second_is_told(
    ann, store, kept, threads, mode, is_shared
):
    found, updated = threading.Barrier(2), threading.Barrier(2)
    # The first looks again, and that must not vouch for the second.
    first = agent(store, SEARCH, found, update("tea 1"), SEARCH, updated)
    other = store if is_shared else MemholdStore(ann)
    second = agent(other, SEARCH, found, updated, update("tea 2"), SEARCH, update("tea 1 and 2"))
    one, two = threads.map(replies, [first, second], [mode] * 2)
    assert set(statuses(one)) == {"success"} and kept() == ["tea 1 and 2"]
    assert statuses(two) == ["success", "error", "success", "success"]
    assert two[1].content.startswith("Not saved") and "tea 1" in two[2].content


@modes
def test_two_updates_in_one_turn_do_not_both_go_through(store, kept, mode):
    both = [update("tea 1"), update("tea 2")]
    told = replies(agent(store, SEARCH, both), mode, {"max_concurrency": 1})[1:]
    assert sorted(statuses(told)) == ["error", "success"]
    assert kept() == [f"tea {statuses(told).index('success') + 1}"]


def test_a_thread_id_carries_what_was_found_to_its_next_run(store, kept):
    def run(thread, step):
        graph = agent(store, step, checkpointer=InMemorySaver())
        return replies(graph, config={"configurable": {"thread_id": thread}})[-1].status

    assert run("a", SEARCH) == run("b", SEARCH) == run("a", update("tea a")) == "success"
    assert run("a", update("tea aa")) == "success"
    assert run("b", update("tea b")) == "error" and kept() == ["tea aa"]


def test_a_tool_may_change_what_the_program_found_until_that_is_stale(store, kept):
    assert statuses(replies(agent(store, update("never read")))) == ["error"]
    store.search(NS)
    assert statuses(replies(agent(store, update("tea 1")))) == ["success"]
    assert statuses(replies(agent(store, update("tea 2")))) == ["error"] and kept() == ["tea 1"]


def test_a_stale_version_still_counts_after_many_readers(store, kept):
    store.search(NS)
    replies(agent(store, SEARCH, update("tea 1")))
    for _ in range(40):
        (reader := threading.Thread(target=lambda: store.search(NS))).start()
        reader.join()
    assert statuses(replies(agent(store, update("tea 2")))) == ["error"] and kept() == ["tea 1"]


def test_the_conflict_for_an_unread_item_names_the_option(ann, store, kept):
    tool = create_manage_memory_tool(NS, store=store)
    for change in [lambda: tool.invoke(update("x")[1]), lambda: store.delete(NS, ID)]:
        with pytest.raises(Conflict) as refusal:
            change()
        assert "overwrite_unread" in pickle.loads(pickle.dumps(refusal.value)).hint
    replies(agent(MemholdStore(ann, overwrite_unread=True), update("x")))
    assert kept() == ["x"]


def test_a_tool_that_gets_and_puts_is_still_run_again_by_a_retry_policy(ann, store, kept):
    rivals = [MemholdStore(ann, overwrite_unread=True)]

    def add() -> str:
        """Adds a word."""
        content = store.get(NS, ID).value["content"]
        if rivals:
            rivals.pop().put(NS, ID, {"content": "rival"})
        store.put(NS, ID, {"content": f"{content} added"})
        return "Added."

    graph = create_agent(ScriptedChat(script=[("add", {})]), [add])
    graph.retry_policy = [RetryPolicy(retry_on=Conflict, initial_interval=0, jitter=False)]
    assert statuses(replies(graph)) == ["success"] and kept() == ["rival added"]


def shown_id(messages):
    return re.search(r"<instance id=(\w+)", "".join(str(it.content) for it in messages))[1]


def patch(text):
    patches = [{"op": "replace", "path": "/content", "value": text}]
    return lambda messages: (
        "PatchDoc",
        {"json_doc_id": shown_id(messages), "planned_edits": "", "patches": patches},
    )


def manager(store, *script, **options):
    model = ScriptedChat(script=list(script))
    return create_memory_store_manager(
        model, namespace=NS, store=store, enable_deletes=True, **options
    )


@modes
@pytest.mark.parametrize("has_query_model", [False, True])
def test_the_store_manager_creates_updates_and_deletes(ann, kept, mode, has_query_model):
    store = MemholdStore(ann)

    def run(step):
        query_model = ScriptedChat(script=[SEARCH]) if has_query_model else None
        invoke(manager(store, step, query_model=query_model), mode)
        return [memory["content"] for memory in kept()]

    assert run(("Memory", {"content": "likes tea"})) == ["likes tea"]
    # A get that the program made long ago must not hold the manager back.
    store.get(NS, store.search(NS)[0].key)
    for text in ["green tea", "black tea"]:
        assert run(patch(text)) == [text]
    assert run(lambda messages: ("RemoveDoc", {"json_doc_id": shown_id(messages)})) == []


def test_of_two_managers_in_threads_one_loses_and_that_is_logged(store, kept, threads, caplog):
    found = threading.Barrier(2)
    managers = [manager(store, found, patch(f"tea {n}")) for n in range(2)]
    list(threads.map(invoke, managers, ["sync"] * 2))
    assert kept() in ([{"content": "tea 0"}], [{"content": "tea 1"}])
    assert caplog.text.count("has changed since it was read") == 1


async def test_of_two_managers_in_tasks_one_raises(store, kept):
    found = threading.Barrier(2)
    runs = [manager(store, found, patch(f"tea {n}")).ainvoke(QUESTION) for n in range(2)]
    lost = [isinstance(it, Conflict) for it in await asyncio.gather(*runs, return_exceptions=True)]
    assert sorted(lost) == [False, True] and kept() == [{"content": f"tea {lost.index(False)}"}]


async def test_one_read_is_good_for_one_put_that_is_handed_over(store):
    await asyncio.gather(store.aget(NS, ID))
    await asyncio.gather(store.aput(NS, ID, {"n": 1}))
    with pytest.raises(Conflict, match="since it was read"):
        await asyncio.gather(store.aput(NS, ID, {"n": 2}))


def test_a_pools_thread_keeps_its_senders_apart(store, kept):
    with ThreadPoolExecutor(1) as pool, ThreadPoolExecutor(1) as rival:

        def get_and_put():
            pool.submit(store.get, NS, ID).result()
            pool.submit(store.put, NS, ID, {"content": "rival"}).result()

        pool.submit(store.get, NS, ID).result()
        rival.submit(get_and_put).result()
        with pytest.raises(Conflict):
            pool.submit(store.put, NS, ID, {"content": "stale"}).result()
    assert kept() == ["rival"]

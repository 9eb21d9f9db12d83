import asyncio
import json
import threading
from typing import TypedDict

import pytest
from langgraph.graph import START, StateGraph
from langgraph.store.base import GetOp, PutOp
from langgraph.store.memory import InMemoryStore
from langgraph.types import RetryPolicy

from memhold import AsyncMemory, Conflict, NotOwner
from memhold.langgraph import MemholdStore

NS = ("users", "u1")


@pytest.fixture
def store(ann):
    return MemholdStore(ann, folder="wiki/")


@pytest.fixture
def rival(ann):
    return MemholdStore(ann, folder="wiki/", overwrite_unread=True)


def test_it_answers_as_langgraphs_own_store_does(ann, store):
    def answers(store):
        for number, namespace in enumerate([NS, NS, ("users", "U2", "deep"), ("teams", "u1")]):
            store.put(namespace, f"k{number}", {"n": number, "in": {"tags": ["a", number]}})
        store.put(NS, "gone", {})
        store.delete(NS, "gone")
        store.delete(NS, "never")
        filters = [None, {"n": 1}, {"n": {"$gte": 1, "$ne": 2}}, {"in": {"tags": ["a", 2]}}]
        return [
            store.get(NS, "k1").value,
            store.get(NS, "gone"),
            *(
                sorted((item.namespace, item.key) for item in store.search(prefix, filter=each))
                for prefix in [(), ("users",), ("user",)]
                for each in filters
            ),
            [item.key for item in store.search(NS, limit=1, offset=1)],
            store.list_namespaces(),
            store.list_namespaces(prefix=("*", "u1"), limit=1, offset=1),
            store.list_namespaces(suffix=("u1",), max_depth=1),
        ]

    ann.create("wiki/users/notes.json", "not an item")
    assert answers(store) == answers(InMemoryStore())


def test_a_query_ranks_by_words_and_a_put_keeps_the_time_of_creation(store):
    store.put(NS, "drink", {"text": "likes green tea"})
    store.put(NS, "food", {"text": "likes rye bread"})
    (hit,) = store.search(("users",), query="tea")
    store.put(NS, hit.key, {"text": "likes coffee"})
    item = store.get(NS, "drink")
    assert hit.score > 0 and item.created_at == hit.created_at < item.updated_at


def test_odd_names_do_not_collide(store):
    labels = [
        "a",
        "A",
        "a/b",
        "a%2fb",
        "a-b",
        "é",
        "e\u0301",
        "ß",
        "ss",
        "\\",
        "\n",
        "长" * 500,
        "*",
    ]
    places = [((label,), "k") for label in labels] + [(("a", "b"), "k"), (("a", "k"), "k")]
    places += [(("keys",), key) for key in [*labels, "", ".", "..", "a.json"]]
    store.batch(PutOp(*place, {"n": number}) for number, place in enumerate(places))
    assert [store.get(*place).value["n"] for place in places] == list(range(len(places)))
    assert store.list_namespaces() == sorted({namespace for namespace, _ in places})


@pytest.mark.parametrize(
    ("before", "between"), [(None, {"n": 1}), ({"n": 0}, {"n": 1}), ({"n": 0}, None)]
)
def test_a_put_after_a_stale_get_conflicts_until_it_gets_again(store, rival, before, between):
    rival.batch([PutOp(NS, "k", before)])
    store.get(NS, "k")
    rival.batch([PutOp(NS, "k", between)])
    store.search(NS)
    for ops in ([PutOp(NS, "k", {"n": 2})], [PutOp(NS, "k", None)]) * 2:
        with pytest.raises(Conflict, match="since it was read"):
            store.batch([PutOp(NS, "other", {}), *ops])
    with pytest.raises(Conflict):
        store.batch([GetOp(NS, "k"), PutOp(NS, "k", {"n": 2})])
    assert [item.value for item in rival.search(NS)] == ([between] if between else [])
    store.get(NS, "k")
    store.put(NS, "k", {"n": 2})


def test_an_unread_item_is_replaced_only_on_request(ann, store, rival):
    MemholdStore(ann, folder="wiki/").put(NS, "k", {"n": 1})
    with pytest.raises(Conflict, match="was not read"):
        store.put(NS, "k", {"n": 2})
    store.put(NS, "k", {"n": 1})
    rival.put(NS, "k", {"n": 3})
    assert store.get(NS, "k").value == {"n": 3}


def test_anothers_item_is_not_replaced(ben, store):
    store.put(NS, "k", {"by": "ann"})
    with pytest.raises(NotOwner, match="kept as proposal"):
        MemholdStore(ben, folder="wiki/", overwrite_unread=True).put(NS, "k", {"by": "ben"})
    assert store.get(NS, "k").value == {"by": "ann"}


def test_one_threads_get_does_not_vouch_for_anothers(store, threads):
    def count_up():
        store.put(NS, "k", {"n": store.get(NS, "k").value["n"] + 1})

    store.put(NS, "k", {"n": 0})
    store.get(NS, "k")
    threads.submit(count_up).result()
    with pytest.raises(Conflict):
        store.put(NS, "k", {"n": 1})


class State(TypedDict):
    fact: str


def graph_of(store, **nodes):
    """All the nodes at once, each run again after a conflict."""
    builder = StateGraph(State)
    again = RetryPolicy(retry_on=Conflict, initial_interval=0.01, jitter=False, max_attempts=9)
    for name, node in nodes.items():
        builder.add_node(name, node, retry_policy=again).add_edge(START, name)
    return builder.compile(store=store)


def test_parallel_nodes_that_read_one_version_both_keep_their_fact(store):
    have_read, calls = threading.Barrier(2), []

    def remember(name):
        def node(state, runtime):
            item = runtime.store.get(NS, "facts")
            calls.append(name)
            if not item:
                have_read.wait()
            runtime.store.put(NS, "facts", {**(item.value if item else {}), name: state["fact"]})

        return node

    graph_of(store, a=remember("a"), b=remember("b")).invoke({"fact": "tea"})
    assert store.get(NS, "facts").value == {"a": "tea", "b": "tea"} and len(calls) == 3


async def test_so_do_asyncio_nodes(daemon):
    store, calls, have_read = MemholdStore(AsyncMemory()), [], asyncio.Event()

    async def node(state):
        item = await store.aget(NS, "facts")
        calls.append(item)
        if len(calls) == 2:
            have_read.set()
        await have_read.wait()
        await store.aput(NS, "facts", {"n": item.value["n"] + 1 if item else 1})

    await graph_of(store, a=node, b=node).ainvoke({"fact": ""})
    assert store.get(NS, "facts").value == {"n": 2} and len(calls) == 3


def test_one_nodes_get_does_not_vouch_for_a_later_node_in_the_same_thread(store):
    store.put(NS, "k", {"n": 0})
    builder = StateGraph(State)
    builder.add_node("get", lambda _: {"fact": store.get(NS, "k").key}).add_edge(START, "get")
    builder.add_node("put", lambda _: store.put(NS, "k", {"n": 1})).add_edge("get", "put")
    with pytest.raises(Conflict, match="was not read"):
        builder.compile(store=store).invoke({"fact": ""})


def test_a_query_is_any_text_and_searches_the_values_that_are_indexed(ann):
    store = MemholdStore(ann)
    store.put(("n",), "a", {"text": 'likes\ntea\tand "scones"', "room": 412})
    store.put(("n",), "b", {"title": "coffee", "notes": [{"text": "tea"}]}, index=["title"])
    store.put(
        ("n",), "c", {"title": "cocoa", "notes": [{"text": "otter"}]}, index=["notes[*].text"]
    )
    store.put(("n",), "tea", {"text": "tea"}, index=False)
    MemholdStore(ann, index={"fields": ["title"]}).put(("n",), "e", {"title": "juice", "x": "tea"})
    long = " ".join(f"w{number}" for number in range(3000))
    for query, keys in {
        "tea": "a",
        "412": "a",
        'what "about scones" today?\ud800': "a",
        f"coffee {long}": "b",
        "otter": "c",
        "juice": "e",
        "cocoa": "",
        "value text namespace created_at": "",
        '"': "",
    }.items():
        assert "".join(item.key for item in store.search(("n",), query=query)) == keys, query[:20]
    assert len(store.search(("n",))) == 5 and store.get(("n",), "tea").value == {"text": "tea"}


def test_a_filter_follows_dots(store):
    users = {"a": {"level": 1, "in": {"team": "x"}}, "b": {"level": 5}, "c": "nobody"}
    for key, user in users.items():
        store.put(NS, key, {"user": user})
    store.put(NS, "d", {"user.level": 7})
    for test, keys in [
        ({"user.level": 5}, "b"),
        ({"user.level": {"$eq": 1}}, "a"),
        ({"user.level": {"$ne": 1}}, "bcd"),
        ({"user.level": {"$gt": 1, "$lte": 7}}, "bd"),
        ({"user.level": {"$gte": 1, "$lt": 5}, "user.in.team": "x"}, "a"),
        ({"user.in": {"team": "x"}}, "a"),
        ({"user.level": None}, "c"),
    ]:
        assert "".join(item.key for item in store.search(NS, filter=test)) == keys, test


def test_an_item_of_the_first_release_reads_and_never_expires(ann):
    times = dict.fromkeys(["created_at", "updated_at"], "2026-01-02T03:04:05+00:00")
    item = {"format": 1, "namespace": ["n"], "key": "k", "value": {"text": "tea"}, **times}
    ann.create("agents/ann/n/k.json", json.dumps(item, indent=2) + "\n")
    store = MemholdStore(ann, ttl={"default_ttl": 1, "omit_expired": True})
    assert store.sweep_ttl() == 0 and store.get(("n",), "k").value == {"text": "tea"}
    store.put(("n",), "k", {"text": "more tea"})
    assert store.search(("n",), query="tea")[0].created_at.isoformat() == times["created_at"]

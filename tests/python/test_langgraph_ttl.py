import threading
from datetime import timedelta

import pytest

from memhold import Conflict
from memhold._adapters import langgraph_items, langgraph_ttl
from memhold.langgraph import MemholdStore
from rig import wait_until

NS = ("n",)


@pytest.fixture
def minutes_pass(monkeypatch):
    clock = [langgraph_items.now()]
    monkeypatch.setattr(langgraph_items, "now", lambda: clock[-1])
    return lambda minutes: clock.append(clock[-1] + timedelta(minutes=minutes))


def keys(store):
    return [item.key for item in store.search((), refresh_ttl=False)]


async def test_a_sweep_deletes_only_the_items_that_have_expired(ann, minutes_pass):
    store = MemholdStore(ann, ttl={"default_ttl": 10})
    store.put(NS, "default", {})
    store.put(NS, "short", {}, ttl=1)
    store.put(NS, "never", {"expires_at": "2001-01-01T00:00:00+00:00"}, ttl=None)
    ann.create("agents/ann/other.json", '{\n  "expires_at": "2001-01-01T00:00:00+00:00"\n}')
    minutes_pass(2)
    assert keys(store) == ["default", "never", "short"]
    assert store.sweep_ttl() == 1 and keys(store) == ["default", "never"]
    minutes_pass(9)
    assert await MemholdStore(ann).asweep_ttl() == 1 and keys(store) == ["never"]


@pytest.mark.parametrize("on_read", [True, False])
@pytest.mark.parametrize("asked", [True, False, None])
def test_a_read_refreshes_if_the_call_or_else_the_config_says_so(ann, minutes_pass, on_read, asked):
    store = MemholdStore(ann, ttl={"default_ttl": 10, "refresh_on_read": on_read})
    store.put(NS, "got", {})
    store.put(("m",), "found", {})
    minutes_pass(6)
    item = store.get(NS, "got", refresh_ttl=asked)
    store.search(("m",), refresh_ttl=asked)
    assert store.get(NS, "got", refresh_ttl=False) == item
    minutes_pass(6)
    assert store.sweep_ttl() == (0 if (on_read if asked is None else asked) else 2)


def test_reads_in_quick_succession_make_no_versions(ann, minutes_pass):
    store = MemholdStore(ann)
    store.put(NS, "k", {}, ttl=1000)
    for _ in range(15):
        minutes_pass(1)
        store.get(NS, "k")
    assert len(list(ann.history("agents/ann/n/k.json"))) == 2


def test_anothers_refresh_is_no_conflict_and_anothers_put_is(ann, minutes_pass):
    store, rival = MemholdStore(ann), MemholdStore(ann)
    store.put(NS, "k", {"n": 0}, ttl=10)
    minutes_pass(5)
    rival.get(NS, "k")
    store.put(NS, "k", {"n": 1}, ttl=10)
    with pytest.raises(Conflict):
        rival.put(NS, "k", {"n": 2})


def test_expired_items_can_be_omitted_before_a_sweep(ann, minutes_pass):
    store = MemholdStore(ann, ttl={"default_ttl": 1, "omit_expired": True})
    for key in ("swept", "replaced"):
        store.put(NS, key, {"text": "tea"})
    minutes_pass(2)
    assert store.get(NS, "swept") is None and store.get(NS, "replaced") is None
    assert store.search(NS, query="tea") == store.list_namespaces() == keys(store) == []
    store.put(NS, "replaced", {})
    assert store.sweep_ttl() == 1
    store.put(NS, "swept", {})
    assert keys(store) == ["replaced", "swept"]


def test_a_sweep_spares_an_item_that_is_put_under_it(ann, minutes_pass, monkeypatch):
    store, delete = MemholdStore(ann), langgraph_ttl._try

    def put_first(*arguments):
        store.put(NS, "k", {"n": 1})
        return delete(*arguments)

    store.put(NS, "k", {"n": 0}, ttl=1)
    minutes_pass(2)
    monkeypatch.setattr(langgraph_ttl, "_try", put_first)
    assert store.sweep_ttl() == 0 and store.get(NS, "k").value == {"n": 1}


def test_another_agent_neither_refreshes_nor_sweeps_nor_proposes(ann, ben, minutes_pass):
    anns, bens = (MemholdStore(agent, folder="wiki/") for agent in (ann, ben))
    anns.put(NS, "k", {}, ttl=1)
    minutes_pass(2)
    assert bens.get(NS, "k") and bens.sweep_ttl() == 0
    assert anns.sweep_ttl() == 1 and not list(ann.proposals())


@pytest.mark.parametrize("ending", ["stop", "cancel"])
def test_the_sweeper_runs_until_it_is_ended(ann, minutes_pass, ending):
    store = MemholdStore(ann, ttl={"sweep_interval_minutes": 0.0002})
    store.put(NS, "k", {}, ttl=1)
    future = store.start_ttl_sweeper()
    assert store.start_ttl_sweeper() is future
    minutes_pass(2)
    wait_until(lambda: not keys(store))
    assert store.stop_ttl_sweeper() if ending == "stop" else future.cancel()
    wait_until(lambda: "memhold-sweeper" not in [it.name for it in threading.enumerate()])
    assert future.done()

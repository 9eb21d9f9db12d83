import pickle
from datetime import timedelta

import pytest

from memhold import Forbidden, Invalid, Memory, NotOwner


def test_events_have_the_audit_logs_fields(admin, ann):
    admin.set_folder("wiki/", max_page_bytes=100)
    admin.assign("wiki/a.md", "admin")
    with admin.with_session("monday").lease("wiki/a.md", ttl=20):
        pass
    with pytest.raises(NotOwner):
        ann.append("wiki/a.md", "No")
    with admin.follow_events(kinds=["refusal"]) as follow:
        refused = next(follow)
    assert (refused.agent, refused.action, refused.refusal.reason) == ("ann", "append", "NOT_OWNER")
    assert refused.refusal.metadata["owner"] == "admin"
    assert pickle.loads(pickle.dumps(refused)) in {refused}
    by_kind = {event.kind: event for event in admin.events()}
    ended = by_kind["lease_end"]
    assert (ended.holder, ended.holder_session, ended.lease_end) == ("admin", "monday", "released")
    assert (by_kind["lease_grant"].ttl, by_kind["agent_add"].subject) == (20, "ann")
    assert by_kind["folder_set"].settings.max_page_bytes == 100


def test_events_are_filtered(admin, ann):
    def paths(*arguments, **filters):
        return [it.path for it in admin.events(*arguments, kinds=["create"], **filters)]

    first = admin.create("a.md", "").revision
    ann.with_session("monday").create("wiki/b.md", "")
    assert paths("wiki/") == paths(agent="ann") == paths(session="monday") == ["wiki/b.md"]
    assert (paths(since=first), paths(until=first)) == (["wiki/b.md"], ["a.md"])
    assert paths(since=timedelta(hours=1), newest_first=True) == ["wiki/b.md", "a.md"]
    with pytest.raises(Invalid, match="'made' is not one of create"):
        admin.events(kinds=["made"])
    with pytest.raises(TypeError, match="not one str"):
        admin.events(kinds="create")
    with pytest.raises(Forbidden):
        ann.follow_events()


def test_a_follower_resumes_through_cuts_and_restarts(daemon, admin, proxy):
    manager = Memory(proxy.address, token=admin.add_agent("lead", grants={"/": "manage"}))
    with manager.follow_events(kinds=["create"]) as follow:
        for number in range(4):
            proxy.loses_replies = True
            admin.create(f"{number}.md", "")
            if number % 2:
                daemon.restart()
            proxy.cut()
            assert [event.path for event in follow.next_events()] == [f"{number}.md"]


def test_a_cursor_misses_nothing_in_another_follower(admin):
    for name in "ab":
        admin.create(f"{name}.md", "")
    with admin.follow_events(kinds=["create"]) as follow:
        assert next(follow).path == "a.md"
        with admin.follow_events(kinds=["create"], cursor=follow.cursor) as other:
            assert "b.md" in (next(other).path for _ in range(2))
        assert [event.path for event in follow.next_events()] == ["b.md"]
    admin.create("c.md", "")
    with admin.follow_events(kinds=["create"], cursor=follow.cursor) as other:
        assert next(other).path == "c.md" and other.next_events(timeout=0.01) == []

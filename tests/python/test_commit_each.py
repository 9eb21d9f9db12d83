import pytest

import memhold
from memhold import (
    AsyncMemory,
    Change,
    Commit,
    Committed,
    Exists,
    LeaseHeld,
    Memory,
    OutcomeUnknown,
    TooLarge,
    Unauthenticated,
    Unavailable,
    _pipeline,
)
from memhold._generated import v1
from proxy import Proxy
from rig import wait_until
from scripted_daemon import TOKEN, ScriptedDaemon


def lines(count):
    return [f"line {number}" for number in range(count)]


def appends(count):
    return [Change.append("wiki/log.md", line) for line in lines(count)]


def written(admin):
    return admin.get("wiki/log.md").content.splitlines() if list(admin.list("wiki/")) else []


class LossyProxy(Proxy):
    """Loses every reply from the moment when a second commit is applied, until it is cut."""

    def __init__(self, daemon, admin):
        self.admin = admin
        super().__init__(daemon)
        self.is_armed = True

    @property
    def loses_replies(self):
        return self.is_armed and len(written(self.admin)) > 1

    @loses_replies.setter
    def loses_replies(self, value):
        self.is_armed = value


def test_each_commit_has_its_own_outcome_in_order(admin):
    pair = Commit((Change.create(f"{name}.md", "") for name in "bc"), message="Two at once")
    huge = Change.create("huge.md", "x" * (4 << 20))
    outcomes = admin.commit_each([Change.create("a.md", ""), Change.create("a.md", ""), huge, pair])
    assert list(map(type, outcomes)) == [Committed, Exists, TooLarge, Committed]
    assert (outcomes[1].path, outcomes[1].revision) == ("a.md", outcomes[0].revision)
    assert [it.message for it in admin.history("c.md")] == ["Two at once"]
    assert admin.commit_each([]) == []
    with pytest.raises(TypeError, match="a Commit or a Change, not list"):
        admin.commit_each([Change.create("d.md", ""), [Change.create("e.md", "")]])
    assert len(list(admin.list())) == 3


async def test_more_commits_than_the_window_are_applied_in_order(admin):
    outcomes = await AsyncMemory().commit_each(appends(600))
    revisions = [it.revision for it in outcomes]
    assert revisions == sorted(set(revisions)) and written(admin) == lines(600)


def test_commits_carry_the_blocks_fence_and_others_pass_one_that_waits(admin, threads):
    with admin.lease("a.md"):
        assert admin.commit_each([Change.create("a.md", "")])[0].results[0].changed
        change = Change.append("a.md", "Later")
        commits = [change, Commit([change], wait=60), Change.create("b.md", "")]
        sending = threads.submit(admin.commit_each, commits)
        wait_until(lambda: len(list(admin.list())) == 2)
    refused, waited, passed = sending.result()
    assert isinstance(refused, LeaseHeld) and waited.revision > passed.revision


@pytest.mark.parametrize("crashes", [False, True])
def test_commits_whose_answers_are_lost_take_effect_once(daemon, admin, threads, crashes):
    with LossyProxy(daemon, admin) as proxy:
        ann = Memory(proxy.address, token=admin.add_agent("ann", grants={"wiki/": "write"}))
        sending = threads.submit(ann.commit_each, appends(400))
        wait_until(lambda: len(written(admin)) > 100)
        if crashes:
            proxy.is_armed = False
            daemon.restart()
        proxy.cut()
        assert {type(it) for it in sending.result()} == {Committed}
    assert written(admin) == lines(400)


def test_giving_up_tells_commits_in_doubt_from_those_never_sent(daemon, admin, threads):
    token, window = admin.add_agent("ann", grants={"wiki/": "write"}), _pipeline._WINDOW_COMMITS
    with LossyProxy(daemon, admin) as proxy:
        ann = Memory(proxy.address, token=token, retry_for=0)
        sending = threads.submit(ann.commit_each, changes := appends(window + 5))
        wait_until(lambda: len(written(admin)) == window + 1)
        proxy.stop()
        outcomes = sending.result()
    assert list(map(type, outcomes)) == [Committed, *[OutcomeUnknown] * window, *[Unavailable] * 4]
    again = [
        Commit([change], request_id=getattr(why, "request_id", None))
        for change, why in zip(changes[1:], outcomes[1:], strict=True)
    ]
    assert {type(it) for it in Memory(token=token).commit_each(again)} == {Committed}
    assert written(admin) == lines(window + 5)


def test_a_refused_stream_leaves_nothing_in_doubt(daemon):
    outcomes = Memory(token=TOKEN).commit_each(appends(3))
    assert list(map(type, outcomes)) == [Unauthenticated] * 3


def test_a_deadline_ends_a_commit_that_waits(admin, threads):
    def send():
        with memhold.deadline(0.5):
            return admin.commit_each([Commit([Change.create("a.md", "")], wait=60)])

    with admin.lease("a.md"):
        assert list(map(type, threads.submit(send).result())) == [OutcomeUnknown]


def test_a_commit_that_a_busy_daemon_turns_away_is_sent_again_with_its_id():
    class BusyOnce(ScriptedDaemon):
        def _commit_stream(self, bodies, context):
            for request in map(v1.CommitStreamRequest.FromString, bodies):
                self.requests.append(request.commit.request_id)
                answer = v1.CommitStreamResponse(tag=request.tag, committed={"revision": 7})
                if len(self.requests) == 2:
                    answer.refusal.reason = "BUSY"
                yield answer.SerializeToString()

    with BusyOnce() as daemon:
        outcomes = Memory(daemon.address, token=TOKEN).commit_each(appends(3))
    assert [it.revision for it in outcomes] == [7, 7, 7]
    assert len(daemon.requests) == 4 and daemon.requests[3] == daemon.requests[1]


def test_commits_through_a_follower_outlive_the_leader(daemons, threads):
    leader, *others = daemons
    token = (leader.data / "admin.token").read_text()
    admin = Memory(",".join(it.address for it in others), token=token)
    # The last commit waits for this lease, so the stream is open when the leader dies.
    with admin.lease("held.md"):
        commits = [*appends(300), Commit([Change.create("held.md", "")], wait=60)]
        sending = threads.submit(admin.commit_each, commits)
        wait_until(lambda: len(written(admin)) > 1)
        leader.kill()
    assert {type(it) for it in sending.result()} == {Committed}
    assert sorted(written(admin)) == sorted(lines(300))

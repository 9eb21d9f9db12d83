"""One set of tests for the Rust, Python and TypeScript clients, so that they cannot drift apart.

Each client runs in a driver of `tests/clients/`, which makes one call for each line that it reads.
"""

import json
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest

import typescript
from memhold import Change, Memory
from proxy import Proxy
from rig import ROOT, TARGET, Child, Daemon, wait_until

DRIVERS = {
    "rust": [TARGET / "debug/examples/driver"],
    "python": [sys.executable, ROOT / "tests/clients/driver.py"],
    "typescript": ["node", ROOT / "tests/clients/driver.mjs"],
}


class Driver:
    def __init__(self, process):
        self.process = process

    def send(self, do, **fields):
        print(json.dumps({"do": do, **fields}), file=self.process.stdin, flush=True)

    def answer(self):
        return json.loads(self.process.stdout.readline())

    def value(self):
        answer = self.answer()
        assert "value" in answer, answer
        return answer["value"]

    def refusal(self):
        answer = self.answer()
        return answer.get("reason"), answer.get("outcome")

    def __call__(self, do, **fields):
        self.send(do, **fields)
        return self.value()

    def refused(self, do, **fields):
        self.send(do, **fields)
        return self.refusal()


@pytest.fixture(params=DRIVERS)
def client(request):
    """Starts a client that has these variables, less their `MEMHOLD_`. An empty one is unset."""
    if request.param == "typescript":
        typescript.built()
    with ExitStack() as ending:

        def start(daemon, **variables):
            named = {f"MEMHOLD_{name.upper()}": str(value) for name, value in variables.items()}
            env = {name: value for name, value in daemon.env(**named).items() if value}
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            process = ending.enter_context(Child(DRIVERS[request.param], env=env, **pipes))
            ending.callback(process.kill)
            return Driver(process)

        yield start


@pytest.fixture
def far(client, daemon, proxy):
    """Starts a client that has connected through the proxy."""

    def start(**variables):
        token = daemon.add_agent("ann", "--write", "/")
        far = client(daemon, addr=proxy.address, token=token, **variables)
        assert far.refused("get", path="a.md") == ("NOT_FOUND", "not_applied")
        return far

    return start


def test_a_refusal_has_its_reason_and_its_details(client, daemon, admin):
    admin.create("a.md", "é 部署 😀")
    ann = client(daemon, token=daemon.add_agent("ann", "--write", "/"), session="Zoë's 1")
    assert ann("get", path="A.md") == "é 部署 😀"
    ann.send("append", path="a.md", text="x")
    refusal = ann.answer()
    assert (refusal["reason"], refusal["owner"]) == ("NOT_OWNER", "admin")
    for size in (2 << 20, 5 << 20):
        assert ann.refused("append", path="b.md", text="x" * size) == ("TOO_LARGE", "not_applied")
    ann("append", path="b.md", text="😀" * (1 << 18))
    assert ann("get", path="b.md") == "😀" * (1 << 18)
    assert next(admin.history("b.md")).session == "Zoë's 1"


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("call", ["append", "update"])
def test_a_change_whose_reply_is_lost_is_made_once(far, daemon, admin, proxy, call, restarts):
    ann = far()
    proxy.loses_replies_after = b"once"
    ann.send(call, path="a.md", text="once")
    (page,) = wait_until(lambda: list(admin.list()))
    if restarts:
        daemon.restart()
    proxy.cut()
    assert (ann.value(), admin.get("a.md").content) == (page.revision, "once")


def test_an_outcome_that_is_unknown_is_told_so_and_its_id_settles_it(
    far, client, daemon, admin, proxy
):
    ann = far(retry_for="200ms")
    proxy.loses_replies = True
    ann.send("append", path="a.md", text="once", id="first")
    (page,) = wait_until(lambda: list(admin.list()))
    proxy.stop()
    assert ann.refusal() == ("OUTCOME_UNKNOWN", "unknown")
    assert ann.refused("append", path="a.md", text="never") == ("UNAVAILABLE", "not_applied")
    assert ann.refused("get", path="a.md") == ("UNAVAILABLE", "not_applied")
    other = client(daemon, **{"as": "ann"})
    assert other("append", path="a.md", text="once", id="first") == page.revision
    assert admin.get("a.md").content == "once"


def test_a_token_that_ends_during_a_retry_does_not_hide_the_first_try(far, admin, proxy):
    ann = far()
    proxy.loses_replies = True
    ann.send("append", path="a.md", text="once")
    wait_until(lambda: list(admin.list()))
    admin.revoke_tokens("ann")
    proxy.cut()
    assert ann.refusal() == ("OUTCOME_UNKNOWN", "unknown")
    assert ann.refused("append", path="a.md", text="x") == ("UNAUTHENTICATED", "not_applied")


def test_admin_follows_its_daemon_to_a_new_port_and_tells_the_old_one_nothing(client, daemon):
    patient, hasty = client(daemon), client(daemon, retry_for="100ms")
    for each in (patient, hasty):
        each("append", path="a.md", text="x")
    daemon.kill()
    with socket.create_server(("127.0.0.1", daemon.port)) as stranger:
        assert hasty.refused("get", path="a.md") == ("UNAVAILABLE", "not_applied")
        patient.send("append", path="a.md", text="y")
        daemon.start()
        patient.value()
        stranger.setblocking(False)
        with pytest.raises(BlockingIOError):
            stranger.accept()
    assert hasty("get", path="a.md") == "x\nx\ny"


def test_settings_that_could_reach_the_wrong_daemon_are_refused(client, daemon, proxy):
    for variables, reason in [
        ({"addr": proxy.address}, "UNAUTHENTICATED"),
        ({"token": " "}, "UNAUTHENTICATED"),
        ({"addr": "127.0.0.1:1/path"}, "INVALID"),
        ({"retry_for": "soon"}, "INVALID"),
    ]:
        refusal = client(daemon, **variables).refused("append", path="a.md", text="x")
        assert refusal == (reason, "not_applied"), variables
    assert daemon.cli("ls") == []


def test_a_profile_is_all_that_a_member_needs_and_a_strange_certificate_is_refused(
    client, tmp_path
):
    daemon, profile = Daemon(tmp_path / "data", "--tls-auto"), tmp_path / "profile.json"
    try:
        daemon.cli("join", daemon.cli("invite", "ann")[0]["code"], MEMHOLD_PROFILE=str(profile))
        # Members keep this file over an upgrade, so these are released names.
        assert {*json.loads(profile.read_text())} >= {"agent", "addresses", "authority", "token"}
        profile.write_bytes(b"\xef\xbb\xbf" + profile.read_bytes().replace(b"\n", b"\r\n"))
        client(daemon, data="", profile=profile)("append", path="agents/ann/a.md", text="x")
        assert daemon.cli("history", "agents/ann/a.md")[0]["agent"] == "ann"
        direct = {"addr": daemon.address, "token": daemon.add_agent("bob"), "retry_for": "0"}
        trusting = client(daemon, ca_file=daemon.data / "tls/authority.pem", **direct)
        assert trusting.refused("get", path="a.md")[0] == "NOT_FOUND"
        assert client(daemon, **direct).refused("get", path="a.md")[0] == "UNAVAILABLE"
    finally:
        daemon.kill()


def test_updates_that_race_lose_nothing(client, daemon, admin):
    writers = {letter: client(daemon) for letter in "abc"}
    for letter, writer in writers.items():
        for _ in range(20):
            writer.send("update", path="a.md", text=letter)
    assert len({writer.value() for writer in writers.values() for _ in range(20)}) == 60
    assert sorted(admin.get("a.md").content) == sorted("abc" * 20)


def wait_for_renewal(admin, fence):
    """Nothing but a renewal makes the time left rise."""
    left = [0, float("inf")]

    def has_risen():
        (lease,) = admin.leases()
        assert lease.fence == fence
        left[:] = left[1], lease.time_left
        return left[1] > left[0] + 0.2

    wait_until(has_risen)


def test_a_lease_renews_itself_through_a_restart_until_it_is_released(far, daemon, admin):
    ann = far()
    fence = ann("lease", path="a.md", ttl=3)
    wait_for_renewal(admin, fence)
    daemon.restart()
    wait_for_renewal(admin, fence)
    ann("append_leased", path="A.md", text="x")
    ann("release")
    assert list(admin.leases()) == []


@pytest.mark.parametrize("end", ["broken", "held too long", "paused"])
def test_a_holder_learns_that_its_lease_is_lost_and_cannot_write(far, admin, end):
    ann = far()
    ann("lease", path="a.md", ttl=1.5, max_hold=2 if end == "held too long" else 600)
    if end == "broken":
        admin.break_lease("a.md")
    if end == "paused":
        ann.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: not list(admin.leases()))
        ann.process.send_signal(signal.SIGCONT)
    assert ann.refused("lost") == ("LEASE_LOST", "not_applied")
    assert ann.refused("append_leased", path="a.md", text="x") == ("LEASE_LOST", "not_applied")


def test_a_holder_gives_up_a_lease_that_it_cannot_renew(far, proxy):
    ann = far(retry_for="100ms")
    ann("lease", path="a.md", ttl=1)
    proxy.stop()
    assert ann.refused("lost")[0] == "UNAVAILABLE"


def test_work_outlasts_a_dead_worker_and_a_lost_reply(far, client, daemon, admin, proxy):
    admin.offer(["jobs/a.md"])
    dead, ann = client(daemon, token=daemon.add_agent("bob", "--write", "/")), far()
    assert dead("claim", path="jobs/", ttl=1) == ["jobs/a.md", 1]
    ann.send("claim", path="jobs/")
    dead.process.kill()
    assert ann.value() == ["jobs/a.md", 2]
    proxy.loses_replies = True
    ann.send("done", path="jobs/a.md", text="once")
    wait_until(lambda: admin.count_work().done)
    proxy.cut()
    assert ann.value() == admin.get("jobs/a.md").revision
    assert ann("claim", path="jobs/") is None


def test_a_watch_gives_each_commit_once_through_cuts_and_a_restart(
    far, client, daemon, admin, proxy
):
    ann, expected = far(), []
    start = ann("watch", path="wiki/")

    def commit(*names):
        paths = [f"wiki/{name}.md" for name in names]
        revision = admin.commit(Change.append(path, "x") for path in [*paths, "other.md"]).revision
        expected.append([[revision, path] for path in paths])

    commit("a", "b")
    first = ann("next")
    proxy.loses_replies = True
    commit("c")
    proxy.cut()
    commit("a", "c")
    daemon.restart()
    commit("d")
    assert [first["events"]] + [ann("next")["events"] for _ in range(3)] == expected
    other = client(daemon)
    other("watch", path="wiki/", since=first["revision"])
    assert start < first["revision"] and other("next")["events"] == expected[1]
    admin.revoke_tokens("ann")
    assert ann.refused("next") == ("UNAUTHENTICATED", "not_applied")
    assert other.refused("watch", path="wiki/", since=10**12)[0] == "RESYNC"


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["kill", "pause"])
def test_appends_a_lease_and_a_watch_outlast_the_leader(client, daemons, fault):
    token = (daemons[0].data / "admin.token").read_text()
    addresses = ",".join(daemon.address for daemon in daemons)
    writer, holder, watcher = (client(daemons[0], addr=addresses, token=token) for _ in range(3))
    watcher("watch", path="a.md")
    holder("append", path="held.md", text="before")
    fence = holder("lease", path="held.md", ttl=10)
    for count in range(60):
        writer.send("append", path="a.md", text=f"{count}")
    revisions = [writer.value() for _ in range(10)]
    daemons[0].process.send_signal(fault)
    writer.send("append", path="a.md", text="60")
    revisions += [writer.value() for _ in range(51)]
    assert [watcher("next")["events"] for _ in revisions] == [[[it, "a.md"]] for it in revisions]
    assert writer("get", path="a.md").split() == [f"{count}" for count in range(61)]
    wait_for_renewal(Memory(daemons[1].address, token=token), fence)
    holder("append_leased", path="held.md", text="after")


def test_a_request_that_may_be_killing_daemons_is_kept_from_the_last(client, daemon):
    with Proxy(daemon) as one, Proxy(daemon) as two, Proxy(daemon) as three:
        for each in (one, two, three):
            each.dies_of = b"poison"
        addresses = ",".join(each.address for each in (one, two, three))
        ann = client(daemon, addr=addresses, token=daemon.add_agent("ann", "--write", "/"))
        assert ann.refused("append", path="a.md", text="poison") == ("OUTCOME_UNKNOWN", "unknown")
        ann("append", path="a.md", text="food")
        assert [each.has_died for each in (one, two, three)] == [True, True, False]

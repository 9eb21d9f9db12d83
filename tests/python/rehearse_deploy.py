"""The deploy files' own command lines, paths and ports, in a sandbox that stands in for an engine.

tests/deploy runs this as root, in a network namespace that has only loopback. The daemon runs as
the image's user, with no capabilities, and can write to its volume alone.
"""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

import deployed
import postgres
from deployed import directives, fetch
from memhold import Memory
from rig import BINARY, Child, wait_until

UID, GID = map(int, deployed.instruction("USER").split(":"))
PORT = deployed.instruction("EXPOSE")


@pytest.fixture
def root():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en"))] == []
    # The user cannot enter pytest's own folders.
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


class Sandbox:
    def __init__(self, launch, root):
        self.launch, self.root, self.trace = launch, root, root / "trace"
        (root / "bin").mkdir()
        (root / "volume").mkdir(0o700)
        os.chown(root / "volume", UID, GID)
        shutil.copy(BINARY, root / "bin/memhold")
        words = f"setpriv --reuid {UID} --regid {GID} --clear-groups --no-new-privs bwrap"
        words += " --die-with-parent --unshare-pid --as-pid-1 --proc /proc --dev /dev"
        self.enter = words.split()
        for folder in ["/usr", "/bin", "/lib", "/lib64"]:
            self.enter += ["--ro-bind-try", folder, folder]
        self.enter += ["--ro-bind", root / "bin", "/usr/local/bin"]
        self.enter += ["--bind", root / "volume", launch.volume]
        for path, text in launch.files.items():
            file = root / Path(path).name
            file.write_text(text)
            file.chmod(0o440)
            os.chown(file, 0, GID)
            self.enter += ["--ro-bind", file, path]
        self.enter += ["--remount-ro", "/", "--remount-ro", "/dev", "--"]
        self.env = {"PATH": "/usr/local/bin:/usr/bin:/bin", **launch.variables}

    def run(self, *command, **variables):
        """As `docker exec` would."""
        env = self.env | {"MEMHOLD_DATA": f"{self.launch.volume}/data"} | variables
        return subprocess.run([*self.enter, *command], env=env, capture_output=True, text=True)

    @contextmanager
    def serving(self):
        """Yields its address, and then expects SIGTERM to stop it cleanly, though it is PID 1."""
        traced = [shutil.which("strace"), "-f", "-qq", "-o", self.trace]
        command = [*traced, *self.enter, *self.launch.command]
        with Child(command, env=self.env, stdout=subprocess.PIPE) as process:
            line = process.stdout.readline()
            assert line, "it did not start"
            daemon = process.pid
            for _ in ["bwrap", "memhold"]:
                daemon = int(Path(f"/proc/{daemon}/task/{daemon}/children").read_text())
            try:
                status = Path(f"/proc/{daemon}/status").read_text()
                assert re.search(rf"Uid:\t{UID}\t.*NSpid:[^\n]*\t1\n.*CapEff:\t0+\n", status, re.S)
                yield json.loads(line)["address"]
            finally:
                os.kill(daemon, signal.SIGTERM)
            assert process.wait(30) == 0

    def calls(self):
        """The lines of the trace from the daemon's own `execve` on."""
        after = self.trace.read_text().rpartition('execve("/usr/local/bin/memhold"')[2]
        return re.findall(r"^\d+ +(\w+)\((.*)", after, re.MULTILINE)


WORK = """
memhold status
memhold append wiki/a.md "Some text" && memhold append wiki/a.md "More text"
memhold lease run wiki/a.md -- memhold append wiki/a.md "Under a lease"
memhold search text | grep wiki/a.md
memhold purge wiki/a.md
memhold console
memhold backup "$MEMHOLD_DATA.backup" --replace
"""


@pytest.mark.parametrize("read", deployed.LAUNCHES)
def test_it_serves_and_keeps_its_pages_through_a_restart(read, root):
    box = Sandbox(read(), root)
    assert box.run("touch", "/elsewhere").returncode != 0
    with box.serving() as address:
        assert address.endswith(f":{PORT}")
        assert fetch(f"{address}/readyz", box.launch.authority) == "ready\n"
        done = box.run("sh", "-ec", WORK)
        assert done.returncode == 0, done.stderr
    with box.serving():
        assert box.run(*deployed.health_check()).returncode == 0
        assert "Under a lease" in box.run("memhold", "get", "wiki/a.md").stdout


@pytest.mark.parametrize("read", deployed.THREES)
def test_one_of_three_serves_from_postgres(read, root):
    with postgres.server("memhold", deployed.PASSWORD) as database:
        box = Sandbox(read(database)[0], root)
        with box.serving() as address:
            assert fetch(f"{address}/readyz", box.launch.authority) == "ready\n"
            done = box.run("sh", "-ec", WORK)
            assert done.returncode == 0, done.stderr
        shutil.rmtree(root / "volume/data")
        with box.serving():
            assert "Under a lease" in box.run("memhold", "get", "wiki/a.md").stdout


@contextmanager
def balancer(daemons, root):
    """HAProxy with the deployed config, but for its addresses."""
    config = (deployed.DEPLOY / "haproxy.cfg").read_text().replace("0.0.0.0", "127.0.0.1")
    for n, daemon in enumerate(daemons, 1):
        config = config.replace(f"memhold-{n}:{PORT}", f"127.0.0.1:{daemon.port}")
    (root / "haproxy.cfg").write_text(config)
    with Child(["haproxy", "-db", "-dW", "-f", root / "haproxy.cfg"]) as process:
        try:
            yield f"127.0.0.1:{PORT}"
        finally:
            process.terminate()


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["kill", "pause"])
def test_a_client_of_the_balancer_outlasts_the_leader(fault, root):
    with deployed.three(deployed.compose_three, root) as daemons, balancer(daemons, root) as one:

        def client_of_the_leader():
            memory = Memory(one, token=deployed.ADMIN_TOKEN)
            first = memory.status().daemons[0]
            return memory if first.leader and first.answering else memory.close()

        memory = wait_until(client_of_the_leader)
        address = memory.status().daemons[0].address
        [leader] = [it for it in daemons if it.variables["MEMHOLD_ADVERTISE"] == address]
        with memory, memory.watch() as watch, memory.lease("a.md", ttl=10):
            revisions = [memory.append("a.md", "- before").revision]
            leader.process.send_signal(fault)
            try:
                began = time.monotonic()
                revisions.append(memory.append("a.md", "- after").revision)
                print(f"{fault.name}: it wrote again after {time.monotonic() - began:.2f} s")
            finally:
                leader.process.kill()
            assert [next(watch).revision for _ in revisions] == revisions
            assert memory.get("a.md").content == "- before\n- after"


def test_the_image_alone_refuses_to_serve_in_plain_text(root):
    box = Sandbox(deployed.image(), root)
    done = box.run("timeout", "30", *box.launch.command)
    assert done.returncode == 2 and "--allow-plaintext" in done.stderr


def test_the_unit_does_not_restart_for_a_flaw_in_the_settings(root):
    box = Sandbox(replace(deployed.systemd(), files={deployed.CONFIG: "qouta = 1"}), root)
    assert [str(box.run(*box.launch.command).returncode)] == directives("RestartPreventExitStatus")


def expand(names):
    calls = set()
    for name in names:
        if name.startswith("@"):
            listed = subprocess.check_output(["systemd-analyze", "syscall-filter", name], text=True)
            calls |= expand(re.findall(r"^ +([@\w-]+)$", listed, re.MULTILINE))
        else:
            calls.add(name)
    return calls


def test_the_unit_allows_every_system_call_that_the_daemon_makes(root):
    allowed = set()
    for line in directives("SystemCallFilter"):
        named = expand(line.lstrip("~").split())
        allowed = allowed - named if line.startswith("~") else allowed | named
    assert "mount" not in allowed

    launch = deployed.systemd_with_every_setting()
    config = re.sub(r"retention = .*", 'retention = "1s"', launch.files[deployed.CONFIG])
    box = Sandbox(replace(launch, files=launch.files | {deployed.CONFIG: config}), root)
    fill = 'for n in 1 2 3 4; do seq "$n" 100000 | memhold put "old/$n.md"; done'
    fill += "; for n in 1 2 3 4; do memhold rm old/$n.md --base-sha256 "
    fill += '"$(seq "$n" 100000 | sha256sum | cut -c-64)"; done'

    def log_bytes():
        return json.loads(box.run("memhold", "status", "--json").stdout)["log_bytes"]

    with box.serving() as address:
        done = box.run("sh", "-ec", WORK + fill)
        assert done.returncode == 0, done.stderr
        assert "memhold_disk_free_bytes" in fetch(f"{address}/metrics", launch.authority)
        wait_until(lambda: log_bytes() < 1 << 20)
    calls = box.calls()
    # A start that rebuilds the tables and the index.
    (root / "volume/data/state.redb").unlink()
    shutil.rmtree(root / "volume/data/search")
    with box.serving():
        assert "wiki/a.md" in box.run("memhold", "search", "text").stdout
    calls += box.calls()

    names = {name for name, _ in calls}
    print(f"{len(names)} system calls: {' '.join(sorted(names))}")
    assert {"fdatasync", "accept4"} <= names <= allowed, names - allowed
    families = {rest.partition(",")[0] for name, rest in calls if name == "socket"}
    assert families <= set(directives("RestrictAddressFamilies")[0].split())
    # MemoryDenyWriteExecute
    for name, rest in calls:
        assert not (name == "mprotect" and "PROT_EXEC" in rest) and "WRITE|PROT_EXEC" not in rest


def test_prometheus_scrapes_it_and_evaluates_every_rule(root):
    def ask(path):
        try:
            return json.loads(fetch(f"http://127.0.0.1:9090/api/v1/{path}"))["data"]
        except OSError:
            return None

    def evaluated():
        groups = (ask("rules") or {}).get("groups", [])
        health = {rule["health"] for group in groups for rule in group["rules"]}
        return health if health and "unknown" not in health else None

    command = ["prometheus", "--config.file", deployed.DEPLOY / "prometheus.yaml"]
    command += ["--storage.tsdb.path", root / "series", "--web.listen-address", "127.0.0.1:9090"]
    with Sandbox(deployed.systemd(), root).serving(), Child(command) as prometheus:
        try:
            wait_until(lambda: (ask("query?query=memhold_revision") or {}).get("result"), 90)
            assert wait_until(evaluated, 90) == {"ok"}
            firing = [it for it in ask("alerts")["alerts"] if it["state"] == "firing"]
            assert firing == []
        finally:
            prometheus.terminate()

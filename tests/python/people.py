"""People with OS users, homes and hosts of their own, for `rehearse_agents.py`.

It needs root, in network and mount namespaces that nothing else uses.
"""

import json
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from coding_agents import write
from rig import BINARY, Child, wait_until

USERS = {"ann": 61001, "bob": 61002, "cy": 61003}
DAEMON_HOST = "10.77.0.1"
# It stands before the real binary on the PATH, and keeps what each hook was given.
RECORDER = """#!/bin/sh
[ "$1" = hook ] || exec {binary} "$@"
payload=$(mktemp "$HOME/payloads/$(date +%s%N).XXX")
cat >"$payload"
exec {binary} "$@" <"$payload"
"""


def run(line):
    subprocess.run(line.split(), check=True)


@contextmanager
def machines():
    """Yields a folder that the users can enter, with the programs, and a network for hosts."""
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en"))] == []
    root = Path(tempfile.mkdtemp())
    root.chmod(0o755)
    for folder in ["agents", "bin", "recorder"]:
        (root / folder).mkdir()
    shutil.copy(BINARY, root / "bin/memhold")
    shutil.copy(os.environ["NODE"], root / "bin/node")
    write(root / "recorder/memhold", RECORDER.format(binary=root / "bin/memhold"))
    (root / "recorder/memhold").chmod(0o755)
    lines = [f"{name}:x:{id}:{id}::/nonexistent:/bin/bash\n" for name, id in USERS.items()]
    write(root / "passwd", "root:x:0:0::/nonexistent:/bin/bash\n" + "".join(lines))
    run(f"mount --bind {root}/passwd /etc/passwd")
    run(f"mount --bind {os.environ['CODING_AGENTS']} {root}/agents")
    run("ip link add office type bridge")
    run(f"ip address add {DAEMON_HOST}/24 dev office")
    run("ip link set office up")
    yield root
    run(f"umount {root}/agents")
    shutil.rmtree(root)


class Person:
    def __init__(self, root, name, agent, model):
        self.name, self.agent, self.model, self.enter = name, agent, model, []
        self.home = Path(tempfile.mkdtemp(dir=root, prefix=name))
        self.recorder = root / "recorder"
        path = f"{root}/bin:{root}/agents/node_modules/.bin:/usr/bin:/bin"
        self.variables = {"HOME": str(self.home), "PATH": path, "TMPDIR": f"{self.home}/tmp"}
        self.variables |= agent.prepare(self.home, model.url)
        write(self.home / ".gitconfig", f"[user]\nname = {name}\nemail = {name}@example.com\n")
        for folder in ["tmp", "payloads"]:
            (self.home / folder).mkdir()

    @contextmanager
    def on_own_host(self):
        number = USERS[self.name] % 100 + 1
        with Child(["unshare", "--net", "cat"], stdin=subprocess.PIPE) as host:
            network = f"/proc/{host.pid}/ns/net"
            wait_until(lambda: os.readlink(network) != os.readlink("/proc/self/ns/net"))
            run(f"ip link add {self.name} type veth peer name wire netns {host.pid}")
            run(f"ip link set {self.name} master office up")
            self.enter = ["nsenter", f"--net={network}"]
            for line in [
                f"address add 10.77.0.{number}/24 dev wire",
                "link set wire up",
                "link set lo up",
            ]:
                run(f"nsenter --net={network} ip {line}")
            yield self

    def attempt(self, *words, folder="", variables=None):
        user = USERS[self.name]
        run(f"chown -R {user}:{user} {self.home}")
        become = f"setpriv --reuid {user} --regid {user} --clear-groups --no-new-privs".split()
        return subprocess.run(
            [*self.enter, *become, *words],
            cwd=self.home / folder,
            env=self.variables | (variables or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )

    def run(self, *words, **where):
        done = self.attempt(*words, **where)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def ask(self, *words, **where):
        """Runs `memhold --json`, and returns its lines."""
        return [
            json.loads(it) for it in self.run("memhold", "--json", *words, **where).splitlines()
        ]

    def begin_repository(self, folder):
        self.run("git", "init", "--quiet", folder)
        self.run(
            "git", "commit", "--quiet", "--allow-empty", "-m", f"Begin {folder}", folder=folder
        )

    def prompt(self, text, script=(), *, folder, resumes=False, flags=()):
        """Runs the agent for one prompt, and returns what it sent to the model."""
        self.model.script, self.model.requests = list(script), []
        recording = {"PATH": f"{self.recorder}:{self.variables['PATH']}"}
        self.run(*self.agent.command(text, resumes), *flags, folder=folder, variables=recording)
        assert not (self.model.missing or self.model.script), self.model.missing
        return self.model.requests

    def payloads(self):
        return [json.loads(it.read_text()) for it in sorted((self.home / "payloads").iterdir())]

"""The real daemon, in a data folder of its own."""

import json
import os
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
BINARY = ROOT / os.environ.get("MEMHOLD_BIN", TARGET / "debug/memhold")
STOP_SECONDS = 60


def wait_until(condition, seconds=30):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


class Child(subprocess.Popen):
    """A process that is never waited for without a limit, even at the end of its `with` block."""

    def wait(self, timeout=None):
        """Returns the exit code. If the time runs out, it kills the process and raises."""
        try:
            return super().wait(STOP_SECONDS if timeout is None else timeout)
        except subprocess.TimeoutExpired:
            self.kill()
            super().wait(10)
            raise


class Daemon:
    def __init__(self, data, *flags, listen="127.0.0.1:0"):
        self.data, self.flags = data, flags
        self.start(listen)

    def start(self, listen="127.0.0.1:0"):
        """Returns once it serves. It stops with the tests, however they end."""
        flags = ["--json", "--listen", listen, "--log-level", "warn", "--until-stdin-closes"]
        self.process = Child(
            [BINARY, "serve", *flags, *self.flags],
            env=self.env(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.address = json.loads(self.process.stdout.readline())["address"]
        self.port = int(self.address.rpartition(":")[2])

    def kill(self):
        with self.process:
            self.process.kill()

    def stop(self):
        with self.process:
            self.process.terminate()

    def restart(self):
        """Crashes, and comes back on another port."""
        self.kill()
        self.start()

    def env(self, **variables):
        """The environment of a process that should find this daemon, and `memhold` on its path."""
        kept = {name: value for name, value in os.environ.items() if "MEMHOLD_" not in name}
        path = f"{BINARY.parent}{os.pathsep}{os.environ['PATH']}"
        return {**kept, "PATH": path, "MEMHOLD_DATA": str(self.data), **variables}

    def cli(self, *arguments, stdin="", **variables):
        """Runs a command, as admin unless a variable says otherwise, and returns its JSON lines."""
        done = subprocess.run(
            [BINARY, "--json", *arguments],
            env=self.env(**variables),
            input=stdin,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.split("\n") if line]

    def add_agent(self, name, *flags):
        """Returns the new agent's token. The flags are those of `memhold agent add`."""
        return self.cli("agent", "add", name, *flags)[0]["token"]

"""Runs each test of a Rust test binary in a process of its own, under a deadline.

`tests/run` names this as cargo's runner, so cargo calls it as `deadline.py BINARY [ARG...]`, with
the arguments of Rust's test harness. Its report has that harness's form, with each test's time.

A test that is still running after $MEMHOLD_TEST_DEADLINE seconds fails by name. However a test
ends, every process that it started is killed, even a daemon that has left its session. That last
part needs Linux; elsewhere only the test's own process is killed.
"""

import argparse
import ctypes
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

# The rig's own waits give up after 120 seconds and can say what they waited for, so this is longer.
DEADLINE = int(os.environ.get("MEMHOLD_TEST_DEADLINE", "300"))
PR_SET_CHILD_SUBREAPER = 36
# A shell ignores the first two in a background job, Python ignores the others, and a child would
# inherit that. It could then not be stopped by them.
RESET = [signal.SIGINT, signal.SIGQUIT, signal.SIGPIPE, signal.SIGXFSZ]
STOPS = [signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP]
# Each process reports on its one test. Those lines would only repeat this script's own.
HARNESS_LINES = re.compile(
    r"^(running 1 test|[.i]|.* --- FAILED|failures:(\n    .*)?|test result: .*)\n", re.MULTILINE
)


def children():
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, IndexError):  # The process may have ended since it was listed.
            parent = stat.read_bytes().rpartition(b")")[2].split()[1]
            if int(parent) == os.getpid():
                yield int(stat.parent.name)


def kill_descendants():
    """Kills one generation at a time, since a killed child's children become this process's."""
    while generation := list(children()):
        for pid in generation:
            os.kill(pid, signal.SIGKILL)
        for pid in generation:
            os.waitpid(pid, 0)


def wait_for(test, signals):
    """Returns the test's exit code, or kills it at its deadline or at a signal to stop."""
    while (cause := signal.sigwait(signals)) == signal.SIGCHLD:
        # Orphans are collected at once, or a test that waits for one to go would still see it.
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == test:
                return os.waitstatus_to_exitcode(ended[1])
    os.kill(test, signal.SIGKILL)
    if cause == signal.SIGALRM:
        print(f"\nIt was killed at its deadline of {DEADLINE} s (MEMHOLD_TEST_DEADLINE).")
    return 1


def supervise(command):
    """Runs one test as this process's only child, and returns whether it passed."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    stops = [stop for stop in STOPS if signal.getsignal(stop) != signal.SIG_IGN]
    signals = [signal.SIGCHLD, signal.SIGALRM, *stops]
    signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    test = os.posix_spawn(command[0], command, os.environ, setsigmask=[], setsigdef=RESET)
    signal.alarm(DEADLINE)
    code = wait_for(test, signals)
    kill_descendants()
    if code < 0:
        print(f"\nIt was ended by signal {-code}.")
    return code == 0


def start(command, output):
    """Forks a supervisor for one test, so that the orphans that it adopts are all that test's."""
    if supervisor := os.fork():
        return supervisor
    os.dup2(output.fileno(), 1)
    os.dup2(output.fileno(), 2)
    has_passed = supervise(command)
    sys.stdout.flush()
    os._exit(0 if has_passed else 1)


def run_each(binary, names, flags, at_once):
    """Yields each test's name, verdict, time and output as it ends."""
    waiting, running = names[::-1], {}
    while waiting or running:
        while waiting and len(running) < at_once:
            name, output = waiting.pop(), tempfile.TemporaryFile()  # noqa: SIM115
            # What the harness has captured would be lost when the test is killed.
            command = [binary, "--exact", name, "--nocapture", "--quiet", *flags]
            running[start(command, output)] = (name, output, time.monotonic())
        supervisor, status = os.wait()
        name, output, started = running.pop(supervisor)
        with output:
            output.seek(0)
            said = output.read().decode(errors="replace")
        verdict = "FAILED" if status else "ignored" if "0 failed; 1 ignored;" in said else "ok"
        yield name, verdict, time.monotonic() - started, HARNESS_LINES.sub("", said).strip()


def main(binary, *arguments):
    # A documentation test is a program of its own, which rustdoc names in its report.
    if Path(binary).name == "rust_out" or {"--list", "--help", "-h"} & set(arguments):
        return supervise([binary, *arguments])
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--test-threads", type=int, default=os.getenv("RUST_TEST_THREADS", cores))
    parser.add_argument("--nocapture", "--no-capture", "--show-output", action="store_true")
    options, selection = parser.parse_known_args(arguments)
    flags = [flag for flag in selection if flag in ("--ignored", "--include-ignored")]
    listing = subprocess.check_output([binary, "--list", *selection], text=True, timeout=300)
    names = re.findall(r"(?m)^(.*): test$", listing)

    print(f"\nrunning {len(names)} tests")
    started, verdicts, failures = time.monotonic(), [], {}
    for name, verdict, seconds, said in run_each(binary, names, flags, options.test_threads):
        print(f"test {name} ... {verdict} <{seconds:.1f}s>")
        verdicts.append(verdict)
        if verdict == "FAILED":
            failures[name] = said
        elif options.nocapture and said:
            print(said)
    for name, said in failures.items():
        print(f"\n---- {name} ----\n{said}")
    if failures:
        print("\nfailures:", *failures, sep="\n    ")
    print(
        f"\ntest result: {'FAILED' if failures else 'ok'}. {verdicts.count('ok')} passed;",
        f"{len(failures)} failed; {verdicts.count('ignored')} ignored;",
        f"finished in {time.monotonic() - started:.2f}s\n",
    )
    return not failures


if __name__ == "__main__":
    # Output that waited in a buffer would be copied by each fork.
    sys.stdout.reconfigure(line_buffering=True)
    try:
        sys.exit(0 if main(*sys.argv[1:]) else 101)
    except KeyboardInterrupt:
        sys.exit(130)

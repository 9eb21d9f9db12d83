"""Writes what `test_released.py` holds later releases to. See docs/testing.md.

python release.py names     adds the public names that are new
python release.py store N   makes the fixtures of a format that is not released yet
python release.py classes   notes where a pickle of this version looks for each public class
"""

import dataclasses
import importlib
import inspect
import json
import pickle
import re
import subprocess
import sys
import tarfile
import tempfile
import urllib.request
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import memhold
import memhold.anthropic
import memhold.langgraph
import memhold.tools
import postgres
import typescript
from rig import BINARY, ROOT, Child, Daemon
from story import Story

RELEASED, UNRELEASED = ROOT / "tests/released", ROOT / "tests/unreleased"
# What changes with the time of asking, or may be worked out better.
UNSETTLED = {"last_seen", "time_left_ms", "tokens", "score", "snippet", "digest", "load"}
# A restore ends leases, and a backup holds no read receipts.
NOT_IN_A_BACKUP = ["lease ls", "trace wiki/plan.md"]


def answer(daemon, question):
    """The command's lines, or the reason for which it is refused."""
    command = [BINARY, "--json", *question.split()]
    done = subprocess.run(command, env=daemon.env(), capture_output=True, text=True)
    if done.returncode:
        return json.loads(done.stderr)["reason"]

    def settled(fields):
        return {name: value for name, value in fields.items() if name not in UNSETTLED}

    return [json.loads(line, object_hook=settled) for line in done.stdout.split("\n") if line]


def answers(daemon):
    """All that can be read, by the command that reads it."""
    events = daemon.cli("log")
    versions = [it for it in events if "sha256" in it]
    questions = [f"log --until {events[-1]['revision']}"]
    questions += ["ls", "owners", "agent ls --all", "promotions", "pool ls", "folder show strict/"]
    questions += ["search plan", "grep fact --history", "links", "table wiki/", "source ls"]
    questions += ["proposal ls --all"]
    questions += [f"proposal show {it['id']}" for it in daemon.cli("proposal", "ls", "--all")]
    questions += [f"source show {it['id']} --turns" for it in daemon.cli("source", "ls")]
    questions += [f"blame {it['path']}" for it in daemon.cli("ls")]
    questions += [f"get {it['path']} --at {it['revision']}" for it in versions]
    # Last, since the trace shows the other questions' reads.
    return {question: answer(daemon, question) for question in [*questions, *NOT_IN_A_BACKUP]}


def write_answers(daemon, file):
    lines = [json.dumps(pair, ensure_ascii=False) + "\n" for pair in answers(daemon).items()]
    file.write_text("".join(lines))


def write_store(folder, scratch):
    folder.mkdir(parents=True, exist_ok=True)
    daemon = Story(scratch / "files").daemon
    write_answers(daemon, folder / "files.jsonl")
    daemon.cli("backup", "--replace", folder / "store.backup")
    daemon.stop()

    def anonymous(member):
        is_kept = not re.search(r"(reserve|lock)$", member.name)
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False) if is_kept else None

    with tarfile.open(folder / "data.tar.xz", "w:xz") as archive:
        archive.add(daemon.data, "data", filter=anonymous)

    with postgres.server() as place:
        url = f"postgres://test@{place}/postgres"
        daemon = Story(scratch / "postgres", url).daemon
        write_answers(daemon, folder / "postgres.jsonl")
        daemon.stop()
        command = [postgres.program("pg_dump"), "--no-owner", "--no-privileges", url]
        dump = subprocess.check_output(command, text=True)
    # Comments and `\restrict` depend on the version of pg_dump.
    (folder / "postgres.sql").write_text(re.sub(r"(?m)^(--.*|\\(un)?restrict .*|)\n", "", dump))


def command_names():
    page = (ROOT / "docs/flags.md").read_text()
    for command, text in re.findall(r"## (memhold.*)\n\n```text\n((?s:.*?))```", page):
        flags = re.findall(r"(?m)^ +(?:(-\w), )?(--[\w-]+)", text)
        yield " ".join([command, *(it for pair in flags for it in pair if it not in "--help")])
        yield from (f"variable {name}" for name in re.findall(r"MEMHOLD_\w+", text))


def python_names():
    adapters = [memhold.anthropic, memhold.langgraph, memhold.tools]
    for name in ["memhold.deepagents", "memhold.pydantic_ai"]:
        if sys.version_info >= (3, 11):
            adapters.append(importlib.import_module(name))
        else:
            # Their frameworks cannot be installed, so their names are taken as recorded.
            recorded = (RELEASED / "names.txt").read_text().splitlines()
            yield from (line for line in recorded if line.startswith(f"python {name}."))
    for module in [memhold, *adapters]:
        for name in module.__all__:
            member, title = getattr(module, name), f"python {module.__name__}.{name}"
            is_record = dataclasses.is_dataclass(member)
            yield " ".join([title, *(member.__dataclass_fields__ if is_record else [])])
            methods = (
                inspect.getmembers(member, inspect.isroutine) if inspect.isclass(member) else []
            )
            for method, function in [("", member), *methods]:
                is_ours = getattr(function, "__module__", "") or ""
                is_public = method == "__init__" or not method.startswith("_")
                if is_ours.startswith("memhold") and is_public and inspect.isroutine(function):
                    parameters = inspect.signature(function).parameters
                    yield " ".join([f"{title}.{method}".rstrip("."), *parameters])


def typescript_names():
    """Names each export, with the methods of a class or of what builds changes."""
    script = """
        for (const module of ["memhold", "memhold/ai"]) {
          for (const [name, value] of Object.entries(await import(module))) {
            const members = new Set(Object.keys(value));
            for (let at = value.prototype; at && ![Object, Error].includes(at.constructor); ) {
              for (const member of Object.getOwnPropertyNames(at)) members.add(member);
              at = Object.getPrototypeOf(at);
            }
            const shown = [...members].filter((it) => !process.argv.includes(it));
            console.log(`typescript ${module}.${name}`, ...shown.sort());
          }
        }"""
    package = typescript.built()
    sources = "".join(file.read_text() for file in package.glob("src/*.ts"))
    internal = re.findall(r"(?:@internal \*/|protected)\s+(?:\w+ )*(\w+)", sources)
    command = ["node", "--input-type=module", "--eval", script, "constructor", *internal]
    return subprocess.check_output(command, cwd=package, text=True).splitlines()


def served_names(daemon):
    for route in ["/healthz", "/readyz", "/metrics", "/mcp"]:
        with closing(HTTPConnection("127.0.0.1", daemon.port)) as connection:
            connection.request("GET", route)
            yield f"route {route} {connection.getresponse().status}"
    with urllib.request.urlopen(f"{daemon.address}/metrics") as reply:
        yield from (f"metric {it}" for it in re.findall(r"# TYPE (\w+)", reply.read().decode()))
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    hello["clientInfo"] = {"name": "test", "version": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with Child([BINARY, "mcp"], env=daemon.env(), **pipes) as server:
        for method, params in [("initialize", hello), ("tools/list", {})]:
            call = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
            print(json.dumps(call), file=server.stdin, flush=True)
            result = json.loads(server.stdout.readline())["result"]
    for tool in result["tools"]:
        yield " ".join([f"mcp {tool['name']}", *tool["inputSchema"]["properties"]])


def names(daemon):
    """Each line is a command, tool or the like, and then its flags, arguments or fields."""
    return {*command_names(), *python_names(), *typescript_names(), *served_names(daemon)}


def lacking(lines, others):
    """The lines for which none of the others has all the words."""
    others = [set(other.split()) for other in others]
    return sorted(line for line in lines if not any(set(line.split()) <= it for it in others))


def write_names(scratch):
    daemon, file = Daemon(scratch / "data"), RELEASED / "names.txt"
    now = names(daemon)
    daemon.kill()
    kept = lacking(file.read_text().splitlines(), now) if file.exists() else []
    file.write_text("".join(f"{line}\n" for line in sorted([*kept, *now])))


def version():
    return subprocess.check_output([BINARY, "--version"], text=True).split()[-1]


def write_classes():
    classes = {name: getattr(memhold, name) for name in memhold.__all__}
    classes = {name: it for name, it in classes.items() if inspect.isclass(it)}
    (RELEASED / f"classes-{version()}.pickle").write_bytes(pickle.dumps(classes, protocol=0))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        match sys.argv[1:]:
            case ["names"]:
                write_names(Path(scratch))
            case ["classes"]:
                write_classes()
            case ["store", number]:
                write_store(UNRELEASED / f"format-{number}", Path(scratch))
            case _:
                sys.exit(__doc__)

"""The records follow the protocol. These tests change a copy of it, and generate from that."""

import os
import shutil
import subprocess
import sys

import pytest

from rig import ROOT

PRELUDE = """
import dataclasses, pickle
from datetime import datetime
import memhold
from memhold import _wire
from memhold._generated import v1
"""


@pytest.fixture
def package(tmp_path):
    """A copy of `client/python`, beside a copy of `proto`."""
    for folder in ("client/python", "proto"):
        ignore = shutil.ignore_patterns("_generated", "__pycache__", ".*")
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=ignore)
    return tmp_path / "client/python"


def run(package, *arguments):
    env = {**os.environ, "PYTHONPATH": str(package / "src")}
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=package, env=env, capture_output=True, text=True)


def succeed(package, *arguments):
    done = run(package, *arguments)
    assert done.returncode == 0, done.stdout + done.stderr


def add_to_event(package, *lines):
    file, opening = package / "../../proto/memhold/v1/event.proto", "\nmessage Event {\n"
    file.write_text(file.read_text().replace(opening, opening + "\n".join([*lines, ""])))


def test_a_new_field_of_the_message_appears_in_the_record(package):
    add_to_event(package, '// How its "author" felt, as \\N.', "string mood = 1000;")
    succeed(package, "generate.py")
    script = r"""
event = _wire.read(memhold.Event, v1.Event(path="a.md", mood="calm"))
assert event.mood == "calm" and pickle.loads(pickle.dumps(event)) == event
assert repr(event).startswith("Event(revision=0, kind=") and "mood='calm'" in repr(event)
assert _wire.read(memhold.Event, v1.Event()).mood is None
assert memhold.Event.__annotations__["mood"] == str | None

# Code that was written before the field existed can still construct an event.
before = {name: value for name, value in vars(event).items() if name != "mood"}
assert memhold.Event(**before) == dataclasses.replace(event, mood=None)
"""
    succeed(package, "-c", PRELUDE + script)
    records = (package / "src/memhold/_generated/records.py").read_text()
    assert r'"""How its \"author\" felt, as \\N."""' in records


def test_new_fields_of_every_kind_are_read_and_typed(package):
    add_to_event(
        package,
        "bool urgent = 1000;",
        "optional uint32 rank = 1001;",
        "repeated string labels = 1002;",
        "Level needs = 1003;",
        "google.protobuf.Duration took = 1004;",
        "google.protobuf.Timestamp seen_time = 1005;",
        "string from = 1006;",
        "Event cause = 1007;",
        "FolderSettings in_force = 1008;",
    )
    succeed(package, "generate.py")
    script = """
given = dict(urgent=True, rank=0, labels=["a"], needs="LEVEL_READ", took={"seconds": 2})
given |= {"from": "b", "cause": {"path": "c.md"}, "in_force": {"require_leases": False}}
event = _wire.read(memhold.Event, v1.Event(seen_time={"seconds": 5}, **given))
assert (event.urgent, event.rank, event.labels, event.needs) == (True, 0, ("a",), "read")
assert (event.took, event.seen_time.timestamp(), event.from_) == (2.0, 5.0, "b")
assert (event.cause.path, event.cause.cause) == ("c.md", None)
assert (event.in_force.require_leases, event.in_force.allow_secrets) == (False, None)
assert pickle.loads(pickle.dumps(event)) in {event}

# A message that sets none of them reads as their defaults.
empty = _wire.read(memhold.Event, v1.Event())
for field in dataclasses.fields(empty):
    assert field.default in (dataclasses.MISSING, getattr(empty, field.name))
"""
    succeed(package, "-c", PRELUDE + script)
    succeed(package, "-m", "mypy", "--strict", "src/memhold/_generated/records.py")


def test_a_field_that_no_record_can_hold_stops_the_build(package):
    add_to_event(package, "map<string, uint32> labels = 1000;")
    done = run(package, "generate.py")
    assert done.returncode == 1 and "a record cannot hold labels" in done.stderr

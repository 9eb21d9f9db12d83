"""Each client asks for an answer within a time, and says when that answer is incomplete."""

import json
import os
import subprocess

import pytest

from memhold import Memory
from memhold._generated import v1
from rig import BINARY
from scripted_daemon import TOKEN, ScriptedDaemon


@pytest.fixture
def behind():
    """A daemon whose index is behind."""
    hits = [v1.Hit(page=v1.Page(path="a.md", sha256=bytes(32)), snippet="words")]
    with ScriptedDaemon(Search=v1.SearchResponse(hits=hits, incomplete=True)) as daemon:
        yield daemon


def times_asked(daemon):
    return [it.within.ToMilliseconds() if it.HasField("within") else None for it in daemon.requests]


def variables(daemon):
    return os.environ | {"MEMHOLD_ADDR": daemon.address, "MEMHOLD_TOKEN": TOKEN}


def test_python_warns_or_returns_the_mark(behind):
    memory = Memory(behind.address, token=TOKEN)
    with pytest.warns(RuntimeWarning, match="incomplete"):
        assert len(memory.search("words", within=0.25)) == 1
    assert memory.find("words", within=0).incomplete
    memory.find("words")
    assert times_asked(behind) == [250, 0, None]


def test_the_command_line_warns_and_keeps_stdout_for_hits(behind):
    def search(*flags):
        command = [BINARY, "search", "words", "--within", "250ms", *flags]
        return subprocess.run(
            command, env=variables(behind), capture_output=True, text=True, check=True
        )

    assert search().stderr.startswith("warning: the answer is incomplete")
    done = search("--json")
    assert json.loads(done.stdout)["path"] == "a.md" and json.loads(done.stderr)["incomplete"]
    assert times_asked(behind) == [250, 250]


def test_an_index_that_catches_up_in_time_gives_a_whole_answer(admin):
    admin.create("a.md", "some words")
    found = admin.find("words", within=60)
    assert [hit.page.path for hit in found.hits] == ["a.md"] and not found.incomplete

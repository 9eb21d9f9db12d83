"""Uploads of files, and the search for the program that reads them."""

import json
import os
import shlex
from pathlib import Path

import pytest

import memhold
from memhold import AsyncMemory, Invalid, Memory, OutcomeUnknown, Refusal, Unauthenticated, _binary
from rig import BINARY, wait_until


def chat(file, *texts):
    file.write_text("".join(json.dumps({"role": "user", "content": it}) + "\n" for it in texts))
    return file


def script(file, text=""):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"#!/bin/sh\n{text}\n")
    file.chmod(0o755)
    return str(file)


def test_only_what_is_new_is_added(admin, ann, ben, tmp_path):
    file = chat(tmp_path / "chat.jsonl", "one")
    (first,) = ann.add_source_files(file, name="-monday", readers=["ben"])
    assert (first.file, first.added_turns, first.source) == (file, 1, ben.source("-monday"))
    (second,) = ann.add_source_files([chat(file, "one", "two")], name="-monday", public=True)
    assert (second.added_turns, second.source.id, second.source.public) == (
        1,
        first.source.id,
        True,
    )
    assert [it.turn.text for it in ann.turns("-monday")] == ["one", "two"]


async def test_the_upload_is_the_clients_whatever_the_environment(
    admin, ann, tmp_path, monkeypatch
):
    memory = AsyncMemory(act_as="ann", session="monday")
    for name in ("DATA", "TOKEN", "AS", "SESSION", "CA_FILE", "FENCE", "PATH"):
        monkeypatch.setenv(f"MEMHOLD_{name}", str(tmp_path / "wrong"))
    await memory.add_source_files(chat(tmp_path / "chat.jsonl", "one"))
    (event,) = admin.events(kinds=["source_add"])
    assert (event.agent, event.via, event.session) == ("ann", "admin", "monday")


def test_the_token_is_not_on_the_command_line(daemon, tmp_path, monkeypatch):
    token, seen = daemon.add_agent("ann"), tmp_path / "arguments"
    relay = f'echo "$@" > {shlex.quote(str(seen))}; exec {shlex.quote(str(BINARY))} "$@"'
    monkeypatch.setenv("MEMHOLD_BIN", script(tmp_path / "relay", relay))
    file = chat(tmp_path / "chat.jsonl", "one")
    assert Memory(daemon.address, token=token).add_source_files(file)[0].source.uploader == "ann"
    assert "source add" in seen.read_text() and token not in seen.read_text()


def test_a_bad_file_is_named_and_does_not_stop_the_others(admin, ann, tmp_path):
    files = [chat(tmp_path / "empty.jsonl"), chat(tmp_path / "good.jsonl", "one")]
    with pytest.raises(Invalid, match="is not a file"):
        ann.add_source_files([*files, tmp_path])
    assert list(ann.sources()) == ann.add_source_files([]) == []
    with pytest.raises(Invalid, match=r"empty\.jsonl"):
        ann.add_source_files(files)
    assert len(list(ann.sources())) == 1
    admin.revoke_tokens("ann")
    with pytest.raises(Unauthenticated):
        ann.add_source_files(files[1])


def test_a_program_that_crashes_or_hangs_is_reported(admin, tmp_path, monkeypatch):
    file, pid = chat(tmp_path / "chat.jsonl", "one"), tmp_path / "pid"
    monkeypatch.setenv("MEMHOLD_BIN", script(tmp_path / "crash", "echo broken >&2; exit 101"))
    with pytest.raises(OutcomeUnknown, match="code 101: broken"):
        admin.add_source_files(file)
    hang = f"echo $$ > {shlex.quote(str(pid))}; exec tail -f /dev/null"
    monkeypatch.setenv("MEMHOLD_BIN", script(tmp_path / "hang", hang))
    with pytest.raises(OutcomeUnknown, match="deadline"), memhold.deadline(2):
        admin.add_source_files(file)

    def has_ended():
        try:
            os.kill(int(pid.read_text()), 0)
        except ProcessLookupError:
            return True

    assert wait_until(has_ended)


def test_the_program_is_the_variables_or_the_wheels_or_the_paths(tmp_path, monkeypatch):
    venv = tmp_path.resolve() / "venv"
    places = [tmp_path / "named", venv / "bin/memhold", tmp_path / "path/memhold"]
    named, installed, on_path = map(script, places)
    (info := venv / "lib/python3/site-packages/memhold-0.1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: memhold\nVersion: 0.1.0\n")
    (info / "RECORD").write_text("memhold/__init__.py,,\n../../../bin/memhold,,\n")
    monkeypatch.syspath_prepend(info.parent)
    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    monkeypatch.setenv("MEMHOLD_BIN", named)
    assert _binary.find() == named
    Path(named).unlink()
    with pytest.raises(Invalid, match="MEMHOLD_BIN is"):
        _binary.find()
    monkeypatch.delenv("MEMHOLD_BIN")
    for expected in (installed, on_path):
        assert _binary.find() == expected
        Path(expected).unlink()
    with pytest.raises(Refusal, match=r"not installed.*cargo install"):
        memhold.start()

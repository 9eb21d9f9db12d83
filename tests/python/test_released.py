"""The two promises to users of a release: its names keep working, and its data opens whole."""

import json
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

import postgres
from memhold import Memory, NotOwner, _wire
from memhold._generated import v1
from release import NOT_IN_A_BACKUP, RELEASED, answer, lacking, names
from rig import BINARY, Daemon
from story import ADMIN_TOKEN, ANN_TOKEN

FORMATS = pytest.mark.parametrize(
    "released", sorted(RELEASED.glob("format-*")), ids=lambda it: it.name
)


def recorded(file):
    return dict(json.loads(line) for line in file.read_text().split("\n") if line)


def trimmed(now, then):
    """`now` without the fields that later releases have added."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: trimmed(now[name], then[name]) for name in then if name in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(trimmed, now, then))
    return now


def check(data, expected, *flags):
    """Serves the store, reads all of it, and writes to it."""
    daemon = Daemon(data, *flags)
    try:
        with ThreadPoolExecutor(2) as threads:
            replies = threads.map(lambda question: answer(daemon, question), expected)
            for (question, then), now in zip(expected.items(), replies, strict=True):
                assert trimmed(now, then) == then, question
        with Memory(daemon.address, token=ANN_TOKEN) as ann:
            before = ann.get("wiki/a.md").content
            ann.append("wiki/a.md", "After the upgrade")
            assert ann.get("wiki/a.md").content == f"{before}\nAfter the upgrade"
            with pytest.raises(NotOwner):
                ann.append("wiki/handed.md", "Still another's")
    finally:
        daemon.stop()
    assert daemon.cli("verify", *flags)[0]["whole"]


@FORMATS
@pytest.mark.parametrize("left_out", [(), ("data/state.redb", "data/search")], ids=["whole", "log"])
def test_a_data_folder(released, left_out, tmp_path):
    with tarfile.open(released / "data.tar.xz") as archive:
        kept = [member for member in archive if not member.name.startswith(left_out)]
        archive.extractall(tmp_path, kept)
    check(tmp_path / "data", recorded(released / "files.jsonl"))


@FORMATS
def test_a_backup(released, tmp_path):
    restore = ["restore", released / "store.backup", "--keep-tokens", "--data", tmp_path / "data"]
    subprocess.run([BINARY, *restore], check=True)
    expected = recorded(released / "files.jsonl")
    check(tmp_path / "data", {it: expected[it] for it in expected if it not in NOT_IN_A_BACKUP})


@FORMATS
def test_a_dump_of_postgres(released, tmp_path):
    (tmp_path / "data").mkdir(mode=0o700)
    (tmp_path / "data/admin.token").write_text(ADMIN_TOKEN)
    with postgres.server() as place:
        url = f"postgres://test@{place}/postgres"
        load = ["-Xq", "--set=ON_ERROR_STOP=1", "--file", released / "postgres.sql", url]
        subprocess.run([postgres.program("psql"), *load], check=True)
        check(tmp_path / "data", recorded(released / "postgres.jsonl"), "--postgres", url)


@pytest.mark.parametrize("log", ["files", "postgres"])
def test_the_latest_format_holds_every_kind_of_event(log):
    latest = max(RELEASED.glob("format-*"), key=lambda it: int(it.name.removeprefix("format-")))
    expected = recorded(latest / f"{log}.jsonl")
    (events,) = (lines for question, lines in expected.items() if question.startswith("log "))
    for field, enum in [("kind", "EventKind"), ("lease_end", "LeaseEnd"), ("act", "Act")]:
        words = _wire._words(v1.DESCRIPTOR.enum_types_by_name[enum]).values()
        assert {event[field] for event in events if field in event} == set(words)


def test_every_released_name_is_still_there(daemon):
    released, now = (RELEASED / "names.txt").read_text().splitlines(), names(daemon)
    assert lacking(released, now) == []
    assert lacking(now, released) == [], "run `python release.py names`"

"""The two promises to users of a release: its names keep working, and its data opens whole."""

import dataclasses
import json
import pickle
import re
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest

import memhold
import postgres
from memhold import Memory, NotFound, NotOwner, _wire
from memhold._generated import v1
from release import NOT_IN_A_BACKUP, RELEASED, UNRELEASED, answer, lacking, names, version
from rig import BINARY, ROOT, Daemon
from story import ADMIN_TOKEN, ANN_TOKEN

STORES = sorted([*RELEASED.glob("format-*"), *UNRELEASED.glob("format-*")], key=lambda it: it.name)
FORMATS = pytest.mark.parametrize("released", STORES, ids=lambda it: it.name)


def recorded(file):
    return dict(json.loads(line) for line in file.read_text().split("\n") if line)


def trimmed(now, then):
    """`now` without the fields that later releases have added."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: trimmed(now[name], then[name]) for name in then if name in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(trimmed, now, then))
    return now


def accept_what_waits(admin):
    """The story leaves a proposal of every kind of step, and a kept append to a leased page."""
    with suppress(NotFound):
        admin.break_lease("wiki/plan.md")
    waiting = [admin.accept(proposal.id) for proposal in admin.proposals()]
    assert [proposal.state for proposal in waiting] == ["accepted", "accepted"]
    assert [admin.get(f"wiki/{name}.md").content for name in ["new", "n", "plan"]] == [
        "New",
        "m",
        "# Plan\nKept",
    ]
    accepted = [
        it for path in ["a", "plan"] for it in admin.history(f"wiki/{path}.md") if it.proposal
    ]
    assert [(it.agent, it.author, it.author_session) for it in accepted] == [
        ("ann", "Zoë", "Zoë-1"),
        ("admin", "Zoë", "Zoë-1"),
    ]


def check(data, expected, *flags):
    """Serves the store, reads all of it, writes to it, and accepts its open proposals."""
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
        with Memory(data=data) as admin:
            accept_what_waits(admin)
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


def test_verify_finds_the_first_releases_folder_whole_before_its_upgrade(tmp_path):
    with tarfile.open(RELEASED / "format-1/data.tar.xz") as archive:
        archive.extractall(tmp_path)
    said = subprocess.check_output([BINARY, "verify", "--data", tmp_path / "data"], text=True)
    assert "The log is whole" in said
    assert "another release's" in said


@FORMATS
def test_a_backup(released, tmp_path):
    restore = ["restore", released / "store.backup", "--keep-tokens", "--data", tmp_path / "data"]
    subprocess.run([BINARY, *restore], check=True)
    expected = recorded(released / "files.jsonl")
    check(tmp_path / "data", {it: expected[it] for it in expected if it not in NOT_IN_A_BACKUP})


@contextmanager
def loaded(released, data):
    """The URL of a database with the store's dump in it."""
    data.mkdir(mode=0o700)
    (data / "admin.token").write_text(ADMIN_TOKEN)
    with postgres.server() as place:
        url = f"postgres://test@{place}/postgres"
        psql(url, "--file", released / "postgres.sql")
        yield url


def psql(url, *arguments):
    command = [postgres.program("psql"), "-XqAt", "--set=ON_ERROR_STOP=1", *arguments, url]
    return subprocess.check_output(command, text=True).strip()


@FORMATS
def test_a_dump_of_postgres(released, tmp_path):
    with loaded(released, tmp_path / "data") as url:
        check(tmp_path / "data", recorded(released / "postgres.jsonl"), "--postgres", url)


def test_a_leader_marks_its_format_and_a_daemon_that_meets_a_later_one_stops(tmp_path, capfd):
    with loaded(STORES[0], tmp_path / "data") as url:
        assert psql(url, "-c", "SELECT format FROM memhold.logs") == "1"
        daemon = Daemon(tmp_path / "data", "--postgres", url)
        try:
            assert psql(url, "-c", "SELECT format FROM memhold.logs") == str(len(STORES))
            psql(url, "-c", "UPDATE memhold.logs SET format = format + 1")
            assert daemon.process.wait(timeout=60) != 0
        finally:
            daemon.kill()
    said = (
        f"the log has format {len(STORES) + 1}, and this memhold reads up to format {len(STORES)}"
    )
    assert said in capfd.readouterr().err


@pytest.mark.parametrize("log", ["files", "postgres"])
def test_the_latest_format_holds_every_kind_of_event(log):
    latest = max(STORES, key=lambda it: int(it.name.removeprefix("format-")))
    expected = recorded(latest / f"{log}.jsonl")
    (events,) = (lines for question, lines in expected.items() if question.startswith("log "))
    for field, enum in [("kind", "EventKind"), ("lease_end", "LeaseEnd"), ("act", "Act")]:
        words = _wire._words(v1.DESCRIPTOR.enum_types_by_name[enum]).values()
        assert {event[field] for event in events if field in event} == set(words)


def test_every_released_name_is_still_there(daemon):
    released, now = (RELEASED / "names.txt").read_text().splitlines(), names(daemon)
    assert lacking(released, now) == []
    assert lacking(now, released) == [], "run `python release.py names`"


def test_pickles_from_the_first_release_load():
    """Release 0.1.0 wrote the file, with one object of each public class that can be pickled.

    A pickle names the private module that held its class, so that module has to keep the name.
    """
    objects = pickle.loads((RELEASED / "python.pickle").read_bytes())
    by_name = {type(it).__name__: it for it in objects}
    assert len(by_name) == 56
    for name, it in by_name.items():
        assert type(it) is getattr(memhold, name)
        if dataclasses.is_dataclass(it):
            assert set(vars(it)) <= {field.name for field in dataclasses.fields(it)}, name
    assert (by_name["Event"].path, by_name["Event"].revision) == ("path", 7)
    assert by_name["Page"].about.description == "description"
    assert by_name["Change"] == memhold.Change.replace("a.md", "text", base=7).fence(3)
    assert (by_name["Conflict"].message, by_name["Conflict"].hint) == ("message", "hint")
    assert repr(by_name["Memory"]) == repr(Memory("127.0.0.1:7411"))


def test_pickles_from_later_releases_find_their_classes():
    files = list(RELEASED.glob("classes-*.pickle"))
    assert files
    for file in files:
        for name, it in pickle.loads(file.read_bytes()).items():
            assert it is getattr(memhold, name)


@pytest.mark.parametrize(
    ("files", "pattern"),
    [
        ("client/python/pyproject.toml", r'(?m)^version = "(.*)"'),
        ("client/typescript/package.json", r'"version": "(.*)"'),
        ("client/plugin/memhold/.claude-plugin/plugin.json", r'"version": "(.*)"'),
        ("deploy/*", r"\bmemhold:(\d+\.\d+\.\d+)"),
        ("docs/*.md", r"\bmemhold[:-](\d+\.\d+\.\d+)"),
    ],
)
def test_every_package_and_image_has_the_binarys_version(files, pattern):
    texts = [file.read_text() for file in ROOT.glob(files) if file.is_file()]
    assert set(re.findall(pattern, "\n".join(texts))) == {version()}

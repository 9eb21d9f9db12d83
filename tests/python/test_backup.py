import secrets
import subprocess

import pytest

from memhold import Change, Exists, Forbidden, Invalid, Memory, Unavailable, _backup, start
from rig import BINARY


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "backups").mkdir()
    return tmp_path / "backups"


def after_the_first_piece(monkeypatch, admin, act):
    """Makes a store that is too large for any buffer, and runs `act` once a backup has begun."""
    admin.commit_each(Change.create(f"{n}.md", secrets.token_hex(500_000)) for n in range(24))
    acts, read = [act], _backup.Stream.next

    async def read_and_act(stream, timeout):
        body = await read(stream, timeout)
        while acts:
            acts.pop()()
        return body

    monkeypatch.setattr(_backup.Stream, "next", read_and_act)


def test_a_backup_restores_and_is_private(admin, folder, tmp_path):
    revision = admin.create("a.md", "Kept").revision
    backup = admin.backup(folder / "store")
    stat = backup.file.stat()
    assert (backup.revision, backup.size, stat.st_mode & 0o777) == (revision, stat.st_size, 0o600)
    assert list(folder.iterdir()) == [backup.file]
    subprocess.run([BINARY, "restore", backup.file, "--data", tmp_path / "new"], check=True)
    with start(tmp_path / "new") as restored:
        assert restored.admin.get("a.md").content == "Kept"
        assert restored.admin.status().jump.restored_revision == revision


def test_a_file_is_replaced_only_on_request_and_by_a_whole_backup(daemon, admin, ann, folder):
    (file := folder / "store").write_text("Older")
    with pytest.raises(Exists):
        admin.backup(file)
    with pytest.raises(Forbidden):
        ann.backup(file, replace=True)
    assert list(folder.iterdir()) == [file] and file.read_text() == "Older"
    assert admin.backup(file, replace=True).size == file.stat().st_size
    flaws = {folder: "is a folder", folder / "a/b": "not exist", daemon.data / "b": "data folder"}
    for place, flaw in flaws.items():
        with pytest.raises(Invalid, match=flaw):
            admin.backup(place, replace=True)


def test_a_backup_that_is_cut_off_leaves_nothing(daemon, admin, folder, monkeypatch):
    after_the_first_piece(monkeypatch, admin, daemon.kill)
    with pytest.raises(Unavailable):
        Memory(retry_for=0).backup(folder / "store")
    assert list(folder.iterdir()) == []


def test_a_backup_starts_again_after_a_restart(daemon, admin, folder, monkeypatch):
    after_the_first_piece(monkeypatch, admin, daemon.restart)
    backup = admin.backup(folder / "store")
    assert daemon.cli("verify", backup.file)[0]["whole"]
    assert backup.revision == admin.status().revision


def test_a_file_that_appears_meanwhile_is_kept(admin, folder, monkeypatch):
    file = folder / "store"
    after_the_first_piece(monkeypatch, admin, lambda: file.write_text("Another's"))
    with pytest.raises(Exists):
        admin.backup(file)
    assert list(folder.iterdir()) == [file] and file.read_text() == "Another's"

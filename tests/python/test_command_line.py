"""What scripts rely on when a command makes many changes, and the files that commands keep."""

import json
import os
import subprocess

from rig import BINARY


def run(daemon, *words, **options):
    command = [BINARY, "--json", *words]
    return subprocess.run(command, env=daemon.env(), text=True, stderr=subprocess.PIPE, **options)


def unread(daemon, *words):
    """Runs a command whose reader has gone, as with `| head`."""
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing) as pipe:
        return run(daemon, *words, stdout=pipe)


def test_changes_go_on_and_failures_count_when_nobody_reads(daemon, admin, tmp_path):
    (tmp_path / "paths").write_text("".join(f"work/{it}.md\n" for it in range(2500)))
    assert unread(daemon, "pool", "offer", "--file", tmp_path / "paths").returncode == 0
    assert admin.count_work().waiting == 2500
    assert unread(daemon, "verify", tmp_path / "paths").returncode == 1
    assert unread(daemon, "pool", "ls").returncode == 0


def test_a_command_that_made_some_of_its_changes_says_so(daemon, admin, tmp_path):
    admin.create("a.md", "stored")
    (tmp_path / "files").mkdir()
    for name in ["a.md", "b.md"]:
        (tmp_path / "files" / name).write_text("new")
    tries = [run(daemon, "import", tmp_path / "files") for _ in range(2)]
    assert [json.loads(it.stderr)["outcome"] for it in tries] == ["partial", "not_applied"]


def test_a_draft_can_be_filed_as_it_is_printed(daemon, admin):
    admin.create("a.md", "See [it](b.md).")
    admin.move("b.md", "c.md", base=admin.create("b.md", "Text").revision)
    draft = daemon.cli("dream", "--dry-run")[0]["draft"]
    (filed,) = daemon.cli("propose", stdin=json.dumps(draft))
    assert (filed["state"], filed["reason"]) == ("open", draft["reason"])


def test_a_project_keeps_its_agent_whatever_befalls_its_namesakes_file(daemon, tmp_path):
    def start(parent):
        (tmp_path / parent / "app").mkdir(parents=True, exist_ok=True)
        options = {"cwd": tmp_path / parent / "app", "stdout": subprocess.PIPE}
        said = run(daemon, "hook", "SessionStart", input='{"session_id": "1"}', **options).stdout
        return said, sorted(
            (daemon.data / "local/agents").glob("*.json"), key=lambda it: len(it.name)
        )

    start("one")
    _, (first, second) = start("two")
    first.write_text('{"format": 2}')
    said, _ = start("two")
    assert "a later memhold wrote" in said and first.read_text() == '{"format": 2}'
    first.unlink()
    assert start("two")[1] == [second]


def test_a_later_manifest_is_refused_and_kept(daemon, tmp_path):
    (tmp_path / ".memhold-manifest.json").write_text('{"format": 2}')
    assert json.loads(run(daemon, "export", tmp_path).stderr)["hint"] == "upgrade memhold"
    assert (tmp_path / ".memhold-manifest.json").read_text() == '{"format": 2}'


def test_a_model_under_admins_claim_does_not_pass_for_done(daemon, admin):
    admin.offer(["work/a.md"], max_attempts=1)
    done = run(daemon, "pool", "work", "work/", "--", "memhold", "mcp", stdin=subprocess.DEVNULL)
    assert "does not work as admin" in done.stderr and next(admin.work()).state == "failed"

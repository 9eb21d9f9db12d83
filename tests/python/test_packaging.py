"""The package as a user gets it: installed into an empty environment, away from the checkout."""

import os
import shutil
import subprocess
import sys
import venv
import zipfile

import pytest

from rig import ROOT

PINS = ROOT / "tests/python/requirements.txt"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def clone(tmp_path):
    """A repository of what the working tree holds now, without anything generated."""
    clone = tmp_path / "clone"
    for folder in ("client/python", "proto"):
        shutil.copytree(ROOT / folder, clone / folder)
    shutil.copy(ROOT / ".gitignore", clone)
    git = ["git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    env = {"PATH": os.environ["PATH"]}
    for command in (["init"], ["add", "."], ["commit", "-m", "All"], ["clean", "-fdx"]):
        run(*git, *command, env=env)
    return clone


def install_and_run_the_example(requirement, daemon, tmp_path):
    venv.create(tmp_path / "venv", symlinks=True)
    python = tmp_path / "venv/bin/python"
    install = ["install", "--no-compile", "--constraint", PINS, requirement]
    run(sys.executable, "-m", "pip", "--python", python, *install)
    shutil.copy(ROOT / "client/python/examples/fleet.py", tmp_path)
    lines = run(python, "-I", "fleet.py", cwd=tmp_path, env=daemon.env()).splitlines()
    assert lines[:5] == [
        "acme.md: done on attempt 1",
        "borealis.md: done on attempt 1",
        "cobalt.md: done on attempt 2",
        "dunlin.md: done on attempt 1",
        "refused with NOT_OWNER, and kept as a proposal",
    ]
    assert lines[-2:] == ["- Ohio law governs", "- It renews by itself"]
    assert [agent["name"] for agent in daemon.cli("agent", "ls")] == ["admin"]


def test_a_wheel_built_from_the_source_distribution(clone, daemon, tmp_path):
    run(sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, clone / "client/python")
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as files:
        assert {"memhold/py.typed", "memhold/_generated/v1.pyi"} <= set(files.namelist())
    install_and_run_the_example(wheel, daemon, tmp_path)


def test_pip_install_from_a_git_url(clone, daemon, tmp_path):
    url = f"git+{clone.as_uri()}#subdirectory=client/python"
    install_and_run_the_example(url, daemon, tmp_path)

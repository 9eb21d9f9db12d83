"""Runs the TypeScript package's own tests, its example, and the manual's examples."""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

import typescript
from rig import ROOT, Child, wait_until

# With these, glibc overwrites what is freed and checks it, so a use of freed memory ends Node.
CHECKED = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.perturb=165"}


def run(*command):
    done = subprocess.run(
        command, cwd=typescript.built(), env=os.environ | CHECKED, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("name", [it.name for it in typescript.PACKAGE.glob("test/*.test.mjs")])
def test_its_own_tests(name):
    assert re.search(r"(?m)^# pass [1-9]", run("node", "--test-reporter=tap", f"test/{name}"))


@pytest.mark.parametrize("page", ["docs/typescript.md", "client/typescript/README.md"])
def test_the_manuals_examples_have_the_right_types_and_run(page):
    blocks = re.findall(r"(?ms)^```ts\n(.*?)^```", (ROOT / page).read_text())
    # Only a file inside the package can import it by its name.
    with tempfile.TemporaryDirectory(dir=typescript.built() / "dist") as folder:
        Path(folder, "page.ts").write_text("\n".join(blocks))
        flags = ["--ignoreConfig", "--strict", "--skipLibCheck", "--module", "nodenext"]
        run("node_modules/.bin/tsc", *flags, "--types", "node", f"{folder}/page.ts")
        assert "- The port is 6543" in run("node", f"{folder}/page.js")


def test_a_fleet_keeps_every_fact_through_a_kill(daemon, admin, tmp_path):
    facts = [{"contract": f"{at % 64}", "category": "Term", "quote": "é\n"} for at in range(3200)]
    (tmp_path / "facts").write_text("".join(json.dumps(fact) + "\n" for fact in facts))
    command = ["node", typescript.built() / "examples/fleet.mjs", tmp_path / "facts"]
    with Child(command, env=daemon.env(), stdout=subprocess.PIPE) as fleet:
        wait_until(lambda: admin.status().revision > 500)
        daemon.restart()
        assert admin.count_work().done < 64
        assert json.loads(fleet.stdout.read()) == {"facts": 3200, "kept": 3200, "extra": 0}

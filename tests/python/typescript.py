"""Builds the TypeScript package, once for each run of the tests."""

import subprocess
from functools import cache

from rig import ROOT

PACKAGE = ROOT / "client/typescript"


@cache
def built():
    wanted, stamp = (PACKAGE / "package-lock.json").read_text(), PACKAGE / "node_modules/.installed"
    if not stamp.exists() or stamp.read_text() != wanted:
        subprocess.run(["npm", "ci", "--ignore-scripts", "--no-audit"], cwd=PACKAGE, check=True)
        stamp.write_text(wanted)
    subprocess.run(["npm", "run", "--silent", "build"], cwd=PACKAGE, check=True)
    return PACKAGE

"""Finds the `memhold` program and reads its errors, for `_upload` and `_private_daemon`.

Both give the program an environment without the user's `MEMHOLD_*` variables, so that only what
they pass to it decides which store it touches.
"""

import json
import os
import shutil
from contextlib import suppress
from importlib import metadata

from memhold._refusal import Invalid, Refusal, from_metadata

_HINT = (
    "install a memhold wheel that has the program, or run `cargo install --locked --path .` in a "
    "checkout, or name the program with MEMHOLD_BIN"
)
_SHOWN_CHARACTERS = 2000


def find() -> str:
    """Returns `MEMHOLD_BIN`, or the program that came with this package, or the one on the PATH."""
    if named := os.environ.get("MEMHOLD_BIN", "").strip():
        if not (found := shutil.which(named)):
            message = f"MEMHOLD_BIN is {named!r}, which is not a program"
            raise Invalid(message, hint="correct the variable, or unset it")
    elif not (found := _installed() or shutil.which("memhold")):
        raise Refusal("this needs the `memhold` program, which is not installed", hint=_HINT)
    return os.path.abspath(found)


def _installed() -> str | None:
    """The scripts of a virtual environment that is not activated are not on the PATH."""
    with suppress(metadata.PackageNotFoundError):
        for file in metadata.files("memhold") or ():
            is_named = file.name in ("memhold", "memhold.exe")
            if is_named and (found := shutil.which(os.path.realpath(file.locate()))):
                return found
    return None


def environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith("MEMHOLD_")}


def cannot_run(program: str, error: OSError) -> Refusal:
    return Refusal(f"cannot run {program}: {error.strerror}", hint=_HINT)


def refusals(stderr: str) -> list[Refusal]:
    """Returns the errors that a command printed with `--json`, among its other lines."""
    found = []
    for line in stderr.split("\n"):
        with suppress(ValueError, KeyError, TypeError):
            fields = json.loads(line)
            found.append(from_metadata(fields["reason"], fields["message"], fields))
    return found


def describe_end(code: int | None, stderr: str) -> str:
    """Explains a command that failed without an error of its own, as a killed one does."""
    said = stderr.strip()[-_SHOWN_CHARACTERS:]
    return f"memhold ended with code {code}{': ' if said else ''}{said}"

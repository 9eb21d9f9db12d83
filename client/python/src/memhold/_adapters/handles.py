"""The opaque strings that the function tools give a model to pass back: bases and cursors.

A checksum ties each handle to its page and its purpose, so that a model cannot guess the next one
or use another page's. It guards against mistakes, and is no secret.
"""

import hashlib
import re

from memhold._path import fold


def encode(purpose: str, path: str, *numbers: int) -> str:
    body = "-".join(f"{number:x}" for number in numbers)
    check = hashlib.sha256(f"{purpose}\0{fold(path)}\0{body}".encode()).hexdigest()
    return f"{check[:8]}{body}"


def decode(purpose: str, path: str, handle: str) -> list[int] | None:
    """Returns the handle's numbers, if it was made for this purpose and page."""
    if not re.fullmatch(r"[0-9a-f]{9,24}(-[0-9a-f]{1,16})*", handle):
        return None
    numbers = [int(number, 16) for number in handle[8:].split("-")]
    return numbers if encode(purpose, path, *numbers) == handle else None

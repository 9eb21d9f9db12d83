"""The opaque strings that a model hands back: bases and cursors.

A check sum ties each to its page and its purpose, so that a model cannot count one up or use
another page's. It guards against mistakes, and is no secret.
"""

import hashlib
import re

from memhold._path import fold


def issue(purpose: str, path: str, *numbers: int) -> str:
    body = "-".join(f"{number:x}" for number in numbers)
    check = hashlib.sha256(f"{purpose}\0{fold(path)}\0{body}".encode()).hexdigest()
    return f"{check[:8]}{body}"


def redeem(purpose: str, path: str, ticket: str) -> list[int] | None:
    """The ticket's numbers, if it was issued for this purpose and page."""
    if not re.fullmatch(r"[0-9a-f]{9,24}(-[0-9a-f]{1,16})*", ticket):
        return None
    numbers = [int(number, 16) for number in ticket[8:].split("-")]
    return numbers if issue(purpose, path, *numbers) == ticket else None

"""Compares and joins paths, for the fences and the adapters.

`fold` must agree with the daemon on which paths are the same. Nothing here checks that a path is
valid, because the daemon does that.
"""

import unicodedata


def fold(path: str) -> str:
    """Returns the form in which the daemon compares paths and names."""
    decomposed = unicodedata.normalize("NFD", path.removeprefix("/"))
    return unicodedata.normalize("NFC", decomposed.casefold())


def as_prefix(folder: str) -> str:
    """Returns what a folder's paths start with: its name and a `/`, or nothing for the root."""
    name = folder.strip("/")
    return f"{name}/" if name else ""


def below(prefix: str, path: str) -> str:
    """Returns the rest of a path. It counts segments, as the prefix may be spelled differently."""
    return path.split("/", prefix.count("/"))[-1]

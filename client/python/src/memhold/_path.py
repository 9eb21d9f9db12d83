"""Paths, as far as a client must compare them. The daemon checks them."""

import unicodedata


def fold(path: str) -> str:
    """The form in which the daemon compares paths and names."""
    decomposed = unicodedata.normalize("NFD", path.removeprefix("/"))
    return unicodedata.normalize("NFC", decomposed.casefold())


def as_prefix(folder: str) -> str:
    """What the paths in a folder start with: nothing for the root, else its name and a `/`."""
    name = folder.strip("/")
    return f"{name}/" if name else ""


def below(prefix: str, path: str) -> str:
    """The rest of a path, whose first segments may be spelled otherwise than the prefix's."""
    return path.split("/", prefix.count("/"))[-1]

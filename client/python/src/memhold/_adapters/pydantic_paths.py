"""Maps the path of a Pydantic AI memory to that of its page, and back.

memhold's paths ignore case, but the namespaces `Ann` and `ann` may be two users. So each capital in
a folder's name is stored as `^` and its small letter. A file's own name stays as it is.
"""

import re

from memhold._path import below

_SEGMENT = re.compile(r"[A-Za-z0-9_.-]{1,200}")


def is_valid(path: str) -> bool:
    return ".." not in path and all(_SEGMENT.fullmatch(it) and it != "." for it in path.split("/"))


def check(path: str) -> None:
    if not is_valid(path):
        raise ValueError(f"invalid memory path: {path!r}")


def folder(prefix: str, path: str) -> str:
    """Returns the folder of pages for all of `path` up to its last `/`."""
    return prefix + re.sub("[A-Z]", r"^\g<0>", path[: path.rfind("/") + 1]).lower()


def to_page(prefix: str, path: str) -> str:
    return folder(prefix, path) + path.rpartition("/")[2]


def from_page(prefix: str, page_path: str) -> str:
    folders, slash, name = below(prefix, page_path).rpartition("/")
    return re.sub(r"\^([a-z])", lambda it: it[1].upper(), folders.lower()) + slash + name

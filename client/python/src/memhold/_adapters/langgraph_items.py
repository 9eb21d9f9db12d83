"""Maps a LangGraph item to a page's path and text, and tests it against LangGraph's filters.

`langgraph_store` calls these functions, which do no I/O. The paths and the JSON are stored in
users' pages, so they must stay readable. `docs/format.md` describes both.
"""

import hashlib
import json
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta, timezone
from typing import Any

from langgraph.store.base import Item, MatchCondition, PutOp, get_text_at_path

from memhold._page import Page
from memhold._path import fold

_FORMAT = 1
EXPIRY_FIELD = '  "expires_at": '
# A string has no line end, so a line that is indented by two spaces is a field of the item itself.
_EXPIRY = re.compile(f'\n{EXPIRY_FIELD}"([^"]*)"')
# A refresh makes a version, so it is skipped if it would gain less than this share of the time.
_LEAST_REFRESH = 0.01
_ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def now() -> datetime:
    return datetime.now(timezone.utc)


def _segment(label: str) -> str:
    """Paths ignore case and forbid some characters, so any but a plain label gets a hash."""
    if re.fullmatch(r"[a-z0-9_-]{1,64}", label):
        return label
    readable = re.sub(r"[^a-z0-9_]+", "-", label.lower())[:32].strip("-")
    return f"{readable}~{hashlib.sha256(label.encode(errors='surrogatepass')).hexdigest()[:32]}"


def folder(prefix: str, namespace: tuple[str, ...]) -> str:
    return prefix + "".join(f"{_segment(label)}/" for label in namespace)


def path(prefix: str, namespace: tuple[str, ...], key: str) -> str:
    """Returns an item's path. No folder's name has a dot, so no page can clash with a folder."""
    return f"{folder(prefix, namespace)}{_segment(key)}.json"


def encode(
    op: PutOp, created_at: datetime, updated_at: datetime, indexed: Sequence[str] | None
) -> str:
    """`indexed` are the store's fields to search, for a put that names none. `None` is all."""
    if not isinstance(op.value, Mapping):
        raise TypeError(f"an item's value must be a mapping, not {type(op.value).__name__}")
    fields = {
        "format": _FORMAT,
        "namespace": op.namespace,
        "key": op.key,
        "value": dict(op.value),
        "created_at": created_at.isoformat(),
        "updated_at": updated_at.isoformat(),
    }
    if op.ttl is not None:
        fields["ttl_minutes"] = op.ttl
        fields["expires_at"] = (updated_at + timedelta(minutes=op.ttl)).isoformat()
    if (paths := indexed if op.index is None else op.index or ()) is not None and "$" not in paths:
        # The daemon searches these texts in place of the value.
        fields["index"] = [text for path in paths for text in get_text_at_path(op.value, path)]
    return json.dumps(fields, ensure_ascii=False, indent=2, allow_nan=False) + "\n"


def decode(prefix: str, page: Page) -> Item | None:
    """Returns the page's item, or `None` if it is some other page, which is never overwritten."""
    try:
        fields = json.loads(page.content)
        if fields["format"] != _FORMAT:
            return None
        item = Item(
            namespace=tuple(fields["namespace"]),
            key=fields["key"],
            value={**fields["value"]},
            created_at=datetime.fromisoformat(fields["created_at"]),
            updated_at=datetime.fromisoformat(fields["updated_at"]),
        )
        return item if fold(path(prefix, item.namespace, item.key)) == fold(page.path) else None
    except (ValueError, TypeError, KeyError, RecursionError):
        return None


def is_unindexed(page: Page) -> bool:
    """Says whether an item has no text to search, so that only its page's name can have matched."""
    return '\n  "index": []' in page.content


def _expiry(text: str) -> datetime | None:
    try:
        found = _EXPIRY.search(text)
        return datetime.fromisoformat(found[1]).astimezone(timezone.utc) if found else None
    except (ValueError, OverflowError):
        return None


def has_expired(text: str) -> bool:
    expiry = _expiry(text)
    return expiry is not None and expiry <= now()


def refreshed(page: Page) -> str | None:
    """Returns an item's text with its time to live started again, if that is worth a write."""
    if not (expiry := _expiry(page.content)):
        return None
    try:
        ttl = timedelta(minutes=json.loads(page.content)["ttl_minutes"])
        later = now() + ttl
    except (KeyError, TypeError, ValueError, OverflowError):
        return None
    if later - expiry < ttl * _LEAST_REFRESH:
        return None
    return _EXPIRY.sub(f'\n{EXPIRY_FIELD}"{later.isoformat()}"', page.content)


def digest(text: str) -> bytes:
    """Tells versions of an item apart, except those that differ only by a refresh."""
    return hashlib.sha256(_EXPIRY.sub("", text).encode()).digest()


def passes(value: Any, test: Any) -> bool:
    """Says whether a value passes one of LangGraph's filters."""
    if isinstance(test, list | tuple):
        return isinstance(value, list) and len(value) == len(test) and all(map(passes, value, test))
    if not isinstance(test, Mapping):
        return bool(value == test)
    if any(name.startswith("$") for name in test):
        return all(_compare(value, name, operand) for name, operand in test.items())
    return isinstance(value, dict) and all(passes(_field(value, name), test[name]) for name in test)


def _field(value: Any, name: str) -> Any:
    """A name such as `user.level` is a path, unless the value has a field of that very name."""
    if name in value:
        return value[name]
    for part in name.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    return value


def _compare(value: Any, name: str, operand: Any) -> bool:
    if name in ("$eq", "$ne"):
        return bool(value == operand) == (name == "$eq")
    if name not in _ORDERS:
        raise ValueError(f"the filter's operator {name} is not $eq, $ne, {', '.join(_ORDERS)}")
    order: Callable[[Any, Any], bool] = _ORDERS[name]
    try:
        return order(float(value), float(operand))
    except (TypeError, ValueError):
        # Texts, such as dates, have an order too. A field that is missing has none.
        return isinstance(value, str) and isinstance(operand, str) and order(value, operand)


def meets(namespace: tuple[str, ...], condition: MatchCondition) -> bool:
    count = len(condition.path)
    start = 0 if condition.match_type == "prefix" else len(namespace) - count
    pairs = zip(condition.path, namespace[start:], strict=False)
    return len(namespace) >= count and all(wanted in ("*", label) for wanted, label in pairs)

"""Converts between Python's values and the protocol's, for every call.

On the way out, it refuses arguments that protobuf would silently take for something else. On the
way back, `read` fills a record from a message, guided only by the record's type hints. An enum
value from a later daemon reads as `unknown`.
"""

import dataclasses
import functools
import math
import typing
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta, timezone
from typing import Any, TypeVar

from google.protobuf.descriptor import Descriptor, EnumDescriptor, FieldDescriptor
from google.protobuf.message import Message

from memhold._generated import v1
from memhold._refusal import Invalid, OutcomeUnknown

R = TypeVar("R")
M = TypeVar("M", bound=Message)
Seconds = float | timedelta
Moment = int | datetime | timedelta
"""A point in the log: a revision, a time, or an age."""

# This is far beyond any limit of the daemon's, and within what gRPC can take as a deadline.
_LONGEST_SECONDS = 100 * 365 * 86400

# Each call has a request type of its own, so that type is enough to name the call.
METHODS: dict[str, str] = {
    method.input_type.name: f"/{service.full_name}/{method.name}"
    for service in v1.DESCRIPTOR.services_by_name.values()
    for method in service.methods
}


def text(name: str, value: str) -> str:
    """Checks a text argument. Protobuf would take `None` for empty text, and so wipe a page."""
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a str, not {type(value).__name__}")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise Invalid(f"{name} has a lone surrogate at character {error.start}") from None
    return value


def several(name: str, values: Iterable[str]) -> list[str]:
    """Checks a list of texts. Protobuf would take a single string letter by letter."""
    if isinstance(values, str):
        raise TypeError(f"{name} must be a list of str, not one str")
    return [text(f"each of {name}", value) for value in values]


def seconds(name: str, span: Seconds) -> float:
    value = span.total_seconds() if isinstance(span, timedelta) else span
    if not isinstance(value, int | float):
        raise TypeError(f"{name} must be seconds or a timedelta, not {type(span).__name__}")
    if not 0 <= value <= _LONGEST_SECONDS:
        raise Invalid(f"{name} must be from 0 seconds to 100 years, not {value} seconds")
    return value


def duration(name: str, span: Seconds | None) -> dict[str, int] | None:
    if span is None:
        return None
    fraction, whole = math.modf(seconds(name, span))
    return {"seconds": int(whole), "nanos": int(fraction * 1e9)}


def moment(name: str, point: Moment | None) -> v1.Moment | None:
    if point is None:
        return None
    if isinstance(point, timedelta):
        point = datetime.now(timezone.utc) - point
    if isinstance(point, datetime):
        # A time without a zone is local, as it is for `datetime` itself.
        fraction, whole = math.modf(max(point.timestamp(), 0))
        return v1.Moment(time={"seconds": int(whole), "nanos": int(fraction * 1e6) * 1000})
    if not isinstance(point, int):
        kind = type(point).__name__
        raise TypeError(f"{name} must be a revision, a datetime or a timedelta, not {kind}")
    return v1.Moment(revision=point)


def _words(enum: EnumDescriptor) -> dict[int, str]:
    """Names each value as the command line's JSON does: `EVENT_KIND_APPEND` is `append`."""
    prefix = enum.values_by_number[0].name.removesuffix("UNSPECIFIED")
    values = [each for each in enum.values if each.number]
    return {each.number: each.name.removeprefix(prefix).lower() for each in values}


def enum(name: str, word: str | None) -> str | None:
    """Returns the protocol's name for a word of the enum with this name."""
    descriptor = v1.DESCRIPTOR.enum_types_by_name[name]
    names = {each: descriptor.values_by_number[n].name for n, each in _words(descriptor).items()}
    if word is not None and word not in names:
        raise Invalid(f"{word!r} is not one of {', '.join(names)}")
    return None if word is None else str(names[word])


def decode(reply: type[M], body: bytes | None) -> M:
    """Parses a call's reply, which is `None` if the channel closed before it came."""
    if body is None:
        raise OutcomeUnknown("the call was cut off: its reply was dropped")
    return reply.FromString(body)


def read(record: type[R], message: Message, **others: object) -> R:
    """Fills a record from `others`, and from the message's fields of the same names.

    A record's field that has another name in the protocol keeps it in its metadata, as `wire`.
    """
    readers = _readers(typing.cast(type, record), message.DESCRIPTOR, frozenset(others))
    return record(**{name: reader(message) for name, reader in readers.items()}, **others)


def read_all(record: type[R], messages: Iterable[Message]) -> list[R]:
    return [read(record, message) for message in messages]


@functools.cache
def _readers(
    record: type, message: Descriptor, given: frozenset[str]
) -> dict[str, Callable[[Message], object]]:
    hints, fields = typing.get_type_hints(record), message.fields_by_name
    return {
        field.name: _reader(hints[field.name], fields[field.metadata.get("wire", field.name)])
        for field in dataclasses.fields(record)
        if field.name not in given
    }


def _reader(hint: Any, field: FieldDescriptor) -> Callable[[Message], object]:
    """Returns a function that reads one field of a message, as the type `hint`."""
    name = field.name
    parts = typing.get_args(hint)
    if typing.get_origin(hint) is dict:
        return lambda message: dict(getattr(message, name))
    if typing.get_origin(hint) is tuple:
        convert = _converter(parts[0], field)
        return lambda message: tuple(map(convert, getattr(message, name)))
    if type(None) not in parts:
        convert = _converter(hint, field)
        return lambda message: convert(getattr(message, name))
    convert = _converter(parts[0], field)
    if field.has_presence:
        return lambda message: convert(getattr(message, name)) if message.HasField(name) else None
    # The protocol cannot tell this field's empty value from no value, so both become `None`.
    return lambda message: convert(value) if (value := getattr(message, name)) else None


def _converter(hint: Any, field: FieldDescriptor) -> Callable[[Any], object]:
    if field.enum_type:
        words = _words(field.enum_type)
        return lambda number: words.get(number, "unknown")
    if not field.message_type:
        return lambda value: value
    if field.message_type.name == "Duration":
        return lambda span: span.ToNanoseconds() / 1e9
    if field.message_type.name == "Timestamp":
        return lambda time: time.ToDatetime().replace(tzinfo=timezone.utc)
    return functools.partial(read, hint)

"""Reads a client's settings, and copies and pickles the client.

Both clients and every class of calls derive from `Client`. Its whole state is one `Caller`. Making
a client checks its settings but connects to nothing, so a client can be made before its daemon.
"""

from __future__ import annotations

import dataclasses
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from memhold import _profile, _token, _wire
from memhold._caller import Caller
from memhold._connection import Connection
from memhold._fences import Fences
from memhold._io_mode import IoMode
from memhold._refusal import Invalid
from memhold._route import Address, Route, read_authorities
from memhold._wire import Seconds

if TYPE_CHECKING:
    from typing_extensions import Self

_RETRY_SECONDS = 30
_UNITS = {
    **dict.fromkeys(["ns", "nsec"], 1e-9),
    **dict.fromkeys(["us", "usec"], 1e-6),
    **dict.fromkeys(["ms", "msec", "millis"], 1e-3),
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600),
    **dict.fromkeys(["d", "day", "days"], 86400),
    **dict.fromkeys(["w", "week", "weeks"], 7 * 86400),
}


def retry_from_env() -> float:
    """Reads a duration as the command line does: `500ms`, `1m 30s`, or bare seconds."""
    text = os.environ.get("MEMHOLD_RETRY_FOR", "").strip()
    if not text:
        return _RETRY_SECONDS
    number = r"\d+(?:\.\d+)?"
    if re.fullmatch(number, text):
        return float(text)
    part = re.compile(rf"({number})\s*({'|'.join(_UNITS)})(?![a-z])\s*")
    if part.sub("", text):
        hint = "write a duration as 500ms, 30s, 5m, 8h or 2d"
        raise Invalid(f"MEMHOLD_RETRY_FOR is {text!r}, which is not a duration", hint=hint)
    return sum(float(count) * _UNITS[unit] for count, unit in part.findall(text))


def _choose_token(token: str | None, file: str | os.PathLike[str] | None) -> str | None:
    if token is not None and file is not None:
        raise TypeError("give token or token_file, not both")
    if token is not None:
        return _token.parse(_wire.text("token", token), "the token")
    if file is not None:
        return _token.read(file)
    from_env = os.environ.get("MEMHOLD_TOKEN")
    return None if from_env is None else _token.parse(from_env, "MEMHOLD_TOKEN")


class Client:
    """The base of `Memory` and `AsyncMemory`."""

    _IO_MODE: ClassVar[IoMode]

    def __init__(
        self,
        address: str | None = None,
        *,
        data: str | os.PathLike[str] | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        token: str | None = None,
        token_file: str | os.PathLike[str] | None = None,
        session: str | None = None,
        act_as: str | None = None,
        retry_for: Seconds | None = None,
    ) -> None:
        """Checks the settings. The first call connects.

        What is not given comes from `MEMHOLD_ADDR`, `MEMHOLD_DATA`, `MEMHOLD_CA_FILE`,
        `MEMHOLD_TOKEN`, `MEMHOLD_SESSION`, `MEMHOLD_AS` and `MEMHOLD_RETRY_FOR`. With no address
        the client looks in the data folder. With no token it uses that folder's admin token, which
        it sends only to the daemon that is serving that folder. The profile that `memhold join`
        saved goes before both, unless an address or a data folder is given.
        """
        env = {name: value.strip() for name, value in os.environ.items()}
        address, data = address or env.get("MEMHOLD_ADDR"), data or env.get("MEMHOLD_DATA")
        ca_file = ca_file or env.get("MEMHOLD_CA_FILE")
        route = Route(
            tuple(map(Address.parse, _wire.text("address", address).split(","))) if address else (),
            Path(data).absolute() if data else None,
            _choose_token(token, token_file),
            read_authorities(ca_file) if ca_file else None,
        )
        act_as = env.get("MEMHOLD_AS") if act_as is None else _wire.text("act_as", act_as)
        if act_as == "":
            hint = "name an agent in act_as or MEMHOLD_AS, or leave both unset"
            raise Invalid("the agent to act as is empty", hint=hint)
        session = _wire.text(
            "session", env.get("MEMHOLD_SESSION", "") if session is None else session
        )
        retry = _wire.seconds("retry_for", retry_from_env() if retry_for is None else retry_for)
        self.__setstate__((_profile.complete(route), session, act_as, retry))

    @classmethod
    def _of(cls, caller: Caller, **changes: Any) -> Self:
        client = cls.__new__(cls)
        client._caller = dataclasses.replace(caller, **changes) if changes else caller
        return client

    @classmethod
    def _at(cls, route: Route, retry_for: Seconds | None = None) -> Self:
        """Makes a client that takes nothing from the environment or the profile."""
        retry = _wire.seconds("retry_for", _RETRY_SECONDS if retry_for is None else retry_for)
        fences = Fences(inherits=False)
        return cls._of(Caller(Connection(route), fences, cls._IO_MODE, None, None, retry))

    def with_session(self, label: str) -> Self:
        """Returns a client for the same agent and connection, under another session label."""
        return self._of(self._caller, session=_wire.text("label", label))

    def with_retry_for(self, retry_for: Seconds) -> Self:
        """Returns a client that keeps trying for this long while the daemon is away or busy."""
        return self._of(self._caller, retry_for=_wire.seconds("retry_for", retry_for))

    def close(self) -> None:
        """Closes the connection now, and not when the client is collected. A call opens another."""
        self._caller.connection.close()

    def __getstate__(self) -> tuple[Route, str | None, str | None, float]:
        """A pickle holds the settings, with any token that was given. It holds no lease."""
        caller = self._caller
        return caller.connection.route, caller.session, caller.act_as, caller.retry_for

    def __setstate__(self, state: tuple[Route, str | None, str | None, float]) -> None:
        self._caller = Caller(Connection(state[0]), Fences(), self._IO_MODE, *state[1:])

    def __repr__(self) -> str:
        route = self._caller.connection.route
        place = ",".join(map(str, route.addresses)) or route.data or "the default data folder"
        return f"<{type(self).__name__} at {place}>"

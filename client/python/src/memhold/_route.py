"""Decides where to connect, and with which token.

`Client` builds a `Route` from its settings, and `Connection` consults it before every try. A data
folder's admin token is sent only to the daemon that is serving that folder at that moment.
"""

import os
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from memhold import _token
from memhold._refusal import Invalid, Unauthenticated, Unavailable


class Address(NamedTuple):
    scheme: str
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        text = text.strip()
        try:
            url = urlsplit(text if "://" in text else f"http://{text}")
            has_more = url.path.strip("/") or url.query or url.fragment or "@" in url.netloc
            port = 443 if url.port is None and url.scheme == "https" else url.port
            if (
                url.scheme in ("http", "https")
                and url.hostname
                and port is not None
                and not has_more
            ):
                return cls(url.scheme, url.hostname, port)
        except ValueError:
            pass
        hint = "write it as HOST:PORT, http://HOST:PORT or https://HOST:PORT"
        raise Invalid(f"{text!r} is not a daemon's address", hint=hint)

    @property
    def authority(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_local(self) -> bool:
        return self.host in ("localhost", "127.0.0.1", "::1")

    def is_name_of(self, own: "Address") -> bool:
        is_loopback = own.host in ("127.0.0.1", "::1")
        return self == own or (is_loopback and self == own._replace(host="localhost"))

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}"


DEFAULT_ADDRESS = Address("http", "127.0.0.1", 7411)


def default_data_folder() -> Path:
    if sys.platform == "darwin":
        return Path.home() / "Library/Application Support/memhold"
    chosen = Path(os.environ.get("XDG_DATA_HOME", ""))
    return (chosen if chosen.is_absolute() else Path.home() / ".local/share") / "memhold"


def served_address(data: Path) -> Address:
    """Returns the address of the daemon that is serving a data folder.

    The daemon locks its address file. An unlocked one is stale, and its port may be anyone's.
    """
    hint = "start one with `memhold serve`, or give another's address and a token"
    try:
        import fcntl  # Windows has no daemon, but can call one.

        with (data / "address").open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return Address.parse(file.read())
    except (FileNotFoundError, ImportError):
        pass
    except OSError as error:
        hint = "give the daemon's address and a token"
        raise Unavailable(f"cannot look in {data}: {error.strerror}", hint=hint) from None
    raise Unavailable(f"no daemon is serving {data}", hint=hint)


def read_authorities(file: str | os.PathLike[str]) -> bytes:
    hint = "name the file with the certificate of the daemon's authority"
    try:
        certificates = Path(file).read_bytes().removeprefix(b"\xef\xbb\xbf")
    except OSError as error:
        raise Invalid(f"cannot use {file}: {error.strerror}", hint=hint) from None
    if b"-----BEGIN CERTIFICATE-----" not in certificates:
        raise Invalid(f"cannot use {file}: it holds no certificate in PEM form", hint=hint)
    return certificates


@dataclass(frozen=True)
class Route:
    """The settings that the user gave for reaching a daemon. The data folder supplies the rest."""

    addresses: tuple[Address, ...]
    data: Path | None
    token: str | None = field(repr=False)
    authorities: bytes | None = field(repr=False)
    """These certificates, in PEM form, are trusted in place of gRPC's own list."""

    def find(self) -> tuple[Address, ...]:
        """Returns the addresses that may be sent the token now.

        Ask before every try. A channel reconnects by itself, to whatever has taken the port of a
        daemon that stopped, and a daemon on port 0 comes back on another.
        """
        if self.token and self.addresses:
            return self.addresses
        data = self.data or default_data_folder()
        try:
            own = served_address(data)
        except Unavailable:
            if self.token and not self.data:
                return (DEFAULT_ADDRESS,)
            if not self.addresses or os.path.exists(data / "admin.token"):
                raise
        else:
            if not self.addresses or any(given.is_name_of(own) for given in self.addresses):
                return (own,)
        raise Unauthenticated(
            f"no token was given, and the admin token in {data} is only for that folder's daemon",
            hint="give a token for this address, or name this daemon's data folder",
        )

    def authorization(self) -> str:
        token = self.token or _token.read((self.data or default_data_folder()) / "admin.token")
        return f"Bearer {token}"

"""Reads and writes the profile, which has a team's addresses and one member's token.

The command line uses the same file, so either can join for both.
"""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from memhold import _token
from memhold._files import Staged
from memhold._refusal import Invalid
from memhold._route import Address, Route

_FORMAT = 1


@dataclass(frozen=True)
class Profile:
    agent: str
    addresses: tuple[Address, ...]
    authorities: bytes | None = field(repr=False)
    token: str = field(repr=False)

    @classmethod
    def of(cls, fields: dict[str, Any], origin: str) -> "Profile":
        addresses = tuple(map(Address.parse, fields["addresses"]))
        # A route without an address would send the token to this machine's own daemon.
        if not addresses:
            raise ValueError("it has no address")
        authorities = (fields.get("authority") or "").encode() or None
        token = _token.parse(fields["token"], origin)
        return cls(fields.get("agent", ""), addresses, authorities, token)

    @property
    def route(self) -> Route:
        return Route(self.addresses, None, self.token, self.authorities)

    def save(self, file: Path) -> None:
        """Durably writes a file that only this user can read, in place of any that is there."""
        fields = {
            "format": _FORMAT,
            "agent": self.agent,
            "addresses": list(map(str, self.addresses)),
            "authority": self.authorities.decode() if self.authorities else None,
            "token": self.token,
        }
        for folder in reversed(file.parents):
            if not folder.exists():
                folder.mkdir(mode=0o700, exist_ok=True)
        with Staged(file) as staged:
            staged.file.write(json.dumps(fields, indent=2).encode())
            staged.publish(replace=True)


def file() -> Path:
    chosen = os.environ.get("XDG_CONFIG_HOME", "")
    folder = chosen if os.path.isabs(chosen) else os.path.expanduser("~/.config")
    named = os.environ.get("MEMHOLD_PROFILE", "").strip()
    return Path(named or os.path.join(folder, "memhold", "profile.json"))


def load(file: Path) -> Profile | None:
    """A profile that cannot be read is an error, so that no slip sends notes to another store."""
    if not os.path.exists(file):
        return None
    try:
        saved = json.loads(file.read_text(encoding="utf-8-sig"))
        if saved["format"] > _FORMAT:
            raise Invalid(f"a later memhold wrote {file}", hint="upgrade memhold")
        return Profile.of(saved, str(file))
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        hint = "correct the file, or delete it and join again"
        raise Invalid(f"the profile {file} is unreadable: {error}", hint=hint) from None


def complete(route: Route) -> Route:
    """Fills a route in from the user's profile, unless it names a daemon itself."""
    if route.addresses or route.data or not (saved := load(file())):
        return route
    token, authorities = route.token or saved.token, route.authorities or saved.authorities
    return Route(saved.addresses, None, token, authorities)

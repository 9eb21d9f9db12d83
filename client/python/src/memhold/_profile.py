"""Reads the profile that `memhold join` saves, with a team's addresses and one member's token."""

import json
import os
from pathlib import Path

from memhold import _token
from memhold._refusal import Invalid
from memhold._route import Address, Route

_FORMAT = 1


def _file() -> str:
    chosen = os.environ.get("XDG_CONFIG_HOME", "")
    folder = chosen if os.path.isabs(chosen) else os.path.expanduser("~/.config")
    named = os.environ.get("MEMHOLD_PROFILE", "").strip()
    return named or os.path.join(folder, "memhold", "profile.json")


def complete(route: Route) -> Route:
    """Fills a route in from the user's profile, unless it names a daemon itself.

    A profile that cannot be read is an error, so that notes never go to another store by a slip.
    """
    file = _file()
    if route.addresses or route.data or not os.path.exists(file):
        return route
    try:
        saved = json.loads(Path(file).read_text(encoding="utf-8-sig"))
        if saved["format"] > _FORMAT:
            raise Invalid(f"a later memhold wrote {file}", hint="upgrade memhold")
        addresses = tuple(map(Address.parse, saved["addresses"]))
        token = _token.parse(saved["token"], file)
        authorities = (saved.get("authority") or "").encode() or None
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        hint = "correct the file, or delete it and join again"
        raise Invalid(f"the profile {file} is unreadable: {error}", hint=hint) from None
    return Route(addresses, None, route.token or token, route.authorities or authorities)

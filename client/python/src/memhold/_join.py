"""Spends an invitation and saves the member's profile, for `Memory.join` and `AsyncMemory.join`.

The member's token is on disk before the code is spent, in the file where `memhold join` keeps it.
So after any failure, either of the two can go on with the same code.
"""

import dataclasses
import os
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from memhold import _files, _invitation, _profile, _token, _wire
from memhold._caller import Caller
from memhold._client import Client, retry_from_env
from memhold._generated import v1
from memhold._profile import Profile
from memhold._refusal import Exists, Invalid, OutcomeUnknown, Refusal, Unauthenticated
from memhold._wire import Seconds

C = TypeVar("C", bound=Client)


async def join(kind: type[C], code: str, replace: bool, retry_for: Seconds | None) -> C:
    invitation, file = _invitation.parse(_wire.text("code", code)), _profile.file().absolute()
    if os.path.isdir(file):
        raise Invalid(f"the profile {file} is a folder", hint="name a file with MEMHOLD_PROFILE")
    if not replace and (old := _profile.load(file)):
        message = f"you have already joined {', '.join(map(str, old.addresses))} as {old.agent}"
        hint = "give replace=True, or keep both by naming another file with MEMHOLD_PROFILE"
        raise Exists(message, hint=hint)
    pending = file.with_suffix(".joining")
    profile = dataclasses.replace(invitation, token=_token_for(invitation, pending))
    retry_for = retry_from_env() if retry_for is None else retry_for
    invited, member = kind._at(invitation.route, retry_for), kind._at(profile.route, retry_for)
    try:
        await kind._IO_MODE.run(partial(profile.save, pending))
        await _spend(invited._caller, member._caller, profile.token)
        os.replace(pending, file)
        _files.sync_folder(file.parent)
    except OSError as error:
        hint = "name another file with MEMHOLD_PROFILE"
        raise Refusal(f"cannot write {file}: {error.strerror}", hint=hint) from None
    finally:
        invited.close()
    for name in ("MEMHOLD_ADDR", "MEMHOLD_DATA", "MEMHOLD_TOKEN"):
        if os.environ.get(name, "").strip():
            message = f"{name} is set, and goes before the profile for later clients"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
    return member


def _token_for(invitation: Profile, pending: Path) -> str:
    """Returns the token of an earlier try to join as the same member, or else a new one."""
    with suppress(Refusal):
        earlier = _profile.load(pending)
        member = (invitation.agent, invitation.addresses)
        if earlier and (earlier.agent, earlier.addresses) == member:
            return earlier.token
    return _token.generate()


async def _spend(invited: Caller, member: Caller, token: str) -> None:
    try:
        await invited.write(v1.JoinRequest(token_sha256=_token.sha256(token)), v1.JoinResponse)
    except (Unauthenticated, OutcomeUnknown) as why:
        # An earlier try may have spent the invitation, and then the token works.
        try:
            await member.read(v1.GetStatusRequest(), v1.GetStatusResponse)
        except Refusal:
            if isinstance(why, OutcomeUnknown):
                why.hint = "join again with the same code"
            raise why from None

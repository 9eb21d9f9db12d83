"""The calls on agents, their grants and their tokens, which are part of `AsyncMemory`.

A new token is made here, in the client. The request that adds it holds only its hash, so the daemon
cannot give a token out again.
"""

from collections.abc import Mapping, Sequence
from typing import Literal

from memhold import _invitation, _listing, _token, _wire
from memhold._client import Client
from memhold._connection import Channel
from memhold._generated import v1

# Pickles from release 0.1.0 look here for the records that this module does not use.
from memhold._generated.records import Agent, Daemon, Grant, Retirement, Status  # noqa: F401
from memhold._listing import AsyncListing
from memhold._owner import Beneath
from memhold._route import Address
from memhold._wire import Seconds

Level = Literal["none", "read", "propose", "write", "manage"]


def _grants(levels: Mapping[str, Level | None]) -> list[v1.Grant]:
    return [
        v1.Grant(folder=_wire.text("folder", folder), level=_wire.enum("Level", level))
        for folder, level in levels.items()
        if level is not None
    ]


class Agents(Client):
    async def status(self) -> Status:
        """Returns the daemon's revision, and the agent that the client acts as."""
        reply = await self._caller.read(v1.GetStatusRequest(), v1.GetStatusResponse)
        return _wire.read(Status, reply)

    async def console_link(self) -> str:
        """Returns a secret URL that signs one browser in as the caller, within five minutes."""

        # The link works only at the daemon that made it.
        async def attempt(channel: Channel) -> str:
            request = v1.CreateSignInRequest()
            reply = await self._caller.send(channel, request, v1.CreateSignInResponse)
            return f"{channel.address}{reply.path}"

        return await self._caller.repeat(attempt)

    async def add_agent(
        self,
        name: str,
        *,
        grants: Mapping[str, Level] | None = None,
        scratchpad: bool = True,
        ttl: Seconds | None = None,
        token_ttl: Seconds | None = None,
    ) -> str:
        """For a manager: adds an agent and returns its token, which the daemon does not keep.

        `grants` maps folders to levels. By default the agent also has `propose` on the root, and
        owns `agents/NAME/`. After `ttl` the daemon retires it, to the caller.
        """
        token = _token.generate()
        request = v1.AddAgentRequest(
            name=_wire.text("name", name),
            token_sha256=_token.sha256(token),
            token_ttl=_wire.duration("token_ttl", token_ttl),
            grants=_grants(grants or {}),
            no_scratchpad=not scratchpad,
            ttl=_wire.duration("ttl", ttl),
        )
        await self._caller.write(request, v1.AddAgentResponse)
        return token

    async def invite(
        self,
        name: str,
        *,
        grants: Mapping[str, Level] | None = None,
        ttl: Seconds | None = None,
        addresses: Sequence[str] = (),
    ) -> str:
        """For a manager: adds a member, and returns the secret code for `memhold join`.

        The code works once, for seven days or `ttl`. It carries `addresses`, or else this client's
        own. If those are on this machine, it carries the ones that the daemon knows.
        """
        if isinstance(addresses, str):
            raise TypeError("addresses is a list of URLs, not one string")
        route, secret = self._caller.connection.route, _token.generate()
        urls = [Address.parse(_wire.text("address", each)) for each in addresses]
        urls = urls or [each for each in route.addresses if not each.is_local]
        request = v1.InviteRequest(
            name=_wire.text("name", name),
            invitation_sha256=_token.sha256(secret),
            ttl=_wire.duration("ttl", ttl),
            grants=_grants(grants or {}),
        )
        reply = await self._caller.write(request, v1.InviteResponse)
        authority = _invitation.certificates(route.authorities or b"") or reply.authority
        return _invitation.code(secret, name, list(map(str, urls or reply.addresses)), authority)

    async def agent(self, name: str) -> Agent:
        """Returns one agent, even a retired one. Only a manager can look at others."""
        request = v1.GetAgentRequest(name=_wire.text("name", name))
        return _wire.read(Agent, (await self._caller.read(request, v1.GetAgentResponse)).agent)

    async def agents(self, *, all: bool = False) -> AsyncListing[Agent]:
        """Lists every agent for a manager. Any other caller sees only itself."""
        request = v1.ListAgentsRequest(all=all)
        return await _listing.start(self._caller, request, "agents", Agent)

    async def set_grants(
        self, name: str, grants: Mapping[str, Level | None], *, beneath: Beneath | None = None
    ) -> int:
        """Sets these folders' levels, all or none. `None` removes a grant; `"none"` hides a folder.

        `beneath` says what becomes of what the agent owns in a folder that is hidden from it.
        """
        request = v1.SetGrantsRequest(
            name=_wire.text("name", name),
            grants=_grants(grants),
            remove=[folder for folder, level in grants.items() if level is None],
            beneath=_wire.enum("Beneath", beneath),
        )
        return (await self._caller.write(request, v1.SetGrantsResponse)).revision

    async def add_token(self, name: str, *, token_ttl: Seconds | None = None) -> str:
        """Gives an agent one more token."""
        return await self._new_token(name, token_ttl, revoke_others=False)

    async def rotate_token(self, name: str, *, token_ttl: Seconds | None = None) -> str:
        """Gives an agent a new token, and ends its others."""
        return await self._new_token(name, token_ttl, revoke_others=True)

    async def _new_token(self, name: str, ttl: Seconds | None, *, revoke_others: bool) -> str:
        token = _token.generate()
        request = v1.AddTokenRequest(
            name=_wire.text("name", name),
            token_sha256=_token.sha256(token),
            token_ttl=_wire.duration("ttl", ttl),
            revoke_others=revoke_others,
        )
        await self._caller.write(request, v1.AddTokenResponse)
        return token

    async def renew_token(self, name: str, token: str, *, token_ttl: Seconds) -> None:
        """Makes a token that expires last for `token_ttl` from now.

        Renewing a short-lived token again and again lets it end soon after its renewer does.
        """
        request = v1.RenewTokenRequest(
            name=_wire.text("name", name),
            token_sha256=_token.sha256(_token.parse(_wire.text("token", token), "the token")),
            token_ttl=_wire.duration("token_ttl", token_ttl),
        )
        await self._caller.write(request, v1.RenewTokenResponse)

    async def revoke_tokens(self, name: str, *, only: str | None = None) -> int:
        """Ends all of an agent's tokens, or only this one. Its pages stay its own."""
        request = v1.RevokeTokensRequest(
            name=_wire.text("name", name),
            token_sha256=None if only is None else _token.sha256(_token.parse(only, "the token")),
        )
        return (await self._caller.write(request, v1.RevokeTokensResponse)).revision

    async def retire_agent(self, name: str, *, to: str, lock_out: bool = False) -> int:
        """Ends an agent's tokens, grants and leases, and hands what it owns to another.

        Its private folders go to admin. The agents that it added go on working or, with `lock_out`,
        keep only what they own.
        """
        request = v1.RetireAgentRequest(
            name=_wire.text("name", name), to=_wire.text("to", to), lock_out=lock_out
        )
        return (await self._caller.write(request, v1.RetireAgentResponse)).revision

    async def preview_retirement(self, name: str, *, to: str, lock_out: bool = False) -> Retirement:
        """Says what `retire_agent` would do, and changes nothing."""
        request = v1.PreviewRetirementRequest(
            name=_wire.text("name", name), to=_wire.text("to", to), lock_out=lock_out
        )
        reply = await self._caller.read(request, v1.PreviewRetirementResponse)
        return _wire.read(Retirement, reply)

    async def adopt_agent(self, name: str, *, by: str) -> int:
        """For admin: gives an agent another parent, whose rights then bound its own."""
        request = v1.AdoptAgentRequest(name=_wire.text("name", name), parent=_wire.text("by", by))
        return (await self._caller.write(request, v1.AdoptAgentResponse)).revision

"""The calls on sources, which are part of `AsyncMemory`.

A source is a transcript or a document that evidence can quote, and it only grows. Each chunk of an
upload names the digest of all that came before it, so no turn is added twice. `_split` must work
that digest out just as the daemon does.
"""

import hashlib
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from itertools import islice

from memhold import _listing, _wire
from memhold._client import Client
from memhold._generated import v1
from memhold._generated.records import Source
from memhold._listing import AsyncListing
from memhold._refusal import Conflict, Invalid, NotFound

# This many characters always fit in a turn, even at four bytes each.
_TURN_CHARACTERS = 64 << 10
_CHUNK_BYTES = 1 << 20
_CHUNK_TURNS = 1000


@dataclass(frozen=True)
class Turn:
    """One message, tool call or result, or part of a document."""

    kind: str
    """It is `user`, `assistant`, `thinking`, `system`, `call`, `result` or `document`."""
    text: str
    _: KW_ONLY
    tool: str | None = None
    call: str | None = None
    """A call and its result share this id."""
    time: str | None = None
    """The time is kept as the transcript writes it."""
    continues: bool = False
    """It goes on with the text of the turn before."""


@dataclass(frozen=True, kw_only=True)
class SourceTurn:
    """A turn, with its source and its place there."""

    source: int
    number: int
    """Turns are counted from 0."""
    turn: Turn


def _parts(text: str) -> Iterator[str]:
    """Cuts a long text, at white space if it can: the daemon could not mask a key cut in two."""
    start = 0
    while len(text) - start > _TURN_CHARACTERS:
        end = start + _TURN_CHARACTERS
        end = max(text.rfind(space, end - 1024, end) for space in " \n") + 1 or end
        yield text[start:end]
        start = end
    yield text[start:]


def _split(turns: Iterable[Turn]) -> Iterator[tuple[v1.Turn, int]]:
    """Yields turns that fit the limit, each with the digest of the source up to it."""
    digest = bytes(8)
    for turn in turns:
        kind, text = _wire.enum("TurnKind", turn.kind), _wire.text("a turn's text", turn.text)
        for at, part in enumerate(_parts(text)):
            digest = hashlib.sha256(digest + f"{turn.kind}\0{part}".encode()).digest()[:8]
            message = v1.Turn(
                kind=kind,
                text=part,
                tool=turn.tool,
                call=turn.call,
                time=turn.time,
                continues=turn.continues or at > 0,
            )
            yield message, int.from_bytes(digest, "big")


def _chunks(turns: Iterable[v1.Turn]) -> Iterator[list[v1.Turn]]:
    """Groups turns into chunks that each fit in one request."""
    chunk: list[v1.Turn] = []
    size = 0
    for turn in turns:
        if len(chunk) == _CHUNK_TURNS or size + turn.ByteSize() > _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
        chunk.append(turn)
        size += turn.ByteSize()
    if chunk:
        yield chunk


class Sources(Client):
    async def add_source(
        self, name: str, turns: Iterable[Turn], *, format: str = "chat", session: str = ""
    ) -> Source:
        """Uploads a transcript or a document as one of the caller's sources.

        Give all its turns each time: only the new ones are sent. A source only grows, so it is a
        `Conflict` if those that it has are not the first of these.
        """
        own = v1.GetSourceRequest(source=_wire.text("name", name), own=True)
        try:
            source = (await self._caller.read(own, v1.GetSourceResponse)).source
        except NotFound:
            source = v1.Source()
        rest = _split(turns)
        # This takes the turns that the source already has out of `rest`.
        last = deque(islice(rest, source.turns), maxlen=1)
        if source.digest != (last[0][1] if last else 0):
            hint = "a source only grows: give these turns another name"
            raise Conflict(f"the source {name} has other turns", hint=hint)
        for chunk in _chunks(turn for turn, _ in rest):
            request = v1.AppendSourceRequest(
                name=name,
                format=format,
                session=session,
                previous_digest=source.digest,
                turns=chunk,
            )
            source = (await self._caller.write(request, v1.AppendSourceResponse)).source
        if not source.id:
            raise Invalid(f"the source {name} has no turns")
        return _wire.read(Source, source)

    async def share_source(
        self, id: int, *, readers: Iterable[str] = (), public: bool = False
    ) -> Source:
        """Lets these agents read a source, or with `public` all, in place of whoever could."""
        request = v1.ShareSourceRequest(
            id=id, readers=_wire.several("readers", readers), public=public
        )
        reply = await self._caller.write(request, v1.ShareSourceResponse)
        return _wire.read(Source, reply.source)

    async def source(self, source: int | str) -> Source:
        """Returns one source, by its id or its name."""
        request = v1.GetSourceRequest(source=str(source))
        return _wire.read(Source, (await self._caller.read(request, v1.GetSourceResponse)).source)

    async def sources(self) -> AsyncListing[Source]:
        """Lists the sources that the caller may read, oldest first."""
        request = v1.ListSourcesRequest()
        return await _listing.start(self._caller, request, "sources", Source)

    async def turns(self, source: int | str, *, first: int = 0) -> AsyncListing[SourceTurn]:
        """Lists a source's turns, from the one numbered `first` on."""
        request = v1.ListTurnsRequest(source=str(source), cursor=str(first))
        return await _listing.start(self._caller, request, "turns", SourceTurn)

    async def search_sources(
        self, query: str, *, source: int | str = ""
    ) -> AsyncListing[SourceTurn]:
        """Lists the turns that hold every word and quoted phrase, each cut to a snippet."""
        request = v1.SearchSourcesRequest(query=_wire.text("query", query), source=str(source))
        return await _listing.start(self._caller, request, "turns", SourceTurn)

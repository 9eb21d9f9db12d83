"""The call that says which version brought each line of a page, which is part of `AsyncMemory`."""

import re
from dataclasses import dataclass
from itertools import islice

from memhold import _wire
from memhold._generated import v1
from memhold._generated.records import Event
from memhold._page import Pages


@dataclass(frozen=True, kw_only=True)
class BlameLine:
    """A line of a page, and the version that brought it."""

    text: str
    """The text has no line ending."""
    event: Event
    written: Event | None
    """If `event` is a revert or an undo that put the line back, this version first brought it."""
    approximate: bool
    """The version is a guess: text before it is erased, or equal lines could not be told apart."""


class Blames(Pages):
    async def blame(self, path: str, *, at: int | None = None) -> list[BlameLine]:
        """Returns a page's lines, now or at a revision, each with the version that brought it."""
        page = await self.get(path, at=at)
        # `splitlines` would also split at characters that do not end a line for the daemon.
        texts = iter(re.split(r"\r?\n", page.content))
        request = v1.BlameRequest(path=page.path, at=page.revision, first_line=1)
        lines: list[BlameLine] = []
        while request.first_line:
            reply = await self._caller.read(request, v1.BlameResponse)
            request.first_line = reply.next_line
            for part in reply.ranges:
                event = _wire.read(Event, part.event)
                written = _wire.read(Event, part.written) if part.HasField("written") else None
                lines += (
                    BlameLine(text=text, event=event, written=written, approximate=part.approximate)
                    for text in islice(texts, part.line_count)
                )
        return lines

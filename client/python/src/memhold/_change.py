"""`Change`, which describes one change to one page.

A change is immutable and belongs to no client, so it can be pickled and sent again. `_commit` and
`_proposal` turn it into the protocol's message, and only a commit adds the client's fences to it.
"""

from dataclasses import dataclass, field
from typing import Any

from memhold import _wire
from memhold._fences import Fences
from memhold._generated import v1
from memhold._refusal import Invalid

Base = int | str
"""A base names the version that a change was made from, by its revision or its SHA-256."""


@dataclass(frozen=True)
class Change:
    """One change to one page. Each states what it assumes: there is no blind overwrite.

    Make one with the class methods. A `base` is the page's revision, or its content's SHA-256.
    """

    path: str
    _fields: dict[str, Any] = field(repr=False, hash=False)

    @classmethod
    def _new(cls, path: str, base: Base | None, **kind: dict[str, object]) -> "Change":
        fields: dict[str, Any] = kind
        if isinstance(base, str):
            fields["base_sha256"] = base
        elif isinstance(base, int) and not isinstance(base, bool):
            if not 0 < base < 2**53:
                raise Invalid(f"the base {base} is not a revision", hint="read the page for one")
            fields["base_revision"] = base
        elif base is not None:
            raise TypeError(f"base must be a revision or a SHA-256, not {type(base).__name__}")
        return cls(_wire.text("path", path), fields)

    @classmethod
    def create(cls, path: str, content: str) -> "Change":
        """Makes a page that does not exist."""
        return cls._new(path, None, create={"content": _wire.text("content", content)})

    @classmethod
    def replace(cls, path: str, content: str, *, base: Base) -> "Change":
        """Replaces a page's whole text."""
        return cls._new(path, base, replace={"content": _wire.text("content", content)})

    @classmethod
    def edit(cls, path: str, old: str, new: str, *, base: Base | None = None) -> "Change":
        """Replaces `old`, which must occur exactly once."""
        texts: dict[str, object]
        texts = {"old_text": _wire.text("old", old), "new_text": _wire.text("new", new)}
        return cls._new(path, base, edit=texts)

    @classmethod
    def append(
        cls,
        path: str,
        text: str,
        *,
        section: str | None = None,
        cite: int | str | None = None,
        base: Base | None = None,
    ) -> "Change":
        """Adds text on a new line, at the end or under a heading, making either if need be.

        With `cite`, the text must be a quote from the source with that id or name.
        """
        append: dict[str, object] = {
            "text": _wire.text("text", text),
            "section": _wire.text("section", section or ""),
            "cite": "" if cite is None else str(cite),
        }
        return cls._new(path, base, append=append)

    @classmethod
    def move(cls, path: str, to: str, *, base: Base) -> "Change":
        """Gives a page another path. It keeps its id and its history."""
        return cls._new(path, base, move={"to": _wire.text("to", to)})

    @classmethod
    def delete(cls, path: str, *, base: Base) -> "Change":
        """Removes a page. Its history stays."""
        return cls._new(path, base, delete={})

    @classmethod
    def revert(cls, path: str, to: int, *, base: Base) -> "Change":
        """Brings back the text of revision `to`. A deleted page's base is its deletion."""
        return cls._new(path, base, revert={"to_revision": to})

    def fence(self, fence: int) -> "Change":
        """Returns the same change with this fence, for a lease that another process holds."""
        return self._with(fence=fence)

    def to_fence(self, fence: int) -> "Change":
        """Returns the same move with the fence of the lease on its destination."""
        if "move" not in self._fields:
            raise Invalid("only a move has a destination", hint="give the page's own as `fence`")
        return self._with(move={**self._fields["move"], "to_fence": fence})

    def done(self) -> "Change":
        """Returns the same change, which also marks its claimed page's work done.

        It is for a script under `memhold pool work`. With a claim of your own, use `done_with`.
        """
        return self._with(done=True)

    def _with(self, **fields: object) -> "Change":
        return Change(self.path, {**self._fields, **fields})

    def _paths(self) -> list[str]:
        return [self.path, self._fields["move"]["to"]] if "move" in self._fields else [self.path]

    def _message(self, fences: Fences | None = None) -> v1.Change:
        message = v1.Change(path=self.path, **self._fields)
        if fences and not message.HasField("fence") and (fence := fences.of(self.path)):
            message.fence = fence
        lacks_fence = message.HasField("move") and not message.move.HasField("to_fence")
        if fences and lacks_fence and (fence := fences.of(message.move.to)):
            message.move.to_fence = fence
        return message

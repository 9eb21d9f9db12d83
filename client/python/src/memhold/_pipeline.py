"""The call that sends many commits on one stream, which is part of `AsyncMemory`.

Answers are matched to commits by tag. Each commit has its own request id, so after a cut the
unanswered ones are sent again on a new stream, and each takes effect once. A commit that may have
been applied is never reported as not applied.
"""

import copy
import time
from collections.abc import Iterable
from queue import SimpleQueue
from typing import Any

import grpc

from memhold import _wire
from memhold._caller import Caller, InDoubt, Write
from memhold._change import Change
from memhold._client import Client
from memhold._commit import Commit
from memhold._connection import Channel
from memhold._generated import v1
from memhold._generated.records import Committed
from memhold._refusal import Busy, OutcomeUnknown, Refusal, TooLarge, Unavailable, from_message
from memhold._stream import Stream

# These keep what is unanswered well within what the daemon lets one agent queue.
_WINDOW_COMMITS = 256
_WINDOW_BYTES = 4 << 20


class _Pipeline:
    def __init__(self, caller: Caller, commits: Iterable[Commit]) -> None:
        self._caller = caller
        self._outcomes: dict[int, Committed | Refusal] = {}
        self._unsettled: dict[int, Write] = {}
        self._has_advanced = False
        for tag, commit in enumerate(commits):
            try:
                self._unsettled[tag] = Write(commit._message(caller.fences), commit.request_id)
            except TooLarge as why:
                self._outcomes[tag] = why

    async def run(self) -> list[Committed | Refusal]:
        try:
            if self._unsettled:
                wait = max(write.wait for write in self._unsettled.values())
                await self._caller.retry(
                    self._attempt, InDoubt(), wait=wait, has_advanced=lambda: self._has_advanced
                )
        except Refusal as why:
            # The stream's doubt is not that of the commits that it never carried.
            unsent = Unavailable(why.message) if isinstance(why, OutcomeUnknown) else why
            for tag, write in self._unsettled.items():
                self._outcomes[tag] = write.outcome(why) if write.since else copy.copy(unsent)
        return [self._outcomes[tag] for tag in sorted(self._outcomes)]

    async def _attempt(self, channel: Channel) -> None:
        """Sends the unsettled commits in order, on one stream, until one has to be tried again."""
        self._has_advanced = False
        to_send: SimpleQueue[bytes | None] = SimpleQueue()
        method: Any = channel.grpc_channel.stream_stream(_wire.METHODS["CommitStreamRequest"])
        call = method(iter(to_send.get, None), metadata=self._caller.headers(channel))
        stream = Stream(self._caller, call)
        unsent = list(reversed(self._unsettled))
        # This says when each unanswered commit was sent, on both of `InDoubt`'s clocks.
        sent: dict[int, tuple[float, float]] = {}
        # The first commit goes alone, so that a refusal of the stream leaves no other in doubt.
        window, size, timeout = 1, 0, 0.0
        setback: Refusal | None = None
        try:
            while sent or (unsent and not setback):
                while unsent and not setback and len(sent) < window and size < _WINDOW_BYTES:
                    write = self._unsettled[tag := unsent.pop()]
                    sent[tag] = (time.monotonic(), time.time())
                    size, timeout = size + write.size, max(timeout, write.timeout)
                    request = v1.CommitStreamRequest(tag=tag, commit=write.next_try())
                    to_send.put(request.SerializeToString())
                if (body := await stream.next(timeout)) is None:
                    raise OutcomeUnknown("the commit stream ended")
                answer = v1.CommitStreamResponse.FromString(body)
                window, size = _WINDOW_COMMITS, size - self._unsettled[answer.tag].size
                setback = self._settle(answer, sent.pop(answer.tag)) or setback
        except grpc.RpcError as error:
            why = channel.refusal(error)
            if window == 1 and not isinstance(why, OutcomeUnknown):
                sent.clear()
            raise
        finally:
            to_send.put(None)
            stream.cancel()
            for tag, moment in sent.items():
                self._unsettled[tag].since = self._unsettled[tag].since or moment
        if setback:
            raise setback

    def _settle(self, answer: v1.CommitStreamResponse, sent: tuple[float, float]) -> Refusal | None:
        """Records a commit's outcome, or else returns the reason why it must be tried again."""
        write = self._unsettled[answer.tag]
        if answer.HasField("committed"):
            self._outcomes[answer.tag] = _wire.read(Committed, answer.committed)
        else:
            why = from_message(answer.refusal)
            if isinstance(why, OutcomeUnknown):
                write.since = write.since or sent
            if isinstance(why, Unavailable | OutcomeUnknown | Busy):
                return why
            self._outcomes[answer.tag] = write.outcome(why)
        del self._unsettled[answer.tag]
        self._has_advanced = True
        return None


def _as_commit(given: Commit | Change) -> Commit:
    if not isinstance(given, Commit | Change):
        raise TypeError(f"each commit must be a Commit or a Change, not {type(given).__name__}")
    return given if isinstance(given, Commit) else Commit([given])


class Pipelines(Client):
    async def commit_each(self, commits: Iterable[Commit | Change]) -> list[Committed | Refusal]:
        """Sends many commits without waiting for each, and returns their outcomes in order.

        A change stands for a commit of its own. A refusal is returned, not raised, and does not
        stop the others. If the daemon stays away, the commits that are left get `Unavailable`, or
        `OutcomeUnknown` if they may have been applied.

        Commits are decided in order, but others may pass one that waits for a lease or that a busy
        daemon turned away at first.
        """
        return await _Pipeline(self._caller, map(_as_commit, commits)).run()

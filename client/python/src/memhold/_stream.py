"""Reads the replies of a call that has many, for the audit log, backups and pipelines.

gRPC can only block for a reply, so each stream has one thread that does. That thread reads a reply
only when it is asked to, so a slow reader holds the daemon back and nothing piles up here.
"""

import threading
import time
import weakref
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

from google.protobuf.message import Message

from memhold import _wire
from memhold._caller import Caller
from memhold._connection import LATE, Channel
from memhold._deadline import time_left
from memhold._io_mode import IoMode
from memhold._refusal import Unavailable
from memhold._shared_watches import SharedWatch

Reply = Future[bytes | None]


def _receive(call: Any, asked: SimpleQueue[Reply | None]) -> None:
    for reply in iter(asked.get, None):
        try:
            reply.set_result(next(call, None))
        except Exception as error:
            reply.set_exception(error)
    call.cancel()


class Stream:
    reply: Reply
    """This is the reply that was last asked for. It is `None` if the stream ended without error."""

    def __init__(self, caller: Caller, call: Any) -> None:
        self._io_mode, self._call = caller.io_mode, call
        self._asked: SimpleQueue[Reply | None] = SimpleQueue()
        # The thread has no reference to this object, so a stream that is dropped ends too.
        self._end_thread = weakref.finalize(self, self._asked.put, None)
        self._end_thread.atexit = False
        self._thread = threading.Thread(
            target=_receive, args=(call, self._asked), name="memhold-stream", daemon=True
        )
        self._thread.start()
        self.ask()

    @classmethod
    def open(cls, caller: Caller, channel: Channel, request: Message) -> "Stream":
        method: Any = channel.grpc_channel.unary_stream(_wire.METHODS[request.DESCRIPTOR.name])
        return cls(caller, method(request.SerializeToString(), metadata=caller.headers(channel)))

    def ask(self) -> None:
        self.reply, self.asked_at = Future(), time.monotonic()
        # A forked child has no such thread.
        if self._thread.is_alive():
            self._asked.put(self.reply)
        else:
            self.reply.set_exception(Unavailable("the connection was closed"))

    async def next(self, timeout: float) -> bytes | None:
        return await next_reply(self, self._io_mode, timeout)

    def cancel(self) -> None:
        self._call.cancel()
        self._end_thread()


async def next_reply(stream: Stream | SharedWatch, io_mode: IoMode, timeout: float) -> bytes | None:
    """Waits for a stream's reply, and asks for the one after it."""
    await io_mode.wait(stream.reply, min(timeout, time_left()))
    if not stream.reply.done():
        raise Unavailable(LATE)
    if (body := stream.reply.result()) is not None:
        stream.ask()
    return body

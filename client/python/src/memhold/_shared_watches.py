"""The stream that a session's watches share. It lasts for as long as one of them is on it.

A thread reads the stream at once and hands each watch its replies, so a watch that nobody reads
holds up no other. One that has too much unread is closed. Its reader finds that it has ended once
it has had the rest, and opens it again from its revision.
"""

import contextlib
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, InvalidStateError
from queue import SimpleQueue
from typing import Any

import grpc

from memhold import _wire
from memhold._generated import v1
from memhold._io_mode import Headers
from memhold._refusal import Unavailable, from_message

# A watch is closed when it has this much unread. A reply counts as a little more than its size.
_UNREAD_BYTES = 512 << 10
_REPLY_BYTES = 256
# A huge path would end the stream, and so the other watches.
_REQUEST_BYTES = 8 << 10

# A watch is given its replies, and then `None` or the error with which it ended.
_Delivery = bytes | Exception | None


class _Inbox:
    """What has come for one watch. The stream's lock guards it."""

    def __init__(self) -> None:
        self._unread: deque[_Delivery] = deque()
        self._asked: Future[bytes | None] | None = None
        self.unread_bytes = 0

    def put(self, delivery: _Delivery) -> None:
        self._unread.append(delivery)
        self.unread_bytes += self._weight(delivery)
        self._answer()

    def ask(self, reply: Future[bytes | None]) -> None:
        self._asked = reply
        self._answer()

    def _answer(self) -> None:
        if self._asked and self._unread:
            reply, delivery, self._asked = self._asked, self._unread.popleft(), None
            self.unread_bytes -= self._weight(delivery)
            # A watch that has been cancelled has had its last reply.
            with contextlib.suppress(InvalidStateError):
                if isinstance(delivery, Exception):
                    reply.set_exception(delivery)
                else:
                    reply.set_result(delivery)

    @staticmethod
    def _weight(delivery: _Delivery) -> int:
        return _REPLY_BYTES + len(delivery) if isinstance(delivery, bytes) else 0


class _Stream:
    def __init__(self, channel: grpc.Channel, headers: Headers) -> None:
        self.lock = threading.Lock()
        # A watch that is collected can only put its request here, since that takes no lock.
        self.requests: SimpleQueue[v1.WatchStreamRequest | None] = SimpleQueue()
        self._inboxes: dict[int, _Inbox] = {}
        self._last_tag = 0
        self._has_ended = False
        method: Any = channel.stream_stream(_wire.METHODS["WatchStreamRequest"])
        self._call = method(self._send(), metadata=headers)
        self._thread = threading.Thread(target=self._read, name="memhold-stream", daemon=True)

    def add(self, request: v1.WatchRequest) -> "SharedWatch | None":
        """Returns `None` if the stream has ended."""
        with self.lock:
            if self._has_ended:
                return None
            tag = self._last_tag = self._last_tag + 1
            inbox = self._inboxes[tag] = _Inbox()
            self.requests.put(v1.WatchStreamRequest(tag=tag, open=request))
        if tag == 1:
            self._thread.start()
        return SharedWatch(self, tag, inbox)

    def _send(self) -> Iterator[bytes]:
        for request in iter(self.requests.get, None):
            if not request.HasField("open"):
                with self.lock:
                    self._end_watch(request.tag, None)
                    self._has_ended = self._has_ended or not self._inboxes
                if self._has_ended:
                    self._call.cancel()
                    return
            yield request.SerializeToString()

    def _end_watch(self, tag: int, why: Exception | None) -> None:
        if inbox := self._inboxes.pop(tag, None):
            inbox.put(why)

    def _read(self) -> None:
        why = None
        try:
            for body in self._call:
                with self.lock:
                    for tagged in v1.WatchStreamResponse.FromString(body).replies:
                        self._deliver(tagged)
        except Exception as error:
            why = error
        with self.lock:
            self._has_ended = True
            for tag in list(self._inboxes):
                self._end_watch(tag, why)
        self.requests.put(None)
        self._call.cancel()

    def _deliver(self, tagged: v1.TaggedReply) -> None:
        if tagged.HasField("refusal"):
            for tag in tagged.tags:
                self._end_watch(tag, from_message(tagged.refusal))
            return
        body = tagged.reply.SerializeToString()
        for tag in tagged.tags:
            if (inbox := self._inboxes.get(tag)) and inbox.unread_bytes < _UNREAD_BYTES:
                inbox.put(body)
            elif inbox:
                self._end_watch(tag, None)
                self.requests.put(v1.WatchStreamRequest(tag=tag))


class SharedWatch:
    """One watch's place on the stream. `Feed` reads it as it does a `Stream`."""

    reply: Future[bytes | None]

    def __init__(self, stream: _Stream, tag: int, inbox: _Inbox) -> None:
        self._stream, self._inbox = stream, inbox
        self._leave = weakref.finalize(self, stream.requests.put, v1.WatchStreamRequest(tag=tag))
        self._leave.atexit = False
        self._pid = os.getpid()
        self.ask()

    def ask(self) -> None:
        self.reply, self.asked_at = Future(), time.monotonic()
        # A forked child has none of the stream's threads.
        if self._pid != os.getpid():
            self.reply.set_exception(Unavailable("the connection was closed"))
            return
        with self._stream.lock:
            self._inbox.ask(self.reply)

    def cancel(self) -> None:
        self._leave()
        # The stream's own thread may be stuck behind a request that a silent daemon does not take.
        with contextlib.suppress(InvalidStateError):
            self.reply.set_result(None)


class SharedWatches:
    """The shared streams of one channel, of which each session has its own."""

    def __init__(self, channel: grpc.Channel) -> None:
        self._channel = channel
        self._lock = threading.Lock()
        self._streams: weakref.WeakValueDictionary[Headers, _Stream] = weakref.WeakValueDictionary()
        self.is_unknown_to_daemon = False

    def open(self, request: v1.WatchRequest, headers: Headers) -> SharedWatch | None:
        """Returns `None` if the watch needs a stream of its own."""
        if self.is_unknown_to_daemon or request.ByteSize() > _REQUEST_BYTES:
            return None
        with self._lock:
            stream = self._streams.get(headers)
            if stream and (watch := stream.add(request)):
                return watch
            stream = self._streams[headers] = _Stream(self._channel, headers)
            return stream.add(request)

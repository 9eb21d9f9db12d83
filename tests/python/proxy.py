"""A loopback relay to the daemon, which counts calls, and can lose replies or die of one."""

import socket
import threading
from contextlib import suppress


class Proxy:
    def __init__(self, daemon):
        self.daemon = daemon
        self.loses_replies = False
        self.loses_replies_after = None
        self.dies_of, self.has_died = None, False
        self.calls = 0
        self._sockets = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Breaks every connection, and relays new ones whole."""
        for each in self._sockets[:]:
            _shut(each)
        self.loses_replies = False

    def stop(self):
        _shut(self._listener)
        self.cut()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        for each in (self._listener, *self._sockets):
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                self._relay(self._listener.accept()[0])

    def _relay(self, client):
        try:
            server = socket.create_connection(("127.0.0.1", self.daemon.port))
        except OSError:
            client.close()
            return
        self._sockets += [client, server]
        for arguments in ((client, server, False), (server, client, True)):
            arguments[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._pump, args=arguments, daemon=True).start()

    def _pump(self, source, sink, is_reply):
        unread, at = b"", len(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        with suppress(OSError):
            while data := source.recv(65536):
                # A frame has nine bytes before its payload, and one of type 1 starts a call.
                unread += data
                while not is_reply and at + 9 <= len(unread):
                    self.calls += unread[at + 3] == 1
                    at += 9 + int.from_bytes(unread[at : at + 3], "big")
                unread, at = (b"", 0) if is_reply else (unread[at:], max(at - len(unread), 0))
                if self.loses_replies_after and self.loses_replies_after in data:
                    self.loses_replies, self.loses_replies_after = True, None
                if self.dies_of and self.dies_of in data:
                    self.has_died = True
                    self.stop()
                elif not (is_reply and self.loses_replies):
                    sink.sendall(data)
        _shut(sink)


def _shut(each):
    with suppress(OSError):
        each.shutdown(socket.SHUT_RDWR)

"""A TCP client or server that never blocks beyond a timeout, and that reconnects for as long as it is polled."""

import errno
import selectors
import socket
import sys
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import cycle
from typing import Self

from ..errors import InputError
from .endpoint import LOOPBACK, Endpoint
from .wire import Decoder, Message, ProtocolError

MAX_PEERS = 8
_RETRY_S, _DIAL_S = 0.1, 2.0
_READ_BYTES = 1 << 18
_SEND_BUFFER_BYTES = 1 << 16  # small, so that results do not grow old in it
_KEEPALIVE = {"TCP_KEEPIDLE": 2, "TCP_KEEPALIVE": 2, "TCP_KEEPINTVL": 1, "TCP_KEEPCNT": 5}  # a pulled cable, in 7 s


@dataclass(eq=False)
class _Peer:
    socket: socket.socket
    decoder: Decoder
    heard_s: float = field(default_factory=time.monotonic)
    begun: memoryview = field(default_factory=lambda: memoryview(b""))
    queued: bytes = b""

    def flush(self) -> None:
        with suppress(OSError):  # full, or broken, which the next read finds
            while self.begun or self.queued:
                if not self.begun:
                    self.begun, self.queued = memoryview(self.queued), b""
                self.begun = self.begun[self.socket.send(self.begun) :]


class Link:
    """Receives the ``wanted`` message types from every peer, and sends to every peer.

    A server keeps up to ``MAX_PEERS`` peers, so neither a dead connection nor a port probe shuts the scanner out. One
    thread may poll while another sends.
    """

    def __init__(self, endpoint: Endpoint | socket.socket, wanted: Collection[str] = ()) -> None:
        self._wanted, self._lock = wanted, threading.Lock()
        self._peers: list[_Peer] = []
        self._server: socket.socket | None = None
        self._dialling: socket.socket | None = None
        self._redials, self._dial_at_s = isinstance(endpoint, Endpoint) and not endpoint.listen, 0.0
        self.port: int | None = None
        """The port listened on, if any."""
        if isinstance(endpoint, socket.socket):
            self._adopt(endpoint)
            return
        try:
            found = socket.getaddrinfo(endpoint.host, endpoint.port, type=socket.SOCK_STREAM)
            self._addresses = cycle(sorted((family, address) for family, *_, address in found))  # IPv4 first
            if endpoint.listen:
                self._server = _listen(*next(self._addresses))
                self.port = self._server.getsockname()[1]
        except (OSError, UnicodeError) as error:
            action = "listen on" if endpoint.listen else "find"
            raise InputError(f"cannot {action} {endpoint}: {getattr(error, 'strerror', error)}") from None

    @property
    def connected(self) -> bool:
        """Whether there is a peer."""
        return bool(self._peers)

    @property
    def busy(self) -> bool:
        """Whether some peer has yet to take what was sent."""
        return any(peer.begun for peer in self._peers)

    def send(self, data: bytes) -> None:
        """Send whole messages. A peer that is still taking earlier ones gets only the newest after those."""
        with self._lock:
            for peer in self._peers:
                peer.queued = data
                peer.flush()

    def poll(self, timeout_s: float) -> list[Message | ProtocolError]:
        """Wait for traffic, at most this long. Gives the messages that it completed, and reasons for refusals."""
        self._dial()
        ready = self._wait(timeout_s)
        received: list[Message | ProtocolError] = []
        with self._lock:
            for peer in [peer for peer in self._peers if peer.socket in ready]:
                peer.flush()
                self._read(peer, received)
            if self._server is not None and self._server in ready:
                with suppress(OSError):  # the caller hung up first
                    self._adopt(self._server.accept()[0])
            if self._dialling is not None and self._dialling in ready:
                self._answered(self._dialling)
        return received

    def close(self) -> None:
        """Hang up and free the port."""
        with self._lock:
            for connection in filter(None, (self._server, self._dialling, *(peer.socket for peer in self._peers))):
                connection.close()
            self._server, self._dialling, self._peers, self._redials = None, None, [], False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _wait(self, timeout_s: float) -> set[object]:
        read, write = selectors.EVENT_READ, selectors.EVENT_WRITE
        watched = [(self._server, read), (self._dialling, write)]
        watched += [(peer.socket, read | write if peer.begun else read) for peer in self._peers]
        with selectors.DefaultSelector() as selector:
            for connection, events in watched:
                if connection is not None:
                    selector.register(connection, events)
            if selector.get_map():
                return {key.fileobj for key, _ in selector.select(timeout_s)}
        time.sleep(min(max(timeout_s, 0), _RETRY_S))  # Windows cannot wait on no sockets
        return set()

    def _read(self, peer: _Peer, received: list[Message | ProtocolError]) -> None:
        try:
            if data := peer.socket.recv(_READ_BYTES):
                peer.heard_s = time.monotonic()
                for message in peer.decoder.feed(data):
                    received.append(message)
                return
            if peer.decoder.partial:
                received.append(ProtocolError("the connection closed in the middle of a message"))
        except BlockingIOError:
            return
        except ProtocolError as error:
            received.append(error)
        except OSError:
            pass
        self._drop(peer)

    def _dial(self) -> None:
        if not self._redials or self._peers or time.monotonic() < self._dial_at_s:
            return
        if self._dialling is not None:
            self._dialling.close()
        family, address = next(self._addresses)
        self._dialling, self._dial_at_s = socket.socket(family), time.monotonic() + _DIAL_S
        self._dialling.setblocking(False)
        if self._dialling.connect_ex(address) not in (0, errno.EINPROGRESS, errno.EWOULDBLOCK):
            self._answered(self._dialling)

    def _answered(self, connection: socket.socket) -> None:
        self._dialling, self._dial_at_s = None, time.monotonic() + _RETRY_S
        with suppress(OSError):
            if connection.getpeername() != connection.getsockname():  # on loopback, a socket can reach itself
                self._adopt(connection)
                return
        connection.close()

    def _adopt(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name in _KEEPALIVE.keys() & vars(socket).keys():
            with suppress(OSError):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), _KEEPALIVE[name])
        if len(self._peers) == MAX_PEERS:
            self._drop(min(self._peers, key=lambda peer: peer.heard_s))
        self._peers.append(_Peer(connection, Decoder(self._wanted)))

    def _drop(self, peer: _Peer) -> None:
        peer.socket.close()
        self._peers.remove(peer)


def _listen(family: socket.AddressFamily, address: tuple) -> socket.socket:
    server = socket.socket(family)
    try:
        if sys.platform == "win32":  # where SO_REUSEADDR would let another process take the port over
            server.setsockopt(socket.SOL_SOCKET, socket.SO_EXCLUSIVEADDRUSE, 1)
        else:
            server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        server.bind(address)
        server.listen()
    except OSError:
        server.close()
        raise
    server.setblocking(False)
    return server


def loopback_pair() -> tuple[socket.socket, socket.socket]:
    """The two ends of one loopback connection, which no other process can join."""
    with socket.create_server((LOOPBACK, 0)) as server:
        near = socket.create_connection(server.getsockname())
        while True:
            far, address = server.accept()
            if address == near.getsockname():
                return near, far
            far.close()

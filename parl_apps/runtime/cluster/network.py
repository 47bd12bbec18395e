"""ZeroMQ sockets that listen on one address, admit only holders of the key and notice a lost peer."""

import contextlib
import hmac
import socket
import threading
import uuid
from typing import Any

import zmq
from zmq.utils import z85
from zmq.utils.monitor import recv_monitor_message

from parl_apps.errors import UserError

LOOPBACK = "127.0.0.1"
LINK_TIMEOUT_SECONDS = 8
"""A peer that answers no ping for this long is lost. ZeroMQ's own thread answers, whoever holds the GIL."""
_REPLY_TIMEOUT_SECONDS = 60
_POLL_MS = 100


def resolve(address: str) -> str:
    """`HOST:PORT` as typed, with the host as an IPv4 address."""
    host, _, port = address.strip().rpartition(":")
    if not host or not port.isdecimal() or not 0 < int(port) < 2**16:
        raise UserError(f"a cluster's address is HOST:PORT, such as 127.0.0.1:8010; got {address!r}")
    return f"{resolve_host(host)}:{int(port)}"


def resolve_host(host: str) -> str:
    try:
        return socket.gethostbyname(host)
    except (OSError, UnicodeError):
        raise UserError(f"cannot find an IPv4 address for the host {host!r}") from None


def own_host_towards(address: str) -> str:
    """The address of this machine on the route to `address`. Nothing is sent."""
    host, port = address.split(":")
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        try:
            probe.connect((host, int(port)))
        except OSError as error:
            raise UserError(f"cannot reach {address}: {error.strerror}") from None
        return probe.getsockname()[0]


class KeyedSocket(zmq.Socket):
    """Every TCP connection is encrypted with the key. One that we opened is also watched."""

    _events: Any = None
    loss: str | None = None
    """Once the connection we opened is gone: "unreachable" if it was never made, otherwise "dropped"."""

    @property
    def _network(self) -> Any:
        return self.context

    def bind(self, addr: str) -> Any:
        if addr.startswith("tcp://"):
            self.curve_secretkey, self.curve_server = self._network.secret_key, True
            addr = f"tcp://{self._network.host}:{addr.rpartition(':')[2]}"
        return super().bind(addr)

    def connect(self, addr: str) -> Any:
        if addr.startswith("tcp://"):
            self.curve_secretkey = self._network.secret_key
            self.curve_publickey = self.curve_serverkey = self._network.public_key
            self.heartbeat_ivl = 1000
            self.heartbeat_timeout = self.connect_timeout = LINK_TIMEOUT_SECONDS * 1000
            self._events = self.get_monitor_socket(
                zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED, f"inproc://{uuid.uuid4()}"
            )
        return super().connect(addr)

    def wait_for_loss(self, timeout_ms: int | None) -> bool:
        if not self.loss and self._events.poll(timeout_ms):
            event = recv_monitor_message(self._events)["event"]
            self.loss = "dropped" if event == zmq.EVENT_DISCONNECTED else "unreachable"
        return self.loss is not None

    def wait_for_reply(self) -> bool:
        """Whether a reply came within a short wait. Raises `zmq.Again` if none can come any more."""
        lost = self.wait_for_loss(0)
        if self.poll(0 if lost else _POLL_MS):
            return True
        if lost:
            raise zmq.Again
        return False

    def recv_multipart(self, *args: Any, **kwargs: Any) -> Any:
        """A request fails when its peer is lost, rather than after xparl's guess of 0.5 or 0.9 s."""
        polls = range(_REPLY_TIMEOUT_SECONDS * 1000 // _POLL_MS)  # counted, so that a pause is no timeout
        if self._events is not None and not any(self.wait_for_reply() for _ in polls):
            raise zmq.Again
        return super().recv_multipart(*args, **kwargs)

    def close(self, linger: int | None = None) -> None:
        if self._events is not None and not self.closed:
            self.disable_monitor()
            self._events.close(0)
        self._network.opened.discard(self)
        super().close(0)


class Network(zmq.Context):
    """A ZeroMQ context of one cluster's own; no other socket in the process is affected."""

    _socket_class = KeyedSocket
    host = ""
    secret_key = public_key = b""
    opened: Any = None

    def __init__(self, key: str, host: str) -> None:
        super().__init__()
        self.host, self.secret_key, self.public_key = host, key.encode(), zmq.curve_public(key.encode())
        self.opened = set()  # held here, since xparl keeps no reference to some that must stay open
        gate = super().socket(zmq.REP)
        gate.bind("inproc://zeromq.zap.01")
        threading.Thread(target=self._admit_key_holders, args=(gate,), daemon=True).start()

    def socket(self, *args: Any, **kwargs: Any) -> Any:
        opened = super().socket(*args, **kwargs)
        self.opened.add(opened)
        return opened

    def _admit_key_holders(self, gate: zmq.Socket) -> None:
        """Answers ZeroMQ's authentication protocol (RFC 27), whose last frame is the peer's public key."""
        ours = z85.decode(self.public_key)
        with gate, contextlib.suppress(zmq.ContextTerminated):
            while True:
                version, request_id, *_, theirs = gate.recv_multipart()
                status = b"200" if hmac.compare_digest(theirs, ours) else b"400"
                gate.send_multipart([version, request_id, status, b"", b"", b""])

    def __exit__(self, *exception: Any) -> None:
        self.close()

    def close(self) -> None:
        """Close every socket. Only the thread that uses them may call this."""
        # A socket's monitor must outlive it, or ZeroMQ's thread blocks on the next event.
        for opened in sorted(self.opened, key=lambda each: each._events is None):
            opened.close()
        self.term()

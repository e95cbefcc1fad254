"""Messages between a process and its worker. A snapshot travels as its token until its data is asked for."""

import io
import select
import socket
import time
from multiprocessing.connection import Connection
from types import FunctionType
from typing import Any

import cloudpickle
import numpy as np

from .data.layout import Array, Layout
from .data.snapshots import Snapshot
from .messages import Entered, Message, Phase

_ANNOUNCE_AGAIN_S = 0.01


def _stub(token: str, layout: Layout) -> Snapshot:
    snapshot = Snapshot.__new__(Snapshot)
    snapshot.token, snapshot.layout = token, layout
    return snapshot


class _Pickler(cloudpickle.Pickler):
    """Leaves a snapshot's data behind."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Snapshot):
            return _stub, (value.token, value.layout)
        # The worker can import our own classes, and cloudpickle takes long to find that out.
        is_ours = str(getattr(value, "__module__", "")).startswith("toolkit.") and not isinstance(value, FunctionType)
        return NotImplemented if is_ours else super().reducer_override(value)


def packed(message: Message) -> bytes:
    buffer = io.BytesIO()
    _Pickler(buffer).dump(message)
    return buffer.getvalue()


class Channel:
    """One end of the sockets between a caller and its worker. Data has its own, so no queued call is in its way."""

    def __init__(self, messages: socket.socket, data: socket.socket) -> None:
        for end in (messages, data):
            end.settimeout(None)
        self._ends, self._socket = (messages, data), data
        self._messages = Connection(messages.dup().detach())
        self._poller = select.poll()
        self._poller.register(messages, select.POLLIN)
        self._phase: Phase | None = None
        self._entered_at = 0.0

    def poll(self, timeout_s: float) -> bool:
        return bool(self._poller.poll(timeout_s * 1e3))

    def receive(self) -> Message:
        return self._messages.recv()

    def send(self, message: Message) -> None:
        self.send_packed(packed(message))

    def send_packed(self, message: bytes) -> None:
        self._phase = None
        self._messages.send_bytes(message)

    def enter(self, phase: Phase, known: object = None) -> None:
        """Restart the caller's clock for a phase, and tell it what is known in case this process dies.

        Each message wakes the caller, so a phase that was entered a moment ago is not announced again.
        """
        is_fresh = phase == self._phase and time.monotonic() < self._entered_at + _ANNOUNCE_AGAIN_S
        if known is not None or not is_fresh:
            self.send(Entered(phase, known))
            self._phase, self._entered_at = phase, time.monotonic()

    def send_data(self, snapshot: Snapshot) -> None:
        self._socket.sendall(snapshot.memory.data)

    def receive_data(self, data_bytes: int) -> Array:
        data = np.empty(data_bytes, np.uint8)
        rest = data.data
        while rest:
            count = self._socket.recv_into(rest, 0, socket.MSG_WAITALL)
            if not count:
                raise EOFError
            rest = rest[count:]
        return data

    def shut_down(self) -> None:
        """Safe while another thread is sending or receiving, which then fails."""
        for end in self._ends:
            end.shutdown(socket.SHUT_RDWR)

    def __del__(self) -> None:
        for end in self._ends:
            end.close()

"""Messages between a process and its worker. A snapshot travels as its token until its data is asked for."""

import io
import os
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


class Channel:
    """One end of the socket between a caller and its worker."""

    def __init__(self, end: socket.socket) -> None:
        end.settimeout(None)
        self._socket = end
        self._messages = Connection(os.dup(end.fileno()))
        self._phase: Phase | None = None
        self._entered_at = 0.0

    def poll(self, timeout_s: float) -> bool:
        return self._messages.poll(timeout_s)

    def receive(self) -> Message:
        return self._messages.recv()

    def send(self, message: Message) -> None:
        self._phase = None
        buffer = io.BytesIO()
        _Pickler(buffer).dump(message)
        self._messages.send_bytes(buffer.getbuffer())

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

    def close(self) -> None:
        self._messages.close()
        self._socket.close()

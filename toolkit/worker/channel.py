"""Messages between a process and its worker. A snapshot travels as its token until its data is asked for."""

import io
import os
import pickle
import socket
import time
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from .layout import Array, Layout
from .snapshots import Snapshot


def _stub(token: str, layout: Layout) -> Snapshot:
    snapshot = Snapshot.__new__(Snapshot)
    snapshot.token, snapshot.layout = token, layout
    return snapshot


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        return (_stub, (value.token, value.layout)) if isinstance(value, Snapshot) else NotImplemented


class Channel:
    def __init__(self, end: socket.socket) -> None:
        end.settimeout(None)
        self._socket = end
        self._entered = 0.0
        self._phase = ""
        self._messages = Connection(os.dup(end.fileno()))
        self.receive, self.poll = self._messages.recv, self._messages.poll

    def send(self, *message: Any) -> None:
        self._phase = ""
        buffer = io.BytesIO()
        _Pickler(buffer, pickle.HIGHEST_PROTOCOL).dump(message)
        self._messages.send_bytes(buffer.getbuffer())

    def enter(self, phase: str, fields: dict[str, Any] | None = None) -> None:
        """Restart the caller's clock for a phase, and tell it what is known in case this process dies.

        Each message wakes the caller, so a phase that was entered a moment ago is not announced again.
        """
        if fields or phase != self._phase or time.monotonic() > self._entered + 0.01:
            self.send("phase", (phase, fields or {}))
            self._phase, self._entered = phase, time.monotonic()

    def send_data(self, snapshot: Snapshot) -> None:
        self._socket.sendall(snapshot.memory.data)

    def receive_data(self, data_bytes: int) -> Array:
        data = np.empty(data_bytes, np.uint8)
        rest = data.data
        while rest:
            if not (count := self._socket.recv_into(rest, 0, socket.MSG_WAITALL)):
                raise EOFError
            rest = rest[count:]
        return data

    def close(self) -> None:
        self._messages.close()
        self._socket.close()

"""The snapshots that a worker holds on its device."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ...runtime.backend import Backend
from ..channel import Channel
from ..data.functions import thaw_functions
from ..data.snapshots import Snapshot
from ..messages import Need


class Uploads:
    """Arrays as bytes, by token, least recently used first. Beyond a quarter of memory the oldest go."""

    def __init__(self, backend: Backend, channel: Channel) -> None:
        self._backend, self._channel = backend, channel
        self._arrays: dict[str, Any] = {}
        self._functions: dict[str, Any] = {}

    def _fetch(self, snapshot: Snapshot, backend: Backend | None) -> Any:
        """To the device, or with None to the host. The room comes first, as a transfer cannot be called off."""
        size_bytes = snapshot.layout.size_bytes
        self._channel.enter("waiting")
        data = backend.allocate(size_bytes) if backend else np.empty(size_bytes, np.uint8)
        write = backend.write if backend else np.copyto
        self._channel.send(Need(snapshot.token))
        self._channel.receive_data(size_bytes, lambda place, piece: write(data[place], piece))
        return data

    def array(self, snapshot: Snapshot) -> Any:
        held = self._arrays.pop(snapshot.token, None)
        self._arrays[snapshot.token] = self._fetch(snapshot, self._backend) if held is None else held
        return self._arrays[snapshot.token]

    def functions(self, snapshot: Snapshot) -> dict[str, Any]:
        if snapshot.token not in self._functions:
            self._functions[snapshot.token] = thaw_functions(self._fetch(snapshot, None))
        return self._functions[snapshot.token]

    def keep_only(self, tokens: Iterable[str]) -> None:
        live = set(tokens)
        self._functions = {token: held for token, held in self._functions.items() if token in live}
        self._arrays = {token: held for token, held in self._arrays.items() if token in live}
        while sum(held.nbytes for held in self._arrays.values()) > self._backend.memory_bytes // 4:
            del self._arrays[next(iter(self._arrays))]

"""The snapshots that a worker holds on its device."""

from collections.abc import Iterable
from typing import Any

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

    def _fetch(self, snapshot: Snapshot) -> Any:
        self._channel.enter("waiting")
        self._channel.send(Need(snapshot.token))
        return self._channel.receive_data(snapshot.layout.size_bytes)

    def array(self, snapshot: Snapshot) -> Any:
        held = self._arrays.pop(snapshot.token, None)
        self._arrays[snapshot.token] = self._backend.xp.asarray(self._fetch(snapshot)) if held is None else held
        return self._arrays[snapshot.token]

    def functions(self, snapshot: Snapshot) -> dict[str, Any]:
        if snapshot.token not in self._functions:
            self._functions[snapshot.token] = thaw_functions(self._fetch(snapshot))
        return self._functions[snapshot.token]

    def keep_only(self, tokens: Iterable[str]) -> None:
        live = set(tokens)
        self._functions = {token: held for token, held in self._functions.items() if token in live}
        self._arrays = {token: held for token, held in self._arrays.items() if token in live}
        while sum(held.nbytes for held in self._arrays.values()) > self._backend.memory_bytes // 4:
            del self._arrays[next(iter(self._arrays))]

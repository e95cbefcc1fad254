"""One setup made ready on the device: its own copy of every array, to restore and to compare."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from math import gcd, prod
from typing import Any, NamedTuple

import numpy as np

from ...runtime.bfloat16 import readable
from ...runtime.errors import Crashed
from ...runtime.service import Guarded, Pair, Part, Service
from ...runtime.timing.timers import Action
from ..data.comparison import differing, numbers_of
from ..data.layout import Array, Layout
from ..data.snapshots import Snapshot
from ..data.values import Buffer, buffers, map_leaves
from .setup import Setup
from .uploads import Uploads

# The checked launch and the timed ones get different poison, so no right answer can equal both.
FIRST_POISON, TIMED_POISON = 0xFF, 0x7B


class Wanted(NamedTuple):
    """What an array should hold, on the device, and how to compare the two."""

    data: Any
    parts: tuple[Part, ...]


class Trial(Mapping[str, Any]):
    """A subclass says what runs. As a mapping it gives the configuration and the arguments, as they are now."""

    mutable: Collection[str]  # the arrays that a run may write

    def __init__(self, setup: Setup, service: Service, uploads: Uploads) -> None:
        self.setup, self.facts = setup, dict(setup.config)
        self._service, self._backend, self._uploads = service, service.backend, uploads
        self.buffers = buffers(setup.arguments)
        self.arrays = {path: service.allocate(each.layout.size_bytes) for path, each in self.buffers.items()}
        self._tables: dict[str, Guarded] = {}  # of pointers and structs, which a kernel's arguments point to
        self._resets: list[Action] = []  # for all that is written but the arrays
        self._array_resets = {poison: self._resetters(poison) for poison in (FIRST_POISON, TIMED_POISON)}
        self.wanted = {path: Wanted(uploads.array(want.snapshot), want.parts) for path, want in setup.expected.items()}

    @abstractmethod
    def run(self) -> None:
        """What is timed."""

    def result(self, path: str) -> tuple[Any, Layout]:
        """The bytes that are to be compared, and how they lie."""
        return self.arrays[path].data, self.buffers[path].layout

    def explain_wrong(self) -> None:
        """Raise `Wrong` with the cause of a wrong result, if one can be found."""

    def written(self) -> dict[str, Any]:
        """What the last run left, on the host."""
        return {path: self[path] for path in self.mutable}

    def _resetters(self, poison: int) -> dict[str, Action]:
        def start_of(path: str, buffer: Buffer) -> Any:
            if path in self.setup.outputs:
                return poison
            return self._uploads.array(buffer) if isinstance(buffer, Snapshot) else 0

        return {
            path: self._service.resetter(self.arrays[path].data, start_of(path, buffer))
            for path, buffer in self.buffers.items()
        }

    def restore(self, poison: int, paths: Iterable[str] | None = None) -> None:
        """Put back some or all of the arrays that a run may write, and all else that it may."""
        for path in self.mutable if paths is None else paths:
            self._array_resets[poison][path]()
        for reset in self._resets:
            reset()

    def reader(self, path: str) -> Action:
        """What reads an array from all over the device."""
        return self._service.reader(self.arrays[path].data, passes=4)

    def changed(self, paths: Set[str]) -> set[str]:
        """Those of these arrays that no longer hold what was uploaded. One that had no upload is among them."""
        pairs = {}
        for path in paths:
            buffer, data = self.buffers[path], self.arrays[path].data
            if isinstance(buffer, Snapshot):
                word = np.dtype(f"u{gcd(data.nbytes, 8)}")
                pairs[path] = Pair(data, self._uploads.array(buffer), word.itemsize, Part("", 0, word, 1))
        found = self._service.inspect([], list(pairs.values()))[1] if pairs else []
        return set(paths) - {path for path, (count, _) in zip(pairs, found, strict=True) if not count}

    def difference(self, wanted: Mapping[str, Wanted]) -> str | None:
        """How the arrays differ from `wanted`, if they do. Raises `Crashed` if a launch wrote outside one."""
        results = {path: self.result(path) for path in wanted}
        pairs = [
            (path, Pair(results[path][0], want.data, results[path][1].dtype.itemsize, part))
            for path, want in wanted.items()
            for part in want.parts
        ]
        guarded = self.arrays | self._tables
        overrun, found = self._service.inspect(list(guarded.values()), [pair for _, pair in pairs])
        if any(overrun):
            path = list(guarded)[overrun.index(True)].partition(" ")[0]
            raise Crashed(f"a write outside {path}, into the guard band beside it")
        for (path, pair), (count, element) in zip(pairs, found, strict=True):
            if count and pair.part.tolerance.groups:
                count, element = self._judged_on_host(results[path][1], pair)
            if count:
                return self._described(path, results[path][1], pair, count, element)
        return None

    def _judged_on_host(self, layout: Layout, pair: Pair) -> tuple[int, int]:
        """How many elements differ by the scale of their own group, and the index of one."""
        got, want = self._backend.to_host(pair.got), self._backend.to_host(pair.want)
        batches = list(differing(pair.part, got, want, layout))
        return sum(map(len, batches)), int(batches[-1][-1]) if batches else 0

    def _described(self, path: str, layout: Layout, pair: Pair, count: int, element: int) -> str:
        part = pair.part
        at = slice(element * pair.item_bytes, (element + 1) * pair.item_bytes)
        got, want = (self._backend.to_host(data[at])[None] for data in (pair.got, pair.want))
        own_bytes = set(got[0, part.offset : part.offset + part.size_bytes].tolist())
        is_poisoned = path in self.setup.outputs or path not in self.buffers
        if is_poisoned and own_bytes in ({FIRST_POISON}, {TIMED_POISON}):
            # Arithmetic keeps a NaN's bits, and a small change to the other poison is rounded away.
            found = "was never written, or only from its own poison" if part.is_real else "was never written"
        elif layout.dtype.kind == "c":
            found = f"is {got.view(layout.dtype)[0, 0]}, not {want.view(layout.dtype)[0, 0]}"
        else:
            found = f"is {numbers_of(part, got).squeeze()!s}, not {numbers_of(part, want).squeeze()!s}"
        return f"{path}{layout.subscript(element)}{part.name} {found} ({count} of {prod(layout.shape)} differ)"

    def _fetched(self, path: str, value: Any) -> Any:
        if not isinstance(value, Buffer):
            return value
        memory: Array = self._backend.to_host(self.arrays[path].data)
        return readable(value.layout.view(memory))

    def __getitem__(self, name: str) -> Any:
        if name in self.buffers:
            return self._fetched(name, self.buffers[name])
        if name in self.facts:
            return self.facts[name]
        return map_leaves(self._fetched, name, self.setup.arguments[name])

    def __contains__(self, name: object) -> bool:
        return name in self.facts or name in self.setup.arguments or name in self.buffers

    def __iter__(self) -> Iterator[str]:
        return iter(self.facts | self.setup.arguments)

    def __len__(self) -> int:
        return len(self.facts | self.setup.arguments)

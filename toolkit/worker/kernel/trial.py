"""One plan made ready on the device: its own copy of every array, and launches bound to them."""

from collections.abc import Iterable, Iterator, Mapping, Set
from functools import partial
from math import gcd, prod
from typing import Any, NamedTuple

import numpy as np

from ...runtime.bfloat16 import readable
from ...runtime.errors import Crashed, Infeasible, Wrong
from ...runtime.kernel import Module, Symbol
from ...runtime.service import Guarded, Pair, Part, Service
from ...runtime.timing.timers import Action
from ..data.comparison import differing, numbers_of
from ..data.layout import Array
from ..data.snapshots import Snapshot
from ..data.values import Buffer, buffers, map_leaves
from .binding import Binder
from .plan import Plan
from .uploads import Uploads

# The checked launch and the timed ones get different poison, so no right answer can equal both.
FIRST_POISON, TIMED_POISON = 0xFF, 0x7B


class Wanted(NamedTuple):
    """What an array should hold, on the device, and how to compare the two."""

    data: Any
    parts: tuple[Part, ...]


class Trial(Mapping[str, Any]):
    """As a mapping it gives the configuration and the arguments, each array fetched as it is now."""

    def __init__(self, plan: Plan, module: Module, service: Service, uploads: Uploads) -> None:
        self.plan, self._service, self._backend = plan, service, service.backend
        self._module, self._uploads = module, uploads
        self.buffers = buffers(plan.arguments)
        self.arrays = {path: service.allocate(each.layout.size_bytes) for path, each in self.buffers.items()}
        self._tables: dict[str, Guarded] = {}  # of pointers and structs, which the kernel's arguments point to
        self._resets: list[Action] = []  # for all that is written but the arrays
        self._read_backs: list[Action] = []

        binder = Binder(
            lambda path: self._backend.address(self.arrays[path].data),
            lambda snapshot: self._backend.to_host(uploads.array(snapshot)),
            self._place,
        )
        pairs = list(zip(plan.steps, module.kernels, strict=True))
        self._values = [binder.arguments(kernel, step.arguments, plan.arguments) for step, kernel in pairs]
        sources = {
            name: binder.symbol_source(name, each, plan.arguments[name]) for name, each in module.symbols.items()
        }
        self.mutable = binder.writable
        self._require_launchable(plan)

        self._array_resets = {poison: self._resetters(poison) for poison in (FIRST_POISON, TIMED_POISON)}
        self._set_ups: list[Action] = [
            self._array_resets[FIRST_POISON][path] for path in self.arrays.keys() - self.mutable
        ]
        for name, symbol in module.symbols.items():
            self._set_symbol(name, symbol, *sources[name])
        self.wanted = {path: Wanted(uploads.array(want.snapshot), want.parts) for path, want in plan.expected.items()}
        self._start(plan)

    def _start(self, plan: Plan) -> None:
        self.plan, self.facts = plan, dict(plan.config)
        for set_up in self._set_ups:
            set_up()
        reachable = [each.data for each in (*self.arrays.values(), *self._tables.values())]
        self._launches = [
            self._backend.bound(kernel, step.grid, step.block, arguments, step.shared_bytes, reachable)
            for step, kernel, arguments in zip(plan.steps, self._module.kernels, self._values, strict=True)
        ]

    def turn_to(self, plan: Plan, module: Module) -> bool:
        """Take on a plan that differs only in its geometry, as most of a sweep's do. Whether this one does."""
        if module is not self._module or plan.data_key() != self.plan.data_key():
            return False
        self._require_launchable(plan)
        self._start(plan)
        return True

    def _require_launchable(self, plan: Plan) -> None:
        if unset := self._module.unset_constants:
            name = unset[0].partition(" ")[0]
            raise Infeasible(
                f"the kernel reads __constant__ {' and '.join(unset)}, which nothing gives a value, so it would be "
                f"timed on zeros: pass symbols={{{name!r}: ...}}"
            )
        variant = plan.variant
        for step, kernel in zip(plan.steps, self._module.kernels, strict=True):
            variant.wave.require(variant.source.uses_wave_header, prod(step.block))
            self._backend.require_launchable(kernel, step.grid, step.block, step.shared_bytes)

    def _place(self, path: str, data: bytes, writable: bool) -> int:
        table = self._tables[f"{path} ({len(self._tables)})"] = self._service.allocate(len(data))
        reset = self._service.resetter(table.data, self._backend.xp.asarray(np.frombuffer(data, np.uint8)))
        reset()
        if writable:
            self._resets.append(reset)
        return self._backend.address(table.data)

    def _resetters(self, poison: int) -> dict[str, Action]:
        def start_of(path: str, buffer: Buffer) -> Any:
            if path in self.plan.outputs:
                return poison
            return self._uploads.array(buffer) if isinstance(buffer, Snapshot) else 0

        return {
            path: self._service.resetter(self.arrays[path].data, start_of(path, buffer))
            for path, buffer in self.buffers.items()
        }

    def _set_symbol(self, name: str, symbol: Symbol, source_address: int, size_bytes: int) -> None:
        """A variable's array is a copy of it, which goes in after each restoring and comes out to be checked."""
        steps: list[Action] = [partial(self._backend.copy, symbol.address, source_address, size_bytes)]
        if rest_bytes := symbol.type.size_bytes - size_bytes:
            zeros = self._place(name, bytes(rest_bytes), False)
            steps.append(partial(self._backend.copy, symbol.address + size_bytes, zeros, rest_bytes))
        if symbol.is_constant:
            self._set_ups += steps
        else:
            self._resets += steps
        if name in self.mutable and source_address == self._backend.address(self.arrays[name].data):
            self._read_backs.append(partial(self._backend.copy, source_address, symbol.address, size_bytes))

    def restore(self, poison: int, paths: Iterable[str] | None = None) -> None:
        """Put back some or all of the arrays that the kernel may write, and all else that it may."""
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

    def run(self) -> None:
        for launch in self._launches:
            launch()

    def difference(self, wanted: Mapping[str, Wanted]) -> str | None:
        """How the arrays differ from `wanted`, if they do. Raises `Crashed` if a launch wrote outside one."""
        for read_back in self._read_backs:
            read_back()
        pairs = [
            (path, Pair(self.arrays[path].data, want.data, self.buffers[path].dtype.itemsize, part))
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
                count, element = self._judged_on_host(path, pair)
            if count:
                return self._described(path, pair, count, element)
        return None

    def _judged_on_host(self, path: str, pair: Pair) -> tuple[int, int]:
        """How many elements differ by the scale of their own group, and the index of one."""
        got, want = self._backend.to_host(pair.got), self._backend.to_host(pair.want)
        batches = list(differing(pair.part, got, want, self.buffers[path].layout))
        return sum(map(len, batches)), int(batches[-1][-1]) if batches else 0

    def _described(self, path: str, pair: Pair, count: int, element: int) -> str:
        layout, part = self.buffers[path].layout, pair.part
        at = slice(element * pair.item_bytes, (element + 1) * pair.item_bytes)
        got, want = (self._backend.to_host(data[at])[None] for data in (pair.got, pair.want))
        own_bytes = set(got[0, part.offset : part.offset + part.size_bytes].tolist())
        if path in self.plan.outputs and own_bytes in ({FIRST_POISON}, {TIMED_POISON}):
            found = "was never written"
        elif layout.dtype.kind == "c":
            found = f"is {got.view(layout.dtype)[0, 0]}, not {want.view(layout.dtype)[0, 0]}"
        else:
            found = f"is {numbers_of(part, got).squeeze()!s}, not {numbers_of(part, want).squeeze()!s}"
        return f"{path}{layout.subscript(element)}{part.name} {found} ({count} of {prod(layout.shape)} differ)"

    def require_const_unwritten(self) -> None:
        """For when a result is wrong, since this would explain it."""
        constant = {path for path, buffer in self.buffers.items() if isinstance(buffer, Snapshot)} - set(self.mutable)
        if written := sorted(self.changed(constant - set(self.plan.outputs))):
            raise Wrong(
                f"the kernel wrote to {' and '.join(written)}, which it declares const. A const array is not restored "
                "between launches: remove the const, or the cast that gets around it"
            )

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
        return map_leaves(self._fetched, name, self.plan.arguments[name])

    def __contains__(self, name: object) -> bool:
        return name in self.facts or name in self.plan.arguments or name in self.buffers

    def __iter__(self) -> Iterator[str]:
        return iter(self.facts | self.plan.arguments)

    def __len__(self) -> int:
        return len(self.facts | self.plan.arguments)

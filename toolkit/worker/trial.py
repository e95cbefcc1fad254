"""One plan made ready on the device: its own copy of every array, and launches bound to them."""

from collections.abc import Callable, Iterator, Mapping
from math import prod
from typing import Any

import numpy as np

from ..runtime.errors import Crashed, Wrong
from ..runtime.kernel import Kernel
from ..runtime.service import Guarded, Service, Tolerance
from ..runtime.variant import uses_wave_header
from .plan import Plan, Scratch
from .snapshots import Snapshot
from .uploads import Uploads

# The checked launch and the timed ones get different poison, so no right answer can equal both.
FIRST_POISON, TIMED_POISON = 0xFF, 0x7B


def bind(plan: Plan, kernels: tuple[Kernel, ...], service: Service) -> list[list[Any]]:
    """Each launch's arguments, with an array's name in its place. Raises on a mismatch or a launch that cannot fit."""
    bound = []
    for step, kernel in zip(plan.steps, kernels, strict=True):
        if len(step.arguments) != len(kernel.parameters):
            raise TypeError(
                f"{kernel.name} takes {len(kernel.parameters)} arguments, but {len(step.arguments)} were given: "
                f"{', '.join(step.arguments)}"
            )
        values: list[Any] = []
        for name, parameter in zip(step.arguments, kernel.parameters, strict=True):
            value = plan.arguments[name]
            if is_buffer := isinstance(value, Snapshot | Scratch):
                parameter.check_array(name, value.dtype)
            values.append(name if is_buffer else parameter.convert(name, value))
        bound.append(values)
    for step, kernel in zip(plan.steps, kernels, strict=True):
        plan.variant.wave.require(uses_wave_header(plan.variant.source), prod(step.block))
        service.backend.require_launchable(kernel, step.grid, step.block, step.shared_bytes)
    return bound


class Trial(Mapping[str, Any]):
    """As a mapping it gives the configuration and the arguments, each array fetched as it is now."""

    def __init__(self, plan: Plan, kernels: tuple[Kernel, ...], service: Service, uploads: Uploads) -> None:
        bound = bind(plan, kernels, service)
        self.plan, self._service = plan, service
        self.facts = dict(plan.config)
        self.arrays: dict[str, Guarded] = {}
        starts: dict[str, Any] = {}
        self.mutable = {
            name: None
            for step, kernel in zip(plan.steps, kernels, strict=True)
            for name, parameter in zip(step.arguments, kernel.parameters, strict=True)
            if parameter.access == "w"
        }
        for name, value in plan.arguments.items():
            if isinstance(value, Snapshot | Scratch):
                self.arrays[name] = service.allocate(value.shape, value.dtype)
                if name not in plan.outputs:
                    starts[name] = uploads.array(value) if isinstance(value, Snapshot) else 0
                if name not in self.mutable:
                    service.resetter(self.arrays[name].data, starts.get(name, FIRST_POISON))()
        self._resets = {
            poison: [service.resetter(self.arrays[name].data, starts.get(name, poison)) for name in self.mutable]
            for poison in (FIRST_POISON, TIMED_POISON)
        }
        self.wanted = {name: (uploads.array(want.snapshot), want.tolerance) for name, want in plan.expected.items()}
        self._launches = [
            (kernel.launch, step, tuple(self.arrays[v].data if isinstance(v, str) else v for v in values))
            for step, kernel, values in zip(plan.steps, kernels, bound, strict=True)
        ]

    def restore(self, poison: int) -> None:
        for reset in self._resets[poison]:
            reset()

    def warmers(self) -> list[Callable[[], None]]:
        """What brings restored arrays back to where a launch would have left them, if the cache has room.

        Restoring writes a line from one CU, but a cache in several parts keeps a copy near each CU that reads it.
        """
        restored = [self.arrays[name].data for name in self.mutable]
        needed_bytes = sum(data.nbytes for data in (*restored, *(array.data for array in self.arrays.values())))
        fits = needed_bytes <= 0.75 * self._service.backend.cache_bytes
        return [self._service.reader(data, passes=4) for data in restored if fits and data.nbytes >= 2**20]

    def run(self) -> None:
        for launch, step, values in self._launches:
            launch(step.grid, step.block, values, shared_mem=step.shared_bytes)

    def typed(self, name: str) -> Any:
        """An array on the device, flat; a record stays bytes, which is all that CuPy can hold of it."""
        dtype = self.plan.arguments[name].dtype
        return self.arrays[name].data.view(np.uint8 if dtype.kind == "V" else dtype)

    def difference(self, wanted: Mapping[str, tuple[Any, Tolerance]]) -> str | None:
        """How the arrays differ from `wanted`, if they do. Raises `Crashed` if a launch wrote outside one."""
        dtypes = {name: self.plan.arguments[name].dtype for name in wanted}
        pairs = [(self.arrays[name].data, want, dtypes[name], tolerance) for name, (want, tolerance) in wanted.items()]
        overrun, differing = self._service.inspect(list(self.arrays.values()), pairs)
        if any(overrun):
            raise Crashed(f"a write outside {list(self.arrays)[overrun.index(True)]}, into the guard band beside it")
        for name, (got, want, dtype, _), (count, at) in zip(wanted, pairs, differing, strict=True):
            if count:
                element = slice(at * dtype.itemsize, (at + 1) * dtype.itemsize)
                got, want = (self._service.backend.to_host(data[element]).view(dtype)[0] for data in (got, want))
                poison = name in self.plan.outputs and set(got.tobytes()) in ({FIRST_POISON}, {TIMED_POISON})
                found = "was never written" if poison else f"is {got}, not {want}"
                return f"{name}[{at}] {found} ({count} of {prod(self.plan.arguments[name].shape)} differ)"
        return None

    def verify(self) -> None:
        if difference := self.difference(self.wanted):
            unchecked = "; no reference was given, so this is against the covering launch" if self.plan.covering else ""
            raise Wrong(difference + unchecked)

    def __getitem__(self, name: str) -> Any:
        if name not in self.arrays:
            return self.facts[name] if name in self.facts else self.plan.arguments[name]
        value = self.plan.arguments[name]
        return self._service.backend.to_host(self.arrays[name].data).view(value.dtype).reshape(value.shape)

    def __contains__(self, name: object) -> bool:
        return name in self.facts or name in self.plan.arguments

    def __iter__(self) -> Iterator[str]:
        return iter(self.facts | self.plan.arguments)

    def __len__(self) -> int:
        return len(self.facts | self.plan.arguments)

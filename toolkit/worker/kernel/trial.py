"""A plan's launches, bound to its arrays on the device."""

from collections.abc import Mapping
from functools import partial
from math import prod

import numpy as np

from ...runtime.errors import Infeasible, Wrong
from ...runtime.kernel import Module, Symbol
from ...runtime.service import Service
from ...runtime.timing.timers import Action
from ..data.snapshots import Snapshot
from ..measuring.trial import FIRST_POISON, Trial, Wanted
from ..measuring.uploads import Uploads
from .binding import Binder
from .plan import Plan


class KernelTrial(Trial):
    """Only the arrays that a kernel does not declare const are restored."""

    setup: Plan

    def __init__(self, plan: Plan, module: Module, service: Service, uploads: Uploads) -> None:
        super().__init__(plan, service, uploads)
        self._bind(plan, module)
        self._start(plan)

    def _bind(self, plan: Plan, module: Module) -> None:
        self._module, self._tables, self._resets = module, {}, []
        self._read_backs: list[Action] = []
        binder = Binder(
            lambda path: self._backend.address(self.arrays[path].data),
            lambda snapshot: self._backend.to_host(self._uploads.array(snapshot)),
            self._place,
        )
        pairs = list(zip(plan.steps, module.kernels, strict=True))
        self._values = [binder.arguments(kernel, step.arguments, plan.arguments) for step, kernel in pairs]
        sources = {
            name: binder.symbol_source(name, each, plan.arguments[name]) for name, each in module.symbols.items()
        }
        self.mutable = binder.writable
        self._require_launchable(plan)
        self._set_ups = [self._array_resets[FIRST_POISON][path] for path in self.arrays if path not in self.mutable]
        for name, symbol in module.symbols.items():
            self._set_symbol(name, symbol, *sources[name])

    def _start(self, plan: Plan) -> None:
        self.setup, self.facts = plan, dict(plan.config)
        for set_up in self._set_ups:
            set_up()
        reachable = [each.data for each in (*self.arrays.values(), *self._tables.values())]
        self._launches = [
            self._backend.bound(kernel, step.grid, step.block, arguments, step.shared_bytes, reachable)
            for step, kernel, arguments in zip(plan.steps, self._module.kernels, self._values, strict=True)
        ]

    def turn_to(self, plan: Plan, module: Module) -> bool:
        """Take on a plan that needs the same arrays, as most of a sweep's do. Whether this one does."""
        if plan.data_key() != self.setup.data_key():
            return False
        if module is self._module:
            self._require_launchable(plan)
        else:
            self._bind(plan, module)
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

    def run(self) -> None:
        for launch in self._launches:
            launch()

    def difference(self, wanted: Mapping[str, Wanted]) -> str | None:
        for read_back in self._read_backs:
            read_back()
        return super().difference(wanted)

    def explain_wrong(self) -> None:
        constant = {path for path, buffer in self.buffers.items() if isinstance(buffer, Snapshot)} - set(self.mutable)
        if written := sorted(self.changed(constant - set(self.setup.outputs))):
            raise Wrong(
                f"the kernel wrote to {' and '.join(written)}, which it declares const. A const array is not restored "
                "between launches: remove the const, or the cast that gets around it"
            )

"""A kernel with its data, its knobs and the answer that it should give."""

import re
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import zip_longest
from math import prod
from typing import Any, NamedTuple

from ..experiment.sources import read_source
from ..geometry.device import DeviceSpec, has_wgps
from ..geometry.validate import whole
from ..runtime.errors import Infeasible
from ..runtime.variant import Variant, uses_wave_header, without_comments
from ..runtime.waves import dispatch
from ..schema import COLUMNS, GRID_KNOBS, LAUNCH_KNOBS, Row
from ..worker.config import Config, Derived
from ..worker.handle import Worker
from ..worker.machine import Machine, Settings
from ..worker.plan import Plan, Step
from ..worker.snapshots import Snapshot, freeze_functions
from .arguments import Arguments
from .describe import describe_launch, describe_resources
from .job import Constraints, Job
from .knobs import USUAL_VALUES, Knob, check_launch_value, check_name, extent, is_macro, macro_text

_DEFAULT_BLOCKS: dict[int, Any] = {1: 256, 2: (16, 16), 3: (8, 8, 4)}
_BLOCK_MACRO = "TK_BLOCK_SIZE"


class Launch(NamedTuple):
    """One of a workload's launches. What is left out follows the workload; each value may be a function."""

    name: str
    args: Sequence[str] | None = None  # names from the workload's `args`, in this kernel's order
    blocks: Any = None
    block_size: Any = None
    shared_bytes: Any = None


class Workload(Job):
    """A kernel to measure. docs/api.md describes each argument.

    `args` are in the kernel's order, and their arrays are copied now. `size` counts the items that a
    covering grid gives one thread each. `args`, `expect`, `size` and `shared_bytes` (dynamic LDS) may hold
    functions of the configuration; `check` and `metrics` are such functions, and see the arrays after the run.
    """

    default_timeout_s = 10.0
    needs_backend = True

    def __init__(
        self,
        source: Any,
        name: str | Launch | Sequence[Launch] | None = None,
        args: Mapping[str, Any] | None = None,
        *,
        size: Any = None,
        expect: Mapping[str, Any] | None = None,
        outputs: Iterable[str] = (),
        check: Callable[[Config], Any] | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        knobs: Mapping[str, Any] | None = None,
        constraints: Constraints = (),
        shared_bytes: Any = 0,
        metrics: Mapping[str, Callable[[Config], Any]] | None = None,
        options: Sequence[str] = (),
        title: str | None = None,
        recording: str | None = None,
    ) -> None:
        super().__init__(knobs, constraints)
        self.source, own_name, own_options = read_source(source)
        self.options = (*own_options, *([options] if isinstance(options, str) else options))
        name = name or own_name
        if not name:
            raise TypeError("give the kernel's name, as in tk.Workload(source, 'saxpy', args={...})")
        listed: Sequence[Any] = [name] if isinstance(name, str | Launch) else name
        self.launches = [Launch(each) if isinstance(each, str) else each for each in listed]
        self.title, self.recording = title or self.launches[0].name, recording
        self.arguments = Arguments({} if args is None else args, expect or {}, outputs, rtol, atol)
        self.checked = bool(expect or check)
        self._size = Derived(size, lambda value: None if value is None else extent("size", value, 0))
        self._shared_bytes = shared_bytes
        functions = dict(metrics or {})
        if taken := set(functions) & {*COLUMNS, *self.knobs, "check"}:
            raise ValueError(f"a metric cannot be called {taken.pop()}, because results use that name")
        functions |= {"check": check} if check else {}
        self._functions = freeze_functions(functions) if functions else None

        code = without_comments(self.source)
        self._needs_block_macro = _BLOCK_MACRO in code
        for launch in self.launches:
            self.arguments.require(launch.args or (), launch.name)
            if not re.fullmatch(r"[\w:]+(<[^;{}#\n]*>)?", launch.name):
                raise ValueError(f"{launch.name!r} is not a kernel's name, such as 'saxpy' or 'scale<float, 4>'")
        for knob_name, knob in self.knobs.items():
            for value in (*knob.values, knob.default):
                self.check_knob(knob_name, value)
        self._one_grid_knob({name: knob.default for name, knob in self.knobs.items()})

    def __repr__(self) -> str:
        return f"<Workload {self.title}: {self.knobs}>"

    def _is_macro(self, name: str) -> bool:
        return is_macro(name, self.source, tuple(launch.name for launch in self.launches))

    def _is_for_compiler(self, name: str) -> bool:
        return name not in LAUNCH_KNOBS and (name not in self.knobs or self.knobs[name].macro)

    def _launches_set(self, field: str) -> bool:
        return all(getattr(launch, field) is not None for launch in self.launches)

    def check_knob(self, name: str, value: Any) -> None:
        if name not in LAUNCH_KNOBS:
            check_name(name)
            if self._is_for_compiler(name):
                if name in self.arguments.names:
                    raise ValueError(f"{name} is an argument: to vary it, declare tk.Knob(values, macro=False)")
                self._is_macro(name)
                if value is not None:
                    macro_text(name, value)
        elif value is not None:
            check_launch_value(name, value)
            field = "blocks" if name in GRID_KNOBS else name
            if field in Launch._fields and name not in self.knobs and self._launches_set(field):
                raise ValueError(f"{self.title} sets its own {field}, so the knob {name} would do nothing")
            if name == "launch_bounds" and "__launch_bounds__" in without_comments(self.source):
                raise ValueError("the source has its own __launch_bounds__, so the knob launch_bounds cannot set them")

    @staticmethod
    def _one_grid_knob(knobs: Mapping[str, Any]) -> None:
        if len(given := [name for name in GRID_KNOBS if knobs.get(name) is not None]) > 1:
            raise ValueError(f"{' and '.join(given)} each set the grid's size: give only one")

    def with_defaults(self, knobs: Mapping[str, Any], machine: Machine) -> dict[str, Any]:
        assert machine.device
        self._one_grid_knob(knobs)
        replaced = GRID_KNOBS if any(name in knobs for name in GRID_KNOBS) else ()
        config = {name: knob.default for name, knob in self.knobs.items() if name not in replaced} | dict(knobs)
        config["wave_size"] = config.get("wave_size") or machine.device.wave_size
        if config.get("block_size") is None and not self._launches_set("block_size"):
            config["block_size"] = _DEFAULT_BLOCKS[len(self.size_of(config, machine.device) or (1,))]
        return config

    def size_of(self, config: Mapping[str, Any], device: DeviceSpec) -> tuple[int, ...] | None:
        return self._size({**config, "device": device})

    def shared_bytes_of(self, config: Mapping[str, Any], device: DeviceSpec) -> int:
        return self._steps(config, device, self.variant(config, device))[0][0].shared_bytes

    def values_of(self, name: str) -> list[Any]:
        if name in self.knobs or name not in USUAL_VALUES:
            return super().values_of(name)
        has_size = self._size.fixed or self._size.function
        return [value for value in USUAL_VALUES[name] if has_size or value is not None]

    def usual_knobs(self) -> dict[str, Knob]:
        if any(name in LAUNCH_KNOBS for name in self.knobs):
            return self.knobs
        usual = {}
        if len(self._size.fixed or (1,)) > 1:
            usual["block_size"] = Knob([(8, 8), (16, 8), (16, 16), (32, 8), (64, 4), (32, 16), (32, 32)], (16, 16))
        else:
            grids = self.values_of("blocks_per_cu")
            usual |= {"blocks_per_cu": Knob(grids, grids[0]), "block_size": Knob(self.values_of("block_size"), 256)}
        fixed = {"block_size": self._launches_set("block_size"), "blocks_per_cu": self._launches_set("blocks")}
        return {name: knob for name, knob in usual.items() if not fixed[name]} | self.knobs

    def is_single(self, name: str, value: Any) -> bool:
        shaped = name in ("block_size", "blocks") and isinstance(value, tuple) and isinstance(value[0], int)
        return shaped and len(self._size.fixed or ()) == len(value) > 1

    def variant(self, config: Mapping[str, Any], device: DeviceSpec) -> Variant:
        """What to compile. Raises `Infeasible` if `device` cannot honour a knob."""
        wave = dispatch(device, config.get("wave_size"))
        wave.require(uses_wave_header(self.source))
        if config.get("cu_mode") and not has_wgps(device.arch):
            raise Infeasible(f"only RDNA has a CU mode, and {device.name} is not RDNA")
        texts = {k: macro_text(k, v) for k, v in config.items() if self._is_for_compiler(k) and v is not None}
        names = (re.sub(r"(?<=[<,\s(])\w+", lambda m: texts.get(m[0], m[0]), each.name) for each in self.launches)
        macros = {name: text for name, text in sorted(texts.items()) if self._is_macro(name)}
        threads = 0
        if self._needs_block_macro or config.get("launch_bounds"):
            blocks = [self._block(launch, {**config, "device": device}) for launch in self.launches]
            threads = max(map(prod, blocks))
            if self._needs_block_macro:
                macros[_BLOCK_MACRO] = str(prod(blocks[0]))
                macros |= {f"{_BLOCK_MACRO}_{axis}": str(n) for axis, n in zip("XYZ", (*blocks[0], 1, 1), strict=False)}
        bounds = threads if config.get("launch_bounds") else 0
        cu_mode = bool(config.get("cu_mode"))
        return Variant(self.source, tuple(names), wave, tuple(macros.items()), bounds, cu_mode, self.options)

    @staticmethod
    def _block(launch: Launch, values: Mapping[str, Any]) -> tuple[int, ...]:
        return extent(
            "block_size", values["block_size"] if launch.block_size is None else Derived(launch.block_size)(values)
        )

    def _grid(self, launch: Launch, values: Mapping[str, Any], block: tuple[int, ...]) -> tuple[int, ...]:
        device, size = values["device"], self._size(values)
        if launch.blocks is not None:
            return extent("blocks", Derived(launch.blocks)(values))
        if values.get("blocks_per_cu"):
            return (values["blocks_per_cu"] * device.count(),)
        if values.get("vcores_per_wgp"):
            return (values["vcores_per_wgp"] * device.count(wgps=True),)
        if values.get("blocks"):
            return extent("blocks", values["blocks"])
        if size is None:
            raise ValueError(f"{self.title} has no size for a grid to cover: give size=, or a grid knob and expect=")
        return tuple(max(1, -(-items // threads)) for items, threads in zip_longest(size, block, fillvalue=1))

    def _steps(
        self, config: Mapping[str, Any], device: DeviceSpec, variant: Variant
    ) -> tuple[list[Step], dict[str, Any]]:
        """The launches, and the configuration with its size and geometry filled in."""
        given = {**config, "device": device}
        size = self._size(given)
        given["size"] = size[0] if size and len(size) == 1 else size
        steps, values = [], given
        for launch, name in zip(self.launches, variant.names, strict=True):
            block = self._block(launch, given)
            grid = self._grid(launch, values if launch.blocks is not None else given, block)
            shape = {
                "blocks": grid[0] if len(grid) == 1 else grid,
                "block_size": block[0] if len(block) == 1 else block,
            }
            shared = Derived(self._shared_bytes if launch.shared_bytes is None else launch.shared_bytes)(given | shape)
            names = tuple(self.arguments.names if launch.args is None else launch.args)
            steps.append(Step(name, names, grid, block, whole("shared_bytes", shared)))
            if len(steps) == 1:  # the first launch is the one that rows and functions see
                values = given | shape
        return steps, values

    def _plan(self, config: Mapping[str, Any], device: DeviceSpec) -> Plan:
        variant = self.variant(config, device)
        steps, values = self._steps(config, device, variant)
        arguments, expected = self.arguments.resolve(values)
        held = self.arguments
        return Plan(variant, tuple(steps), arguments, held.outputs, expected, self._functions, values, held.tolerance)

    def plan(self, config: Mapping[str, Any], device: DeviceSpec) -> Plan:
        plan = self._plan(config, device)
        if self.checked:
            return plan
        covering = self._plan({name: None if name in GRID_KNOBS else v for name, v in config.items()}, device)
        inputs = {name: value for name, value in plan.arguments.items() if name not in plan.outputs}
        nan_inputs = tuple(name for name, value in inputs.items() if isinstance(value, Snapshot) and value.has_nan)
        return plan._replace(covering=covering, nan_inputs=nan_inputs)

    def fingerprint(self, config: Mapping[str, Any], machine: Machine) -> str:
        assert machine.device
        try:
            return self.unmet_constraint(config, machine) or self.plan(config, machine.device).fingerprint()
        except Infeasible as error:
            return str(error)

    def precompile(self, configs: list[dict[str, Any]], worker: Worker) -> None:
        machine = worker.machine()
        assert machine.device
        variants = set()
        for config in configs:
            with suppress(Infeasible):
                if not self.unmet_constraint(config, machine):
                    variants.add(self.variant(config, machine.device))
        if len(variants) > 1:
            worker.call("precompile", list(variants))

    def _measure(
        self,
        config: Mapping[str, Any],
        machine: Machine,
        worker: Worker,
        settings: Settings,
        stop: threading.Event | None,
    ) -> Row:
        device = machine.device
        assert device
        fields: Row = {"checked": self.checked, "cache": settings.cache}
        try:
            plan = self.plan(config, device)
        except Infeasible as error:
            return fields | {"status": error.status, "reason": str(error)}
        fields |= describe_launch(plan, device)
        fields |= worker.call("measure", plan, settings, timeout_s=settings.timeout_s, stop=stop)
        if "resources" in fields:
            fields |= describe_resources(plan, fields.pop("resources"), device)
        if fields["status"] == "ok" and (size := plan.config["size"]) is not None:
            fields["items_per_s"] = prod(extent("size", size, 0)) / fields["time_us"] * 1e6
        return fields

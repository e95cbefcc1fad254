"""A kernel with its data, its knobs and the answer that it should give."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from math import prod
from numbers import Integral
from typing import Any

from ..geometry.device import DeviceSpec, has_wgps
from ..geometry.targets import MAX_BLOCK_SIZE
from ..geometry.validate import whole
from ..runtime.emulator.backend import EMULATED_DEVICE
from ..runtime.errors import Infeasible
from ..runtime.kernel import Dim3
from ..runtime.source.kernels import Habits, habits_of
from ..runtime.variant import Variant
from ..runtime.waves import dispatch
from ..schema import COLUMNS, GRID_KNOBS, LAUNCH_KNOBS, Row
from ..worker.config import Config, Derived
from ..worker.handle import Worker
from ..worker.machine import Machine, Settings
from ..worker.plan import Plan, Step
from ..worker.snapshots import Snapshot, freeze_functions
from ..worker.values import buffers
from . import launches as launch_rules
from .arguments import Arguments
from .constraints import Constraints
from .describe import describe_launch, describe_resources
from .job import Job
from .knobs import USUAL_BLOCKS_2D, USUAL_VALUES, Knob, check_launch_value, check_name, extent
from .launches import BLOCK_AXES, DEFAULT_BLOCKS, Launch, block_from_axes, block_of, collapsed
from .macros import defines_itself, follows_block, is_macro, is_template_argument, macro_text, with_arguments
from .sources import GivenOptions, read_source, require_kernels

_BLOCK_MACROS = ("TK_BLOCK_SIZE_X", "TK_BLOCK_SIZE_Y", "TK_BLOCK_SIZE_Z")


class Workload(Job):
    """A kernel to measure, with its data and the answer that it should give.

    A function may stand for any value in `args`, `symbols` and `expect`, and for `size` and `shared_bytes`. It takes
    one configuration, and reads `c.name` or `c["name"]`: a knob, `device`, `size`, `blocks`, `block_size` or an
    argument.

    Args:
        source: A path to a file as it is in your project, the text, or a `cupy.RawKernel`. It is read now, with
            the headers that it includes.
        name: The kernel, such as `"blur<float, block_size>"`, or a list of `Launch` for several in turn.
        args: The arguments by name, in the kernel's order. Each is a number, a NumPy, CuPy or PyTorch array (which
            is copied now), a `Scratch`, None for a null pointer, a tuple for a vector type, a list of arrays for a
            `T**`, or a dict for a struct's fields in order.
        size: The items that a covering grid gives one thread each; a tuple for 2-D or 3-D.
        symbols: Values for `__constant__` and `__device__` variables, by name, in the forms that `args` takes.
        expect: What arrays should hold after one run, by name or by a path such as `"planes.1"` or `"view.data"`.
        outputs: The names of arrays to poison before each run, so that an element that is never written shows.
        check: A function that sees the arrays after the run, and fails by returning false or by an `assert`.
        rtol: The relative tolerance for floats. By default it follows their type.
        atol: The absolute tolerance. By default it follows the size of the expected values.
        knobs: A list of values, or a `Knob`, for each knob that sliders and bare sweeps offer.
        constraints: What a configuration must meet: text such as `"TILE <= block_size"`, or functions. In a dict,
            each key is the reason that a row gives.
        shared_bytes: Dynamic LDS per block, in bytes; 0 by default.
        metrics: Functions that see the arrays and `time_us`, each of which adds a column.
        options: The compiler's options, such as `["-I", "include", "-DFAST"]`.
        title: What rows and charts call it; by default the kernel's name.
        recording: For a study, the recorded sweep that the explorer shows when there is no GPU.

    Example:
        >>> source = "__global__ void twice(float* x) { x[threadIdx.x] *= 2; }"
        >>> x = np.arange(64, dtype=np.float32)
        >>> job = tk.Workload(source, "twice", {"x": x}, expect={"x": 2 * x}, size=64)
        >>> tk.measure(job, block_size=64).status
        'ok'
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
        symbols: Mapping[str, Any] | None = None,
        expect: Mapping[str, Any] | None = None,
        outputs: Iterable[str] = (),
        check: Callable[[Config], Any] | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        knobs: Mapping[str, Any] | None = None,
        constraints: Constraints = (),
        shared_bytes: Any = 0,
        metrics: Mapping[str, Callable[[Config], Any]] | None = None,
        options: GivenOptions = (),
        title: str | None = None,
        recording: str | None = None,
    ) -> None:
        self.source = read_source(source, options)
        name = name or (getattr(source, "name", None) if hasattr(source, "code") else None)
        if not name:
            raise TypeError("give the kernel's name, as in tk.Workload(source, 'saxpy', args={...})")
        self.launches = launch_rules.listed(name)
        self._kernels = tuple(launch.name for launch in self.launches)
        require_kernels(self.source, self._kernels)
        self.title, self.recording = title or self._kernels[0], recording
        self.arguments = Arguments({} if args is None else args, symbols or {}, expect or {}, outputs, (rtol, atol))
        for launch in self.launches:
            self.arguments.require(launch.args or (), launch.name)
        self.checked = bool(expect or check)
        self._size = Derived(size, lambda value: None if value is None else extent("size", value, 0))
        self._shared_bytes = shared_bytes

        self.knobs = {}  # until they are declared, which may need to know the kernel's dimensions
        declared = {name: [given] if self.is_single(name, given) else given for name, given in (knobs or {}).items()}
        super().__init__(declared, constraints)
        for knob_name, knob in self.knobs.items():
            for value in (*knob.values, knob.default):
                self.check_knob(knob_name, value)
        _require_one_grid_knob(self._defaults)

        functions = dict(metrics or {})
        if taken := set(functions) & {*COLUMNS, *self.knobs, "check"}:
            raise ValueError(f"a metric cannot be called {taken.pop()}, because results use that name")
        functions |= {"check": check} if check else {}
        self._functions = freeze_functions(functions) if functions else None

    def __repr__(self) -> str:
        return f"<Workload {self.title}: {self.knobs}>"

    @property
    def _defaults(self) -> dict[str, Any]:
        return {name: knob.default for name, knob in self.knobs.items()}

    def _is_for_compiler(self, name: str) -> bool:
        return name not in LAUNCH_KNOBS and (name not in self.knobs or self.knobs[name].macro)

    def launches_set(self, field: str) -> bool:
        """Whether every launch gives its own `blocks` or `block_size`."""
        return all(getattr(launch, field) is not None for launch in self.launches)

    def _sets_block(self, name: str) -> bool:
        return name in BLOCK_AXES and not self.launches_set("block_size")

    def habits(self, config: Mapping[str, Any] | None = None) -> Habits:
        """What the first kernel's code says of the launches that suit it, with these knobs or else the defaults."""
        knobs = self._defaults if config is None else config
        return habits_of(self.source, self._kernels[0], tuple(self._knob_macros(knobs).items()))

    def check_knob(self, name: str, value: Any) -> None:
        if name in LAUNCH_KNOBS:
            if value is not None:
                self._check_launch_knob(name, value)
            return
        check_name(name)
        is_argument = name in (*self.arguments.names, *self.arguments.symbols)
        if self._sets_block(name):
            if value is not None:
                whole(name, value, 1)
            if self.source.holds(rf"#\s*define\s+{name}\b") and defines_itself(name, self.source, self._kernels):
                raise ValueError(f"the source defines {name} itself, so it could not follow the block: use #ifndef")
        elif not self._is_for_compiler(name):
            if is_argument and name not in self.arguments.numbers and not self.arguments.is_function(name):
                raise ValueError(f"the knob {name} cannot stand for the argument of that name, which is no number")
        elif is_argument:
            raise ValueError(f"{name} is an argument: to vary it, declare tk.Knob(values, macro=False)")
        else:
            is_macro(name, self.source, self._kernels)
            if value is not None:
                macro_text(name, value)

    def _check_launch_knob(self, name: str, value: Any) -> None:
        check_launch_value(name, value)
        field = "blocks" if name in GRID_KNOBS else name
        if field in Launch._fields and name not in self.knobs and self.launches_set(field):
            raise ValueError(f"{self.title} sets its own {field}, so the knob {name} would do nothing")
        may_clash = name == "launch_bounds" and self.source.mentions("__launch_bounds__")
        if may_clash and any(habits_of(self.source, kernel).has_launch_bounds for kernel in self._kernels):
            raise ValueError("the kernel has its own __launch_bounds__, so the knob launch_bounds cannot set them")

    def with_defaults(self, knobs: Mapping[str, Any], machine: Machine) -> dict[str, Any]:
        assert machine.device
        _require_one_grid_knob(knobs)
        config = {name: value for name, value in self._defaults.items() if name not in self.replaced_by(knobs)}
        config |= knobs
        config["wave_size"] = config.get("wave_size") or machine.device.wave_size
        if self.launches_set("block_size"):
            return config
        if config.get("block_size") is None:
            config["block_size"] = block_from_axes(config)
        if config["block_size"] is None:
            config["block_size"] = DEFAULT_BLOCKS[len(self.size_of(config, machine.device) or (1,))]
        sides = dict(zip(BLOCK_AXES, (*extent("block_size", config["block_size"]), 1, 1), strict=False))
        return {name: sides[name] for name in BLOCK_AXES if name in self.knobs} | config

    def replaced_by(self, knobs: Iterable[str]) -> set[str]:
        names = set(knobs)
        replaced = set(GRID_KNOBS) if names & set(GRID_KNOBS) else set()
        if any(map(self._sets_block, names)):
            replaced.add("block_size")
        elif "block_size" in names:
            replaced.update(filter(self._sets_block, BLOCK_AXES))
        return replaced

    def size_of(self, config: Mapping[str, Any], device: DeviceSpec) -> Dim3 | None:
        return self._size({**config, "device": device})

    @property
    def _dimensions(self) -> int | None:
        """Of `size`, if that can be told before any knob is given."""
        with suppress(KeyError, AttributeError, TypeError):
            return len(self.size_of(self._defaults, EMULATED_DEVICE) or ()) or None
        return None

    def values_of(self, name: str) -> list[Any]:
        if name in self.knobs or name not in USUAL_VALUES:
            return super().values_of(name)
        if name == "block_size" and (self._dimensions or 1) > 1:
            return list(USUAL_BLOCKS_2D)
        has_size = self._size.fixed or self._size.function
        return [value for value in USUAL_VALUES[name] if has_size or value is not None]

    def usual_knobs(self) -> dict[str, Knob]:
        """The declared knobs, with the block and the grid only where the workload leaves them free to vary."""
        has_own_block = self.launches_set("block_size")
        declares_launch = any(name in LAUNCH_KNOBS or name in BLOCK_AXES for name in self.knobs)
        if declares_launch or (has_own_block and self.knobs):
            return self.knobs
        usual, is_flat = {}, (self._dimensions or 1) == 1
        has_size = self._size.fixed or self._size.function
        if is_flat and not self.launches_set("blocks") and (not has_size or self.habits().strides):
            grids = self.values_of("blocks_per_cu")
            usual["blocks_per_cu"] = Knob(grids, grids[0])
        if not has_own_block:
            usual["block_size"] = Knob(self.values_of("block_size"), DEFAULT_BLOCKS[1 if is_flat else 2])
        return usual | self.knobs

    def is_single(self, name: str, value: Any) -> bool:
        is_shape = (
            isinstance(value, tuple) and 1 < len(value) <= 3 and all(isinstance(side, Integral) for side in value)
        )
        if name not in ("block_size", "blocks") or not is_shape:
            return False
        if (self._dimensions or 1) > 1:
            return True
        could_launch = name == "blocks" or prod(value) <= MAX_BLOCK_SIZE
        return could_launch and habits_of(self.source, self._kernels[0]).uses_y

    def constraint_values(self, config: Mapping[str, Any], machine: Machine) -> dict[str, Any]:
        size = {} if self._size.fixed is None else {"size": collapsed(self._size.fixed)}
        return self.arguments.numbers | size | super().constraint_values(config, machine)

    def _knob_macros(self, config: Mapping[str, Any]) -> dict[str, str]:
        names = [name for name in sorted(config) if self._is_for_compiler(name) and not self._sets_block(name)]
        given = [name for name in names if config[name] is not None and is_macro(name, self.source, self._kernels)]
        return {name: macro_text(name, config[name]) for name in given}

    def _macros(self, config: Mapping[str, Any], device: DeviceSpec) -> dict[str, str]:
        """The knobs' macros, after those that follow the first launch's block."""
        macros = {}
        wanted = [name for name in BLOCK_AXES if follows_block(name, self.source, self._kernels)]
        if self.source.holds("TK_BLOCK_SIZE"):
            wanted += ["TK_BLOCK_SIZE", *_BLOCK_MACROS]
        if wanted:
            sizes = self._block_sizes(self.launches[0], config, device)
            macros = {name: sizes[name.removeprefix("TK_").lower()] for name in wanted}
        return macros | self._knob_macros(config)

    def _block_sizes(self, launch: Launch, config: Mapping[str, Any], device: DeviceSpec) -> dict[str, str]:
        block = block_of(launch, {**config, "device": device})
        sides = dict(zip(BLOCK_AXES, (*block, 1, 1), strict=False))
        if launch.block_size is None:
            for name, side in sides.items():
                if config.get(name) not in (None, side):
                    raise Infeasible(f"{name}={config[name]} and block_size={collapsed(block)} disagree")
        return {name: str(size) for name, size in {"block_size": prod(block), **sides}.items()}

    def _kernel_name(self, launch: Launch, config: Mapping[str, Any], device: DeviceSpec) -> str:
        texts = {}
        if any(is_template_argument(name, launch.name) for name in ("block_size", *BLOCK_AXES)):
            texts = self._block_sizes(launch, config, device)
        for name, value in config.items():
            is_settled = name == "block_size" or value is None
            if not is_settled and is_template_argument(name, launch.name):
                texts[name] = macro_text(name, value)
        return with_arguments(launch.name, texts)

    def variant(
        self, config: Mapping[str, Any], device: DeviceSpec, values: Mapping[str, Any] | None = None
    ) -> Variant:
        """What to compile, given the resolved arguments if they are at hand. Raises `Infeasible`."""
        wave = dispatch(device, config.get("wave_size"))
        wave.require(self.source.uses_wave_header)
        if config.get("cu_mode") and not has_wgps(device.arch):
            raise Infeasible(f"only RDNA has a CU mode, and {device.name} is not RDNA")
        bounds = 0
        if config.get("launch_bounds"):
            bounds = max(prod(block_of(launch, {**config, "device": device})) for launch in self.launches)
        if any(name in config for name in BLOCK_AXES):
            self._block_sizes(self.launches[0], config, device)  # which refuses sides that disagree with the block
        keys = [
            tuple(self.arguments.keys(name, values) for name in self._argument_names(each)) for each in self.launches
        ]
        return Variant(
            self.source,
            tuple(self._kernel_name(launch, config, device) for launch in self.launches),
            wave,
            tuple(self._macros(config, device).items()),
            bounds,
            bool(config.get("cu_mode")),
            tuple(keys) if any(map(any, keys)) else (),
            tuple((name, self.arguments.keys(name, values)) for name in self.arguments.symbols),
        )

    def _argument_names(self, launch: Launch) -> tuple[str, ...]:
        return tuple(self.arguments.names if launch.args is None else launch.args)

    def steps(
        self, config: Mapping[str, Any], device: DeviceSpec, any_grid: bool = False
    ) -> tuple[list[Step], dict[str, Any]]:
        """The launches, and the configuration with its size and the first launch's geometry filled in.

        With `any_grid`, a grid that nothing sets is one block, where otherwise it is an error.
        """
        size = self.size_of(config, device)
        given = {**self.arguments.numbers, **config, "device": device, "size": size and collapsed(size)}
        steps, first = list[Step](), dict[str, Any]()
        for launch in self.launches:
            block = block_of(launch, given)
            # A launch's own function for its grid sees the first launch's geometry, or for the first, its block.
            seen = given | (first or {"block_size": collapsed(block)}) if launch.blocks is not None else given
            grid = launch_rules.grid_of(launch, seen, block, size) or ((1,) if any_grid else None)
            if grid is None:
                raise ValueError(
                    f"{self.title} has no size for a grid to cover: give size=, or a grid knob and expect="
                )
            shape = {"blocks": collapsed(grid), "block_size": collapsed(block)}
            shared_bytes = launch_rules.shared_bytes_of(launch, self._shared_bytes, given | shape)
            name = self._kernel_name(launch, config, device)
            steps.append(Step(name, self._argument_names(launch), grid, block, shared_bytes))
            first = first or shape
        return steps, {**config, "device": device, "size": given["size"], **first}

    def _plan(self, config: Mapping[str, Any], device: DeviceSpec) -> Plan:
        steps, facts = self.steps(config, device)
        varied = [name for name in self.arguments.numbers if name in self.knobs and name not in LAUNCH_KNOBS]
        resolved = self.arguments.resolve(facts, varied)
        return Plan(
            variant=self.variant(config, device, resolved.values),
            steps=tuple(steps),
            arguments=resolved.values,
            outputs=self.arguments.outputs,
            expected=resolved.expected,
            functions=self._functions,
            config=facts,
            tolerance=self.arguments.tolerance,
            hint=resolved.hint,
        )

    def plan(self, config: Mapping[str, Any], device: DeviceSpec) -> Plan:
        plan = self._plan(config, device)
        if self.checked:
            return plan
        covering = self._plan({name: None if name in GRID_KNOBS else value for name, value in config.items()}, device)
        inputs = {path: each for path, each in buffers(plan.arguments).items() if path not in plan.outputs}
        nan_inputs = tuple(path for path, each in inputs.items() if isinstance(each, Snapshot) and each.has_nan)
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


def _require_one_grid_knob(knobs: Mapping[str, Any]) -> None:
    given = [name for name in GRID_KNOBS if knobs.get(name) is not None]
    if len(given) > 1:
        raise ValueError(f"{' and '.join(given)} each set the grid's size: give only one")

"""A kernel with its data, its knobs and the answer that it should give."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ...geometry.device import DeviceSpec
from ...geometry.validate import by_name
from ...results.rows import BLOCK_AXES, ID_LETTERS, LAUNCH_KNOBS, Knobs, Row
from ...runtime.errors import Infeasible
from ...runtime.variant import Variant
from ...worker.data.config import Config, Derived
from ...worker.data.snapshots import digest_of
from ...worker.kernel.measurement import Compiled, KernelMeasurement
from ...worker.kernel.plan import Plan
from ...worker.kernel.runner import KernelRunner
from ...worker.machine import Machine, Settings
from ...worker.measuring.measurement import Measure
from ..arguments import Arguments
from ..checked import CheckedJob
from ..constraints import Constraints
from ..inputs import as_size
from ..knobs import Knob
from ..work import Amount, Work
from .describe import describe_launch, describe_resources
from .knob_rules import USUAL_VALUES, KnobRules, require_one_grid_knob
from .launches import Launch, listed
from .planner import Planner
from .sources import GivenOptions, read_source, require_kernels, require_own_order


class Workload(CheckedJob[Plan]):
    """A kernel to measure, with its data and the answer that it should give.

    A function may stand for any value in `args`, `symbols` and `expect`, and for `size`, `shared_bytes`,
    `bytes_moved` and `flops`. It takes one configuration, and reads `c.name` or `c["name"]`: a knob, `device`, `size`,
    `blocks`, `block_size` or an argument.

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
        check: A function that sees the arrays after the run, and fails by returning false or by an `assert`. The
            first line of its docstring goes into the verdict.
        rtol: The relative tolerance for floats. By default it follows their type.
        atol: The absolute tolerance. By default it follows the size of each group of expected values.
        knobs: A list of values, or a `Knob`, for each knob that sliders and bare sweeps offer.
        constraints: What a configuration must meet: text such as `"TILE <= block_size"`, or functions. In a dict,
            each key is the reason that a row gives.
        shared_bytes: Dynamic LDS per block, in bytes; 0 by default.
        bytes_moved: The bytes that one run must read and write. Rows then give their share of the device's limit.
        flops: The floating-point operations of one run, for the same purpose. A multiply-add is two.
        flop_type: With `flops`: `"float32"`, `"float64"`, `"float16"`, or `"matrix"` for any on the matrix cores.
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

    runner = KernelRunner
    default_timeout_s = 10.0
    _planner_type = Planner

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
        bytes_moved: Amount = None,
        flops: Amount = None,
        flop_type: str | None = None,
        metrics: Mapping[str, Callable[[Config], Any]] | None = None,
        options: GivenOptions = (),
        title: str | None = None,
        recording: str | None = None,
    ) -> None:
        if not name and hasattr(source, "code"):
            name = getattr(source, "name", None)
        if not name:
            raise TypeError("give the kernel's name, as in tk.Workload(source, 'saxpy', args={...})")
        self._inputs = self.planner = planner = self._planner_type(
            source=read_source(source, options),
            launches=listed(name),
            arguments=Arguments(args, symbols, expect, outputs, (rtol, atol)),
            size=Derived(size, as_size),
            shared_bytes=shared_bytes,
            is_checked=bool(expect or check),
            work=Work(bytes_moved, flops, flop_type),
        )
        require_kernels(planner.source, planner.kernels)
        for launch in planner.launches:
            planner.arguments.require(launch.args or (), launch.name)
            if launch.args is None:
                require_own_order(planner.source, launch.name, planner.arguments.names)
        self.title, self.recording = title or planner.kernels[0], recording
        self._rules = KnobRules(planner)
        self._declare(by_name("knobs", knobs), constraints)
        self._take_functions(check, metrics)
        self._version_id = digest_of(planner.source.digest, planner.kernels, planner.checks())[:ID_LETTERS]

    def _declare(self, knobs: Mapping[str, Any], constraints: Constraints) -> None:
        super().__init__(
            {name: [each] if self.is_single(name, each) else each for name, each in knobs.items()}, constraints
        )
        for name, knob in self.knobs.items():
            for value in (*knob.values, knob.default):
                self.check_knob(name, value)
        require_one_grid_knob(self.defaults)

    def check_knob(self, name: str, value: Any) -> None:
        self._rules.check(name, value)

    def with_defaults(self, knobs: Knobs, machine: Machine) -> Knobs:
        return self._rules.with_defaults(knobs, machine.gpu)

    def replaced_by(self, names: Iterable[str]) -> set[str]:
        return self._rules.replaced_by(names)

    def values_of(self, name: str) -> list[Any]:
        if name in USUAL_VALUES and name not in self.knobs:
            return self._rules.usual_values(name)
        return super().values_of(name)

    def usual_knobs(self) -> dict[str, Knob]:
        return self._rules.usual_knobs()

    def is_single(self, name: str, value: Any) -> bool:
        return self._rules.is_shape(name, value)

    def variant(self, config: Knobs, machine: Machine) -> Variant | None:
        with suppress(Infeasible):
            return None if self.unmet_constraint(config, machine) else self.planner.variant(config, machine.gpu)
        return None

    def _setup(self, config: Knobs, device: DeviceSpec) -> Plan:
        return self.planner.plan(config, device)

    def _describe(self, setup: Plan, device: DeviceSpec) -> Row:
        tuned = [name for name, knob in self.knobs.items() if not knob.macro and not knob.problem]
        return describe_launch(setup, device, [name for name in tuned if name not in (*LAUNCH_KNOBS, *BLOCK_AXES)])

    def _describe_known(self, setup: Plan, known: Compiled, device: DeviceSpec) -> Row:
        return describe_resources(setup, known.resources, device) | {"timer": known.timer, "offset_us": known.offset_us}

    def _request(self, setup: Plan, settings: Settings, device: DeviceSpec) -> Measure:
        if setup.covering and settings.precedent:
            label, config = settings.precedent
            covering = self.planner.plan(config, device).covering
            setup = replace(setup, precedent=(label, covering) if covering else None)
        return Measure(KernelMeasurement, setup, settings)

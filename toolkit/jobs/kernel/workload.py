"""A kernel with its data, its knobs and the answer that it should give."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from math import prod
from typing import Any

from ...geometry.device import DeviceSpec
from ...geometry.validate import extent
from ...results.rows import COLUMNS, Row
from ...runtime.errors import Crashed, Infeasible, TimedOut, Wrong
from ...runtime.kernel import Dim3
from ...runtime.variant import Variant
from ...worker.data.config import Config, Derived
from ...worker.data.functions import freeze_functions
from ...worker.handle import Worker
from ...worker.kernel.measurement import Compiled, Measured, Relaunching
from ...worker.kernel.plan import Plan
from ...worker.kernel.requests import Measure
from ...worker.kernel.runner import KernelRunner
from ...worker.machine import Machine, Settings
from ..arguments import Arguments
from ..constraints import Constraints
from ..job import Job
from ..knobs import Knob, Knobs
from .describe import describe_launch, describe_resources
from .identity import problem_id, problem_knobs, version_id
from .knob_rules import USUAL_VALUES, KnobRules, require_one_grid_knob
from .launches import Launch, collapsed, listed
from .planner import Planner
from .sources import GivenOptions, read_source, require_kernels


def _as_size(value: Any) -> Dim3 | None:
    return None if value is None else extent("size", value, 0)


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
        check: A function that sees the arrays after the run, and fails by returning false or by an `assert`. The
            first line of its docstring goes into the verdict.
        rtol: The relative tolerance for floats. By default it follows their type.
        atol: The absolute tolerance. By default it follows the size of each group of expected values.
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

    runner = KernelRunner
    default_timeout_s = 10.0
    can_race = True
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
        metrics: Mapping[str, Callable[[Config], Any]] | None = None,
        options: GivenOptions = (),
        title: str | None = None,
        recording: str | None = None,
    ) -> None:
        if not name and hasattr(source, "code"):
            name = getattr(source, "name", None)
        if not name:
            raise TypeError("give the kernel's name, as in tk.Workload(source, 'saxpy', args={...})")
        self.planner = planner = self._planner_type(
            source=read_source(source, options),
            launches=listed(name),
            arguments=Arguments({} if args is None else args, symbols or {}, expect or {}, outputs, (rtol, atol)),
            size=Derived(size, _as_size),
            shared_bytes=shared_bytes,
            is_checked=bool(expect or check),
        )
        require_kernels(planner.source, planner.kernels)
        for launch in planner.launches:
            planner.arguments.require(launch.args or (), launch.name)
        self.title, self.recording = title or planner.kernels[0], recording
        self._rules = KnobRules(planner)
        self._declare(knobs or {}, constraints)
        self._take_functions(check, metrics or {})
        self._version_id = version_id(planner)
        self._problem_ids: dict[str, str] = {}  # by the problem knobs' values
        self._may_relaunch = True

    def _declare(self, knobs: Mapping[str, Any], constraints: Constraints) -> None:
        super().__init__(
            {name: [each] if self.is_single(name, each) else each for name, each in knobs.items()}, constraints
        )
        self.planner.knobs = self.knobs
        for name, knob in self.knobs.items():
            for value in (*knob.values, knob.default):
                self.check_knob(name, value)
        require_one_grid_knob(self.defaults)

    def _take_functions(
        self, check: Callable[[Config], Any] | None, metrics: Mapping[str, Callable[[Config], Any]]
    ) -> None:
        if taken := set(metrics) & {*COLUMNS, *self.knobs, "check"}:
            raise ValueError(f"a metric cannot be called {taken.pop()}, because results use that name")
        functions = {**metrics, "check": check} if check else dict(metrics)
        if functions:
            self.planner.functions = freeze_functions(functions)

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

    def constraint_values(self, config: Knobs, machine: Machine) -> dict[str, Any]:
        values = dict(self.planner.arguments.numbers)
        if self.planner.size.fixed:
            values["size"] = collapsed(self.planner.size.fixed)
        return values | super().constraint_values(config, machine)

    def fingerprint(self, config: Knobs, machine: Machine) -> str:
        try:
            return self.unmet_constraint(config, machine) or self.planner.plan(config, machine.gpu).fingerprint()
        except Infeasible as error:
            return str(error)

    def refresh(self) -> None:
        self._problem_ids = {}
        self.planner.size.forget_if_changed()
        self.planner.arguments.forget_if_changed()

    def problem_knobs(self, config: Knobs, machine: Machine) -> list[str]:
        try:
            return problem_knobs(self.planner, config, self.planner.plan(config, machine.gpu))
        except Infeasible:
            return super().problem_knobs(config, machine)

    def variant(self, config: Knobs, machine: Machine) -> Variant | None:
        with suppress(Infeasible):
            return None if self.unmet_constraint(config, machine) else self.planner.variant(config, machine.gpu)
        return None

    def _with_precedent(self, plan: Plan, settings: Settings, device: DeviceSpec) -> Plan:
        if plan.covering is None or settings.precedent is None:
            return plan
        label, config = settings.precedent
        covering = self.planner.plan(config, device).covering
        return plan._replace(precedent=covering and (label, covering))

    def _measured(
        self, plan: Plan, worker: Worker, settings: Settings, stop: threading.Event | None, row: Row
    ) -> Measured:
        """If the kernel fails after it was given its own results, it is measured again and never given them."""
        device, was_relaunched = worker.machine().gpu, False

        def note(known: Compiled | Relaunching) -> None:
            nonlocal was_relaunched
            if isinstance(known, Relaunching):
                was_relaunched = True
            else:
                row.update(describe_resources(plan, known.resources, device))
                row.update(timer=known.timer, offset_us=known.offset_us)

        try:
            request = Measure(plan._replace(may_relaunch=self._may_relaunch), settings)
            return worker.call(request, settings.timeout_s, stop, note)
        except (Crashed, TimedOut, Wrong):
            if not was_relaunched:
                raise
        measured = worker.call(Measure(plan._replace(may_relaunch=False), settings), settings.timeout_s, stop, note)
        self._may_relaunch = False
        return measured

    def measure(
        self, config: Knobs, worker: Worker, settings: Settings, stop: threading.Event | None, row: Row
    ) -> None:
        device = worker.machine().gpu
        row |= {"checked": self.planner.is_checked, "cache": settings.cache, "version_id": self._version_id}
        plan = self.planner.plan(config, device)
        problem = problem_knobs(self.planner, config, plan)
        values = repr([(name, config[name]) for name in problem])
        if values not in self._problem_ids:
            self._problem_ids[values] = problem_id(self.planner, plan, problem)
        row |= {"problem_knobs": " ".join(problem), "problem_id": self._problem_ids[values]}
        row |= describe_launch(plan, device)
        if settings.compile_failure:
            raise settings.compile_failure.with_traceback(None)
        measured = self._measured(self._with_precedent(plan, settings, device), worker, settings, stop, row)
        time_us, noise, samples = measured.time_us
        row |= {"time_us": time_us, "noise": noise, "samples": samples, "reason": "; ".join(measured.notes)}
        if plan.config["size"] is not None:
            row["items_per_s"] = prod(extent("size", plan.config["size"], 0)) / time_us * 1e6
        row |= measured.columns

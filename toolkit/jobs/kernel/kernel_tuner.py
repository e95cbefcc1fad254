"""A workload from the arguments of Kernel Tuner's `tune_kernel`."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice, product
from math import prod
from typing import Any

from ...geometry.device import DeviceSpec
from ...geometry.validate import ceil_div
from ...results.rows import BLOCK_AXES, Knobs, plain
from ...runtime.kernel import Dim3
from ...runtime.source.files import Source
from ...runtime.source.kernels import list_kernels
from ...worker.data.config import Config
from ..constraints import Condition, Expression, by_reason, first_unmet
from ..knobs import Knob
from .launches import Launch, block_from_axes
from .macros import is_used, macro_text, with_arguments
from .planner import Planner
from .sources import read_source
from .workload import Workload

_LANGUAGES = (None, "cuda", "hip", "cupy", "nvcuda")
_RTOL = 1e-5  # NumPy's, which Kernel Tuner leaves as it is
_MOST_TRIED_FOR_DEFAULTS = 100_000
_FACTS = ("size", "blocks", "block_size", "wave_size", "device", "time_us")  # which would hide an argument
_GRID_MACROS = ("grid_size_x", "grid_size_y", "grid_size_z")
# The arguments that have no part in a workload: the values that ask for nothing, and what to do about others.
_ELSEWHERE = {
    "verbose": (..., ""),
    "quiet": (..., ""),
    "log": (..., ""),
    "device": ((0,), "choose it with HIP_VISIBLE_DEVICES or CUDA_VISIBLE_DEVICES"),
    "platform": ((0,), "it is OpenCL's"),
    "compiler": ((), "kernels are compiled by hipRTC or NVRTC"),
    "texmem_args": ((), "textures cannot be passed"),
    "iterations": ((7,), "the number of samples adapts, and tk.sweep takes precision_us="),
    "strategy": (("brute_force",), "use tk.tune(job, budget=...) to search"),
    "strategy_options": ((), "use tk.tune(job, budget=..., seed=...)"),
    "seed": ((), "tk.tune takes it"),
    "cache": ((), "tk.sweep takes store=, and tk.read_kernel_tuner reads a cache"),
    "simulation_mode": ((False,), "replay a cache with tk.read_kernel_tuner and tk.search"),
    "parallel": ((False,), "a sweep uses every GPU, and takes client= for a cluster"),
    "observers": ((), "metrics= adds columns, and tk.sweep takes energy=True"),
    "objective": (("time",), "tk.tune and tk.best take objective="),
    "objective_higher_is_better": ((False,), "tk.tune and tk.best take goal='max'"),
    "objectives": ((), "tk.best takes one objective= at a time"),
}


def _refuse_unsupported(given: Mapping[str, Any]) -> None:
    for name, value in given.items():
        if name not in _ELSEWHERE:
            raise TypeError(f"{name} is not an argument of tune_kernel")
        harmless, instead = _ELSEWHERE[name]
        if harmless is not ... and value is not None and value not in harmless and value not in ([], {}):  # type: ignore[operator]
            raise ValueError(f"tune_kernel's {name}={value!r} is not supported: {instead}")


def _evaluated(given: Any, params: Mapping[str, Any]) -> Any:
    """Kernel Tuner takes a number, an expression or a function of the parameters in most places."""
    if callable(given):
        return given(dict(params))
    return Expression(given)(params) if isinstance(given, str) else given


def _divisor(given: Any, params: Mapping[str, Any]) -> int:
    if isinstance(given, Iterable) and not isinstance(given, str):
        return prod(_divisor(each, params) for each in given)
    return int(_evaluated(given, params))


class _Params(Mapping[str, Any]):
    """A configuration's parameters, each read only when it is asked for, so that a restriction prunes a space."""

    def __init__(self, names: Sequence[str], config: Mapping[str, Any]) -> None:
        self._names, self._config = names, config

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            raise KeyError(name)
        return self._config[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class _Call:
    """The parts of a `tune_kernel` call that are functions of its parameters."""

    def __init__(self, names: Iterable[str], problem_size: Any, divisors: Sequence[Any], axes: Sequence[str]) -> None:
        self._names, self._problem_size, self._divisors, self._axes = tuple(names), problem_size, divisors, axes

    def params(self, config: Mapping[str, Any]) -> dict[str, Any]:
        return {name: config[name] for name in self._names}

    def size(self, config: Mapping[str, Any]) -> Dim3:
        params = self.params(config)
        sides = self._problem_size(params) if callable(self._problem_size) else self._problem_size
        is_one = isinstance(sides, str) or not isinstance(sides, Iterable)
        return tuple(int(_evaluated(side, params)) for side in ([sides] if is_one else sides))

    def block(self, config: Mapping[str, Any]) -> Any:
        return block_from_axes(self.params(config), self._axes) or 256

    def grid(self, config: Mapping[str, Any]) -> Dim3:
        params = self.params(config)
        divisors = (
            params.get(axis, 1) if given is None else _divisor(given, params)
            for given, axis in zip(self._divisors, self._axes, strict=True)
        )
        return tuple(
            max(1, ceil_div(side, divisor)) for side, divisor in zip(self.size(config), divisors, strict=False)
        )

    def restriction(self, given: Any) -> Condition | str:
        if isinstance(given, str):
            return given
        if not inspect.isroutine(given) and not isinstance(given, partial):
            raise ValueError(f"tune_kernel's restriction {given!r} is not supported: give it as text or a function")
        wanted = inspect.signature(given).parameters
        if any(each.kind is each.VAR_KEYWORD for each in wanted.values()):
            return lambda config: given(**self.params(config))
        if set(wanted) <= set(self._names):
            return lambda config: given(**{name: config[name] for name in wanted})
        return lambda config: given(_Params(self._names, config))

    def metric(self, metrics: Mapping[str, Any], name: str, config: Config) -> Any:
        """Each sees the time in ms, and the metrics before it."""
        values = self.params(config) | {"time": config["time_us"] / 1000}
        for each, given in metrics.items():
            values[each] = _evaluated(given, values)
            if each == name:
                break
        return values[name]


class _TunerPlanner(Planner):
    """Adds the macros that Kernel Tuner defines besides the parameters."""

    call: _Call
    defines: Mapping[str, Any] | None = None

    def macros(self, config: Knobs, device: DeviceSpec) -> dict[str, str]:
        if self.defines is not None:  # which then replace all others
            params = self.call.params(config)
            texts = {name: macro_text(name, value) for name, value in params.items()}
            values = {name: given(params) if callable(given) else given for name, given in self.defines.items()}
            return {name: with_arguments(f"<{macro_text(name, value)}", texts)[1:] for name, value in values.items()}
        grid = dict(zip(_GRID_MACROS, (*self.call.grid(config), 1, 1), strict=False))
        own = {name: str(value) for name, value in {"kernel_tuner": 1, **grid}.items() if self.source.mentions(name)}
        return own | super().macros(config, device)


class _TunerWorkload(Workload):
    """A workload that is compiled as Kernel Tuner would compile it."""

    _planner_type = _TunerPlanner
    planner: _TunerPlanner


def _argument_names(source: Source, kernel: str, count: int, taken: Iterable[str]) -> list[str]:
    """The kernel's own names for its parameters, where they can be told."""
    plain_name = kernel.partition("<")[0]
    declared = (each.parameter_names for each in list_kernels(source) if each.name.endswith(plain_name))
    names = next((each for each in declared if len(each) == count), ("",) * count)
    return [name if name and name not in taken else f"argument{number}" for number, name in enumerate(names)]


def _first_allowed(values: Mapping[str, list[Any]], conditions: Mapping[str, Condition]) -> dict[str, Any]:
    """So that sliders start at a configuration that runs."""
    points = (dict(zip(values, point, strict=True)) for point in product(*values.values()))
    allowed = (
        point for point in islice(points, _MOST_TRIED_FOR_DEFAULTS) if not first_unmet(conditions, Config(point))
    )
    return next(allowed, {name: each[0] for name, each in values.items()})


def _verified(verify: Callable[..., Any], answer: Sequence[Any], names: list[str], atol: float, config: Config) -> Any:
    results = [None if want is None else config[name] for name, want in zip(names, answer, strict=True)]
    return bool(verify(answer, results, atol=atol))


def from_kernel_tuner(
    kernel_name: str,
    kernel_source: Any,
    problem_size: Any,
    arguments: Sequence[Any],
    tune_params: Mapping[str, Iterable[Any]],
    grid_div_x: Any = None,
    grid_div_y: Any = None,
    grid_div_z: Any = None,
    restrictions: Any = None,
    answer: Sequence[Any] | None = None,
    atol: float = 1e-6,
    verify: Callable[..., Any] | None = None,
    *,
    lang: str | None = None,
    smem_args: Mapping[str, Any] | None = None,
    cmem_args: Mapping[str, Any] | None = None,
    compiler_options: Sequence[str] | None = None,
    defines: Mapping[str, Any] | None = None,
    block_size_names: Sequence[str] | None = None,
    metrics: Mapping[str, Any] | None = None,
    **others: Any,
) -> Workload:
    """The workload that a call of Kernel Tuner's `tune_kernel` with these arguments would tune.

    `tk.sweep` of it tries the same configurations, with the same grids and macros.

    Args:
        kernel_name: The kernel, whose template arguments may name parameters.
        kernel_source: The text, or a path.
        problem_size: Up to three sides, each a number or an expression of the parameters; or a function of them.
        arguments: The kernel's arguments, in order.
        tune_params: Each parameter's values. They become the knobs.
        grid_div_x: What divides the problem's first side into blocks; by default `block_size_x`.
        grid_div_y: Likewise for the second.
        grid_div_z: Likewise for the third.
        restrictions: Expressions or functions that a configuration must meet.
        answer: For each argument, what it should hold after a run, or None.
        atol: The absolute tolerance; 1e-6 by default, with a relative one of 1e-5.
        verify: A function `verify(answer, results, atol=atol)` to judge by instead.
        lang: `"CUDA"`, `"HIP"`, `"cupy"` or `"nvcuda"`. The source runs on whatever GPU is here.
        smem_args: `{"size": bytes}` of dynamic LDS, as a number, an expression or a function.
        cmem_args: Values for `__constant__` variables, by name.
        compiler_options: As for `Workload`'s `options`.
        defines: The macros to define, in place of one for each parameter.
        block_size_names: The parameters that set the block, if not `block_size_x`, `_y` and `_z`.
        metrics: Functions or expressions of the parameters and `time` (in ms), each of which adds a column.
        **others: The rest of `tune_kernel`'s. One that asks for something else is refused, with what to use instead.

    Example:
        >>> source = "__global__ void twice(float* x) { x[blockIdx.x * block_size_x + threadIdx.x] *= 2; }"
        >>> x = np.ones(256, np.float32)
        >>> job = tk.from_kernel_tuner("twice", source, 256, [x], {"block_size_x": [64, 128]}, answer=[2 * x])
        >>> tk.sweep(job).blocks.tolist()
        [4, 2]
    """
    _refuse_unsupported(others)
    if (lang and lang.lower()) not in _LANGUAGES:
        raise ValueError(f"tune_kernel's lang={lang!r} is not supported: the source must be CUDA or HIP")
    if isinstance(kernel_source, list) and len(kernel_source) == 1:
        kernel_source = kernel_source[0]
    if callable(kernel_source) or isinstance(kernel_source, list):
        raise ValueError("tune_kernel's kernel_source as a function or several files is not supported: give one")
    if answer is not None and len(answer) != len(arguments):
        raise ValueError(f"answer has {len(answer)} entries, and needs one for each of the {len(arguments)} arguments")
    if verify and answer is None:
        raise ValueError("verify is given no results without answer=, which says which arguments it is to see")

    source = read_source(kernel_source, compiler_options or ())
    values = {name: [plain(value) for value in given] for name, given in tune_params.items()}
    axes = (*(block_size_names or ()), *BLOCK_AXES[len(block_size_names or ()) :])
    call = _Call(values, problem_size, (grid_div_x, grid_div_y, grid_div_z), axes)
    listed = [restrictions] if callable(restrictions) or isinstance(restrictions, str) else restrictions or ()
    conditions = by_reason(list(map(call.restriction, listed)))
    defaults = _first_allowed(values, conditions)
    knobs = {
        name: Knob(each, defaults[name], macro=defines is None and is_used(name, source, (kernel_name,)), problem=False)
        for name, each in values.items()
    }
    names = _argument_names(source, kernel_name, len(arguments), {*values, *(cmem_args or ()), *_FACTS})
    answers = {name: want for name, want in zip(names, answer or (), strict=False) if want is not None}
    job = _TunerWorkload(
        kernel_source,
        Launch(kernel_name, blocks=call.grid, block_size=call.block),
        dict(zip(names, arguments, strict=True)),
        size=call.size,
        symbols=cmem_args,
        expect=None if verify else answers,
        check=partial(_verified, verify, answer or (), names, atol) if verify else None,
        rtol=_RTOL if answers else None,
        atol=atol if answers else None,
        knobs=knobs,
        constraints=conditions,
        shared_bytes=lambda config: int(_evaluated((smem_args or {}).get("size", 0), call.params(config))),
        metrics={name: partial(call.metric, metrics or {}, name) for name in metrics or ()},
        options=compiler_options or (),
    )
    job.planner.call, job.planner.defines = call, defines
    return job

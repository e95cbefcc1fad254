"""Any Python that launches GPU work, with its data, its knobs and the answer that it should give."""

import pickle
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..geometry.device import DeviceSpec
from ..geometry.validate import near_misses
from ..results.rows import ID_LETTERS, LAUNCH_KNOBS, Knobs, Row, spelled
from ..worker.data.config import Config, Derived
from ..worker.data.functions import freeze_functions, packages_in, words_in
from ..worker.data.snapshots import Snapshot, digest_of, is_tensor
from ..worker.data.values import buffers, leaves
from ..worker.function.call import RETURN, Call, is_returned
from ..worker.function.libraries import torch_settings
from ..worker.function.measurement import CallMeasurement
from ..worker.function.runner import FunctionRunner
from ..worker.machine import Settings
from ..worker.measuring.measurement import Measure
from .arguments import Arguments
from .checked import CheckedJob
from .constraints import Constraints
from .inputs import Inputs, as_size
from .kernel.launches import collapsed
from .knobs import SWEEP_OPTIONS, check_name
from .work import Amount, Work

_TAKEN_NAMES = (RETURN, "xp", "device", "size")


class _PythonArguments(Arguments):
    """An array carries its own strides, and a result may be returned."""

    @property
    def _expected_arguments(self) -> list[str]:
        return [path for path in self._expect if not is_returned(path)]

    def _keeps_strides(self, array: Snapshot, values: dict[str, Any]) -> bool:
        layout = array.given_layout
        return all(stride >= 0 and stride % layout.dtype.itemsize == 0 for stride in layout.strides or ())


def _frozen(function: Callable[[Config], Any]) -> Snapshot:
    if not callable(function):
        raise TypeError(f"expected a function of one configuration, such as lambda c: c.x.sum(), not {function!r:.60}")
    try:
        return freeze_functions({"function": function})
    except (TypeError, ValueError, pickle.PicklingError) as error:
        raise TypeError(
            f"the function refers to something that cannot be sent to the worker process ({error}): make that inside "
            "the function, or import it there"
        ) from None


def _versions_of(names: Iterable[str]) -> dict[str, str]:
    """Of those that are packages, since a library's kernels change with it."""
    packages = {name: sys.modules[name] for name in sorted(names) if name in sys.modules}
    return {name: str(vars(each)["__version__"]) for name, each in packages.items() if "__version__" in vars(each)}


class Function(CheckedJob[Call]):
    """Python that launches GPU work, such as a Triton kernel, a PyTorch op or a CuPy call, to measure as a kernel is.

    Args:
        function: It takes one configuration, and reads a knob or an argument as `c.name`; `c.xp` is CuPy, or with no
            GPU NumPy. It is sent to a worker process as it is now, with the values that it refers to.
        args: The arguments by name, as for `Workload`, and restored between runs. A PyTorch tensor arrives as one, and
            any other array as `c.xp`'s. All arrive on the device, with the strides that they had.
        expect: What arrays should hold after one call, by name. `"return"` is the function's result, and `"return.0"`
            the first of several.
        outputs: The names of arrays to poison before each call, so that an element that is never written shows.
        check: A function that sees the arrays and `c["return"]` as NumPy's, and fails by returning false or by an
            `assert`.
        rtol: The relative tolerance for floats. By default it follows their type.
        atol: The absolute tolerance. By default it follows the size of each group of expected values.
        knobs: A list of values, or a `Knob`, for each knob that sliders and bare sweeps offer.
        constraints: What a configuration must meet, as text or functions.
        size: The items that one call works on, for `items_per_s`.
        bytes_moved: The bytes that one call must read and write, or a function that gives them, as for `Workload`.
        flops: The floating-point operations of one call, or a function that gives them.
        flop_type: With `flops`: `"float32"`, `"float64"`, `"float16"`, or `"matrix"` for any on the matrix cores.
        metrics: Functions that see the arrays and `time_us`, each of which adds a column.
        title: What rows and charts call it; by default the function's name.

    Example:
        >>> x = np.arange(1000, dtype=np.float32)
        >>> job = tk.Function(lambda c: c.x.sum(), {"x": x}, expect={"return": x.sum()})
        >>> tk.measure(job).compared
        'right answer in return'
    """

    runner = FunctionRunner
    default_timeout_s = 60.0  # as a first call may compile

    def __init__(
        self,
        function: Callable[[Config], Any],
        args: Mapping[str, Any] | None = None,
        *,
        expect: Mapping[str, Any] | None = None,
        outputs: Iterable[str] = (),
        check: Callable[[Config], Any] | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        knobs: Mapping[str, Any] | None = None,
        constraints: Constraints = (),
        size: Any = None,
        bytes_moved: Amount = None,
        flops: Amount = None,
        flop_type: str | None = None,
        metrics: Mapping[str, Callable[[Config], Any]] | None = None,
        title: str | None = None,
    ) -> None:
        arguments = _PythonArguments(args, {}, expect, outputs, (rtol, atol))
        if taken := [name for name in _TAKEN_NAMES if name in arguments]:
            raise ValueError(f"an argument cannot be called {taken[0]}, because the configuration uses that name")
        self._inputs = Inputs(
            arguments=arguments,
            size=Derived(size, as_size),
            is_checked=bool(expect or check),
            work=Work(bytes_moved, flops, flop_type),
        )
        given = [leaf for _, leaf in leaves(args or {})]
        self._words = words_in([function, size, *given])
        self._function = _frozen(function)
        packages = packages_in(function) | self._words | {"torch" for each in given if is_tensor(each)}
        self._versions = _versions_of(packages)
        name = getattr(function, "__name__", "")
        self.title = title or (name if name.isidentifier() else "function")
        super().__init__(knobs, constraints)
        for name, knob in self.knobs.items():
            self.check_knob(name, (*knob.values, knob.default))
        self._take_functions(check, metrics)
        self.refresh()

    def refresh(self) -> None:
        super().refresh()
        self._torch_settings = torch_settings() if "torch" in self._versions else ()
        code = self._function.digest, self._versions, self._torch_settings
        self._version_id = digest_of(code, self._inputs.checks())[:ID_LETTERS]

    def check_knob(self, name: str, value: Any) -> None:
        if name not in LAUNCH_KNOBS:
            check_name(name)
        for _, part in leaves({name: value}):
            if not isinstance(part, int | float | str | None):
                raise TypeError(
                    f"{name} has the value {part!r:.60}, which a row cannot hold: give a number or text, such as "
                    '"float16", and look it up in the function'
                )
        arguments = self._inputs.arguments
        if name in _TAKEN_NAMES or (name in arguments and name not in arguments.numbers):
            raise ValueError(f"{name} cannot be a knob, because it names an array or a part of the configuration")
        if name not in self.knobs and name not in self._words:
            raise ValueError(
                f"{self.title} does not mention {name}, so that knob would do nothing. If it reads it in some other "
                f"way, declare it in knobs=.{near_misses(name, [*self.knobs, *SWEEP_OPTIONS, *self._words])}"
            )
        if name in arguments and name not in self.knobs:
            raise ValueError(f"{name} is an argument: to vary it, declare tk.Knob(values, macro=False)")

    def _setup(self, config: Knobs, device: DeviceSpec) -> Call:
        inputs = self._inputs
        size = inputs.size_of(config, device)
        facts = {**config, "device": device, "size": collapsed(size) if size else None}
        resolved = inputs.arguments.resolve(facts, [name for name in inputs.arguments.numbers if name in config])
        arrays = buffers(resolved.values)
        tensors = {path for path, each in arrays.items() if isinstance(each, Snapshot) and each.was_tensor}
        scratch = {path for path, each in arrays.items() if not isinstance(each, Snapshot)}
        return Call(
            function=self._function,
            version_id=self._version_id,
            tensors=frozenset(tensors and tensors | scratch),
            torch_settings=self._torch_settings,
            arguments=resolved.values,
            outputs=inputs.arguments.outputs,
            expected=resolved.expected,
            functions=inputs.functions,
            config=facts,
            tolerance=inputs.arguments.tolerance,
        )

    def _describe(self, setup: Call, device: DeviceSpec) -> Row:
        knobs = {name: value for name, value in setup.config.items() if name not in _TAKEN_NAMES}
        return {"launch": f"{self.title}({spelled(knobs)})"}

    def _request(self, setup: Call, settings: Settings, device: DeviceSpec) -> Measure:
        return Measure(CallMeasurement, setup, settings)

"""A workload's arguments and expected results, frozen when given and resolved for each configuration."""

from collections.abc import Iterable, Mapping
from functools import partial
from numbers import Number
from typing import Any

import numpy as np

from ..geometry.validate import near_misses
from ..worker.config import Derived
from ..worker.plan import Expected, Scratch
from ..worker.snapshots import Snapshot, already_meets, is_array, spaced_sample, tolerance_for
from .knobs import extent


def _freeze_argument(name: str, value: Any) -> Any:
    if isinstance(value, Scratch):
        return Scratch(extent(f"{name}'s shape", value.shape, 0), np.dtype(value.dtype))
    if is_array(value):
        return Snapshot.of(name, value)
    if not isinstance(value, Number | np.generic):
        raise TypeError(f"{name} must be an array, a number or a tk.Scratch, not {type(value).__name__}")
    return value


def _as_argument(name: str, want: Snapshot, argument: Snapshot | Scratch) -> Snapshot:
    """The expected result in its argument's shape and type."""
    dtype, shape = argument.dtype, argument.shape
    if (want.dtype, want.shape) == (dtype, shape):
        return want
    array = want.array
    if array.size != 1 and (
        array.size != np.prod(shape) or (array.squeeze().ndim > 1 < len(shape) and array.shape != shape)
    ):
        raise ValueError(f"expect[{name!r}] has shape {array.shape}, but the argument has {shape}")
    with np.errstate(invalid="ignore"):
        converted = array.astype(dtype, copy=False)
    if dtype.kind in "biu" and not np.array_equal(converted, array):
        raise ValueError(f"expect[{name!r}] has values that the argument's {dtype} cannot hold")
    return Snapshot(np.full(shape, converted.reshape(())) if array.size == 1 else converted.reshape(shape))


class Arguments:
    def __init__(
        self,
        args: Mapping[str, Any],
        expect: Mapping[str, Any],
        outputs: Iterable[str],
        rtol: float | None,
        atol: float | None,
    ) -> None:
        if not isinstance(args, Mapping) or not isinstance(expect, Mapping):
            raise TypeError('args and expect map names to values, as in args={"y": y, "n": len(y)}')
        for name, given in (("rtol", rtol), ("atol", atol)):
            if given is not None and not 0 <= given < np.inf:
                raise ValueError(f"{name}={given!r} must be finite and at least 0")
        self.names = tuple(args)
        self.outputs = (outputs,) if isinstance(outputs, str) else tuple(outputs)
        self.tolerance = rtol, atol
        self.require(expect, "expect")
        self.require(self.outputs, "outputs")
        self._args = {name: Derived(value, partial(_freeze_argument, name)) for name, value in args.items()}
        self._expect = {name: Derived(value, partial(Snapshot.of, name)) for name, value in expect.items()}
        self._expected = Derived(self._compare_with_start)
        if not any(each.function for name in expect for each in (self._args[name], self._expect[name])):
            fixed = {name: self._args[name].fixed for name in expect}
            self._expected(fixed | {f"expect {name}": self._expect[name].fixed for name in expect})

    def require(self, names: Iterable[str], where: str) -> None:
        for name in names:
            if name not in self.names:
                raise ValueError(f"{where} names {name!r}, which is not in args.{near_misses(name, self.names)}")

    def _compare_with_start(self, config: Any) -> dict[str, Expected]:
        expected, met = {}, []
        for name in self._expect:
            argument = config.frozen(name)
            if not isinstance(argument, Snapshot | Scratch):
                raise TypeError(f"expect names {name}, which is passed by value: a result must be in an array")
            want = _as_argument(name, config.frozen(f"expect {name}"), argument)
            tolerance = tolerance_for(spaced_sample(want.array.reshape(-1)), *self.tolerance)
            expected[name] = Expected(want, tolerance)
            start = argument.array if isinstance(argument, Snapshot) else np.zeros(want.shape, want.dtype)
            met.append(name not in self.outputs and want.array.size > 0 and already_meets(start, want.array, tolerance))
        if met and all(met):
            raise ValueError(
                f"the starting data already meets expect for {', '.join(expected)}, so a kernel that did nothing "
                "would pass. Start from other data, or name a pure output in outputs=[...] to have it poisoned."
            )
        return expected

    def resolve(self, config: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Expected]]:
        """Each function also sees the arguments before it; those of `expect` see them all."""
        arguments = {name: value.fixed for name, value in self._args.items() if not value.function}
        for name, value in self._args.items():
            arguments[name] = value({**arguments, **config})
        for name in self.outputs:
            if not isinstance(arguments[name], Snapshot | Scratch):
                raise TypeError(f"outputs names {name}, which is passed by value: an output must be an array")
        wanted = {f"expect {name}": value({**arguments, **config}) for name, value in self._expect.items()}
        return {name: arguments[name] for name in self.names}, self._expected(arguments | wanted)

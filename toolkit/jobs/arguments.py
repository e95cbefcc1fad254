"""A workload's arguments and expected results, frozen when given and resolved for each configuration."""

import threading
from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from ..geometry.validate import amount, by_name, extent, near_misses
from ..runtime.variant import Keys
from ..worker.data.comparison import agree, expected_memory, parts_for
from ..worker.data.config import Config, Derived
from ..worker.data.snapshots import Snapshot, is_array
from ..worker.data.values import Buffer, Scratch, buffers, keys_of, leaves, map_leaves
from ..worker.measuring.setup import Expected
from . import strides


class _Turns:
    """A lock that can be pickled with its owner."""

    def __init__(self) -> None:
        self.lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Turns, ()


class Resolved(NamedTuple):
    """The arguments and symbols for one configuration, and what they should become."""

    values: dict[str, Any]
    expected: dict[str, Expected]
    hint: str  # what else to consider if the result is wrong


def _frozen_leaf(path: str, value: Any) -> Any:
    if isinstance(value, Scratch):
        return Scratch(extent(f"{path}'s shape", value.shape, 0), np.dtype(value.dtype))
    if is_array(value):
        return Snapshot.of(path, value)
    if callable(value):
        return Derived(value, partial(_frozen, path))
    if value is not None and not isinstance(value, Number | np.generic):
        raise TypeError(
            f"{path} must be an array, a number, None, a tk.Scratch, or a list, tuple or dict of those, "
            f"not {type(value).__name__}"
        )
    return value


def _frozen(path: str, value: Any) -> Any:
    return map_leaves(_frozen_leaf, path, value)


def _called(values: Mapping[str, Any], path: str, leaf: Any) -> Any:
    return map_leaves(partial(_called, values), path, leaf(values)) if isinstance(leaf, Derived) else leaf


def _has_function(name: str, value: Any) -> bool:
    return any(isinstance(leaf, Derived) for _, leaf in leaves({name: value}))


def _checkable(value: Any) -> Any:
    """A variable's number as an array of one, which can be read back. Python's are taken to be int or float."""
    if isinstance(value, np.generic):
        return np.array(value)
    return np.array(value, {int: np.int32, float: np.float32}.get(type(value))) if isinstance(value, Number) else value


class Arguments:
    """The values that a workload's kernels are given, by name. A part of one is named by a path, as in `view.data`."""

    def __init__(
        self,
        args: Mapping[str, Any] | None,
        symbols: Mapping[str, Any] | None,
        expect: Mapping[str, Any] | None,
        outputs: Iterable[str],
        tolerance: tuple[float | None, float | None],
    ) -> None:
        args, symbols, expect = by_name("args", args), by_name("symbols", symbols), by_name("expect", expect)
        for name, given in zip(("rtol", "atol"), tolerance, strict=True):
            if given is not None:
                amount(name, given)
        if both := args.keys() & symbols.keys():
            raise ValueError(f"{both.pop()} is in both args and symbols: give the argument another name")
        self.names, self.symbols = tuple(args), tuple(symbols)
        self.outputs = (outputs,) if isinstance(outputs, str) else tuple(outputs)
        self.tolerance = tolerance
        self._turns = _Turns()
        symbols = {name: _checkable(value) if name in expect else value for name, value in symbols.items()}
        self._given = {name: _frozen(name, value) for name, value in {**args, **symbols}.items()}
        self._fixed = {name: value for name, value in self._given.items() if not _has_function(name, value)}
        self._expect = {
            path: Derived(value, partial(Snapshot.of, f"expect[{path!r}]")) for path, value in expect.items()
        }
        self._expected = Derived(self._compare_with_start)
        self._require_paths(self._expected_arguments, "expect")
        self._require_paths(self.outputs, "outputs")
        if len(self._fixed) == len(self._given) and not any(each.function for each in self._expect.values()):
            self.resolve({})  # so that a mistake shows now

    @property
    def _expected_arguments(self) -> list[str]:
        """Those of `expect`'s paths that are of arguments."""
        return list(self._expect)

    def _keeps_strides(self, array: Snapshot, values: dict[str, Any]) -> bool:
        return strides.are_among(array.given_layout, values)

    def _require_paths(self, paths: Iterable[str], where: str) -> None:
        known = dict(leaves(self._given))
        made = tuple(f"{path}." for path, leaf in known.items() if isinstance(leaf, Derived))
        for path in paths:
            if path not in known and not path.startswith(made):
                raise ValueError(f"{where} names {path!r}, which is not in args.{near_misses(path, known)}")

    def __contains__(self, name: str) -> bool:
        return name in self._given

    def require(self, names: Iterable[str], where: str) -> None:
        for name in names:
            if name not in self.names:
                raise ValueError(f"{where} names {name!r}, which is not in args.{near_misses(name, self.names)}")

    @cached_property
    def numbers(self) -> dict[str, Any]:
        """The arguments that are plain numbers."""
        return {name: value for name, value in self._fixed.items() if isinstance(value, Number | np.generic)}

    def _functions_for(self, name: str) -> list[Derived]:
        if name.startswith("expect "):
            return [self._expect[name.removeprefix("expect ")]]
        return [leaf for _, leaf in leaves({name: self._given[name]}) if isinstance(leaf, Derived)]

    def names_read_for(self, name: str) -> set[str] | None:
        """What the functions of an argument, or of `expect PATH`, have read. None if it is neither."""
        if name not in self._given and not name.startswith("expect "):
            return None
        return {read for function in self._functions_for(name) for read in function.names_read}

    def forget_if_changed(self) -> None:
        for name in (*self._given, *(f"expect {path}" for path in self._expect)):
            for function in self._functions_for(name):
                function.forget_if_changed()

    def is_function(self, name: str) -> bool:
        return name not in self._fixed

    def keys(self, name: str, values: Mapping[str, Any] | None = None) -> Keys:
        """Of the structs in an argument, going by resolved `values` if there are any."""
        return keys_of((self._given if values is None else values)[name])

    def resolve(self, config: Mapping[str, Any], varied: Iterable[str] = ()) -> Resolved:
        """Each function also sees the arguments before it, and those of `expect` see them all.

        The arguments in `varied` take the values of the knobs that have their names.
        """
        with self._turns.lock:  # or two rows that are planned at once would each make the data
            return self._resolved(config, varied)

    def _resolved(self, config: Mapping[str, Any], varied: Iterable[str]) -> Resolved:
        values = self._fixed | {name: config[name] for name in varied}
        for name, given in self._given.items():
            if name not in self._fixed:
                values[name] = map_leaves(partial(_called, {**values, **config}), name, given)
        wanted = {f"expect {path}": value({**values, **config}) for path, value in self._expect.items()}
        values, hint = self._laid_out({name: values[name] for name in self._given})
        arrays = buffers(values)
        for path in (*self.outputs, *self._expected_arguments):
            if path not in arrays:
                where = "outputs" if path in self.outputs else "expect"
                raise TypeError(f"{where} names {path}, which is passed by value: a result must be in an array")
            if path in self.outputs and arrays[path].layout.has_gaps:
                raise ValueError(f"outputs names {path}, whose strides leave gaps that would be poisoned: leave it out")
        return Resolved(values, self._expected(arrays | wanted), hint)

    def _laid_out(self, values: dict[str, Any]) -> tuple[dict[str, Any], str]:
        """With each array as it was given if its strides are among the arguments, and otherwise in C order."""
        reordered = []

        def chosen(path: str, leaf: Any) -> Any:
            if not isinstance(leaf, Snapshot) or leaf.given_layout.strides is None:
                return leaf
            if self._keeps_strides(leaf, values):
                return leaf.as_given(path)
            reordered.append(path)
            return leaf

        laid_out = {name: map_leaves(chosen, name, value) for name, value in values.items()}
        hint = f"; {', '.join(reordered)} went to the kernel in C order, as the arguments do not hold the strides"
        return laid_out, hint if reordered else ""

    def _compare_with_start(self, config: Config) -> dict[str, Expected]:
        expected = {path: Expected(config._frozen(f"expect {path}"), ()) for path in self._expect}
        met = []
        for path in self._expected_arguments:
            argument: Buffer = config._frozen(path)
            want = expected[path].snapshot
            layout = argument.layout
            if want.layout != layout:
                want = Snapshot(expected_memory(path, want.array, layout), layout)
            parts = parts_for(want.memory, layout, *self.tolerance)
            expected[path] = Expected(want, parts)
            start = argument.memory if isinstance(argument, Snapshot) else np.zeros(layout.size_bytes, np.uint8)
            starts_fresh = path in self.outputs or layout.size_bytes == 0
            met.append(not starts_fresh and agree(start, want.memory, layout, parts))
        if met and sum(met) == len(expected):
            raise ValueError(
                f"the starting data already meets expect for {', '.join(expected)}, so a kernel that did nothing "
                "would pass. Start from other data, or name a pure output in outputs=[...] to have it poisoned."
            )
        return expected

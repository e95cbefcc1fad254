"""Which knobs a kernel can take, what they default to, and which it is swept over when none is named."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from math import prod
from numbers import Integral
from typing import Any

from ...geometry.device import WAVE_SIZES, DeviceSpec
from ...geometry.targets import MAX_BLOCK_SIZE
from ...geometry.validate import extent, one_of, whole
from ...results.rows import BLOCK_AXES, GRID_KNOBS, LAUNCH_KNOBS, Knobs
from ...runtime.emulator.backend import EMULATED_DEVICE
from ...runtime.source.kernels import habits_of
from ..knobs import Knob, check_name
from .launches import DEFAULT_BLOCKS, Launch, block_from_axes, sides_of
from .macros import defines_itself, is_macro, macro_text
from .planner import Planner

# What `block_size=...` sweeps in a workload that does not declare it. A grid of None covers `size`.
USUAL_VALUES: dict[str, list[Any]] = {
    "block_size": [64, 128, 256, 512, 1024],
    "blocks_per_cu": [None, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32],
    "vcores_per_wgp": [1, 2, 4, 8, 16, 32, 64, 128],
    "wave_size": list(WAVE_SIZES),
    "launch_bounds": [False, True],
    "cu_mode": [False, True],
}
_USUAL_BLOCKS_2D = [(8, 8), (16, 8), (16, 16), (32, 8), (64, 4), (32, 16), (32, 32)]


def _check_launch_value(name: str, value: Any) -> None:
    if name in ("block_size", "blocks"):
        extent(name, value)
    elif name in ("launch_bounds", "cu_mode"):
        one_of(name, value, (False, True))
    elif name == "wave_size":
        one_of(name, whole(name, value, 1), WAVE_SIZES)
    else:
        whole(name, value, 1)


def require_one_grid_knob(knobs: Mapping[str, Any]) -> None:
    given = [name for name in GRID_KNOBS if knobs.get(name) is not None]
    if len(given) > 1:
        raise ValueError(f"{' and '.join(given)} each set the grid's size: give only one")


class KnobRules:
    """The rules for one workload's knobs: a knob acts, or is refused."""

    def __init__(self, planner: Planner) -> None:
        self._planner, self._source, self._kernels = planner, planner.source, planner.kernels

    @property
    def _declared(self) -> dict[str, Knob]:
        return self._planner.knobs

    @property
    def _defaults(self) -> Knobs:
        return {name: knob.default for name, knob in self._declared.items()}

    def check(self, name: str, value: Any) -> None:
        if name in LAUNCH_KNOBS:
            if value is not None:
                self._check_launch_knob(name, value)
            return
        check_name(name)
        if self._planner.sets_block(name):
            self._check_block_side(name, value)
        elif self._planner.is_for_compiler(name):
            self._check_macro(name, value)
        else:
            self._check_plain_knob(name)

    def _check_launch_knob(self, name: str, value: Any) -> None:
        _check_launch_value(name, value)
        field = "blocks" if name in GRID_KNOBS else name
        if field in Launch._fields and name not in self._declared and self._planner.launches_set(field):
            raise ValueError(f"{self._kernels[0]} sets its own {field}, so the knob {name} would do nothing")
        may_clash = name == "launch_bounds" and self._source.mentions("__launch_bounds__")
        if may_clash and any(habits_of(self._source, kernel).has_launch_bounds for kernel in self._kernels):
            raise ValueError("the kernel has its own __launch_bounds__, so the knob launch_bounds cannot set them")

    def _check_block_side(self, name: str, value: Any) -> None:
        if value is not None:
            whole(name, value, 1)
        if self._source.holds(rf"#\s*define\s+{name}\b") and defines_itself(name, self._source, self._kernels):
            raise ValueError(f"the source defines {name} itself, so it could not follow the block: use #ifndef")

    def _check_macro(self, name: str, value: Any) -> None:
        if name in self._planner.arguments:
            raise ValueError(f"{name} is an argument: to vary it, declare tk.Knob(values, macro=False)")
        is_macro(name, self._source, self._kernels)
        if value is not None:
            macro_text(name, value)

    def _check_plain_knob(self, name: str) -> None:
        arguments = self._planner.arguments
        if name in arguments and name not in arguments.numbers and not arguments.is_function(name):
            raise ValueError(f"the knob {name} cannot stand for the argument of that name, which is no number")

    def replaced_by(self, names: Iterable[str]) -> set[str]:
        given = set(names)
        replaced = set(GRID_KNOBS) if given & set(GRID_KNOBS) else set()
        if any(map(self._planner.sets_block, given)):
            replaced.add("block_size")
        elif "block_size" in given:
            replaced.update(filter(self._planner.sets_block, BLOCK_AXES))
        return replaced

    def with_defaults(self, knobs: Knobs, device: DeviceSpec) -> Knobs:
        require_one_grid_knob(knobs)
        replaced = self.replaced_by(knobs)
        config = {name: value for name, value in self._defaults.items() if name not in replaced} | knobs
        config["wave_size"] = config.get("wave_size") or device.wave_size
        if self._planner.launches_set("block_size"):
            return config
        if config.get("block_size") is None:
            config["block_size"] = block_from_axes(config)
        if config["block_size"] is None:
            config["block_size"] = DEFAULT_BLOCKS[len(self._planner.size_of(config, device) or (1,))]
        sides = sides_of(extent("block_size", config["block_size"]))
        return {name: side for name, side in sides.items() if name in self._declared} | config

    @property
    def _is_flat(self) -> bool:
        """Whether `size` has one dimension, as far as can be told before any knob is given."""
        with suppress(KeyError, AttributeError, TypeError):
            return len(self._planner.size_of(self._defaults, EMULATED_DEVICE) or ()) <= 1
        return True

    def usual_values(self, name: str) -> list[Any]:
        """For a launch knob that was not declared."""
        if name == "block_size" and not self._is_flat:
            return list(_USUAL_BLOCKS_2D)
        return [value for value in USUAL_VALUES[name] if value is not None or self._planner.has_size]

    def usual_knobs(self) -> dict[str, Knob]:
        """The declared knobs, with the block and the grid only where the workload leaves them free to vary."""
        planner, declared = self._planner, self._declared
        has_own_block = planner.launches_set("block_size")
        declares_launch = any(name in LAUNCH_KNOBS or name in BLOCK_AXES for name in declared)
        if declares_launch or (has_own_block and declared):
            return declared
        usual = {}
        grid_is_free = self._is_flat and not planner.launches_set("blocks")
        if grid_is_free and (not planner.has_size or planner.habits(self._defaults).strides):
            grids = self.usual_values("blocks_per_cu")
            usual["blocks_per_cu"] = Knob(grids, grids[0])
        if not has_own_block:
            usual["block_size"] = Knob(self.usual_values("block_size"), DEFAULT_BLOCKS[1 if self._is_flat else 2])
        return usual | declared

    def is_shape(self, name: str, value: Any) -> bool:
        """Whether a tuple is one block or grid of several dimensions, and not several flat ones."""
        if name not in ("block_size", "blocks") or not isinstance(value, tuple):
            return False
        if not 1 < len(value) <= 3 or not all(isinstance(side, Integral) for side in value):
            return False
        could_launch = name == "blocks" or prod(value) <= MAX_BLOCK_SIZE
        return not self._is_flat or (could_launch and habits_of(self._source, self._kernels[0]).uses_y)

"""From one configuration of a workload to what is compiled, launched and expected."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import prod
from typing import Any

from ...geometry.device import DeviceSpec, has_wgps
from ...results.rows import BLOCK_AXES, GRID_KNOBS, LAUNCH_KNOBS, Knobs
from ...runtime.errors import Infeasible
from ...runtime.source.files import Source
from ...runtime.source.kernels import Habits, habits_of
from ...runtime.variant import Variant
from ...runtime.waves import dispatch
from ...worker.data.snapshots import Snapshot
from ...worker.data.values import buffers
from ...worker.kernel.plan import Plan, Step
from ..inputs import Inputs
from .launches import Launch, block_of, collapsed, grid_of, shared_bytes_of, sides_of
from .macros import acting, follows_block, is_macro, is_template_argument, macro_text, with_arguments

_BLOCK_MACROS = ("TK_BLOCK_SIZE", "TK_BLOCK_SIZE_X", "TK_BLOCK_SIZE_Y", "TK_BLOCK_SIZE_Z")


@dataclass(kw_only=True)
class Planner(Inputs):
    """A workload's parts, and what they come to for a configuration."""

    source: Source
    launches: list[Launch]
    shared_bytes: Any

    @property
    def kernels(self) -> tuple[str, ...]:
        return tuple(launch.name for launch in self.launches)

    @property
    def has_size(self) -> bool:
        return bool(self.size.fixed or self.size.function)

    def launches_set(self, part: str) -> bool:
        """Whether every launch gives its own `blocks` or `block_size`."""
        return all(getattr(launch, part) is not None for launch in self.launches)

    def sets_block(self, knob: str) -> bool:
        return knob in BLOCK_AXES and not self.launches_set("block_size")

    def is_for_compiler(self, knob: str) -> bool:
        if knob in LAUNCH_KNOBS or self.sets_block(knob):
            return False
        return knob not in self.knobs or self.knobs[knob].macro

    def habits(self, config: Knobs) -> Habits:
        """What the first kernel's code says of the launches that suit it."""
        return habits_of(self.source, self.kernels[0], tuple(self._knob_macros(config).items()))

    def _knob_macros(self, config: Knobs) -> dict[str, str]:
        given = [name for name in sorted(config) if self.is_for_compiler(name) and config[name] is not None]
        return {name: macro_text(name, config[name]) for name in given if is_macro(name, self.source, self.kernels)}

    def _block_texts(self, launch: Launch, config: Knobs, device: DeviceSpec) -> dict[str, str]:
        """A launch's `block_size` and its sides, for the compiler."""
        block = block_of(launch, {**config, "device": device})
        return {name: str(size) for name, size in {"block_size": prod(block), **sides_of(block)}.items()}

    def macros(self, config: Knobs, device: DeviceSpec) -> dict[str, str]:
        """Those that follow the first launch's block, and then the knobs'."""
        following = [name for name in BLOCK_AXES if follows_block(name, self.source, self.kernels)]
        if self.source.holds("TK_BLOCK_SIZE"):
            following += _BLOCK_MACROS
        texts = self._block_texts(self.launches[0], config, device) if following else {}
        return {name: texts[name.removeprefix("TK_").lower()] for name in following} | self._knob_macros(config)

    def _kernel_name(self, launch: Launch, config: Knobs, device: DeviceSpec) -> str:
        if "<" not in launch.name:
            return launch.name
        texts = {}
        if any(is_template_argument(name, launch.name) for name in ("block_size", *BLOCK_AXES)):
            texts = self._block_texts(launch, config, device)
        for name, value in config.items():
            if name != "block_size" and value is not None and is_template_argument(name, launch.name):
                texts[name] = macro_text(name, value)
        return with_arguments(launch.name, texts)

    def _argument_names(self, launch: Launch) -> tuple[str, ...]:
        return tuple(self.arguments.names if launch.args is None else launch.args)

    def _require_honoured(self, config: Knobs, device: DeviceSpec) -> None:
        """Raise `Infeasible` for a knob that cannot have its effect."""
        if config.get("cu_mode") and not has_wgps(device.arch):
            raise Infeasible(f"only RDNA has a CU mode, and {device.name} is not RDNA")
        for name in filter(self.sets_block, config):
            block = block_of(Launch(""), config)
            if config[name] not in (None, sides_of(block)[name]):
                raise Infeasible(f"{name}={config[name]} and block_size={collapsed(block)} disagree")

    def variant(self, config: Knobs, device: DeviceSpec, values: Mapping[str, Any] | None = None) -> Variant:
        """What to compile, given the resolved arguments if they are at hand. Raises `Infeasible`."""
        wave = dispatch(device, config.get("wave_size"))
        wave.require(self.source.uses_wave_header)
        self._require_honoured(config, device)
        bounds = 0
        if config.get("launch_bounds"):
            bounds = max(prod(block_of(launch, {**config, "device": device})) for launch in self.launches)
        keys = tuple(
            tuple(self.arguments.keys(name, values) for name in self._argument_names(launch))
            for launch in self.launches
        )
        return Variant(
            source=self.source,
            names=tuple(self._kernel_name(launch, config, device) for launch in self.launches),
            wave=wave,
            macros=tuple(acting(self.macros(config, device), config, self.source, self.kernels).items()),
            launch_bounds=bounds,
            cu_mode=bool(config.get("cu_mode")),
            argument_keys=keys if any(map(any, keys)) else (),
            symbols=tuple((name, self.arguments.keys(name, values)) for name in self.arguments.symbols),
        )

    def steps(self, config: Knobs, device: DeviceSpec, any_grid: bool = False) -> tuple[list[Step], dict[str, Any]]:
        """The launches, and the configuration with its size and the first launch's geometry filled in.

        With `any_grid`, a grid that nothing sets is one block, where otherwise it is an error.
        """
        size = self.size_of(config, device)
        facts = {**config, "device": device, "size": collapsed(size) if size else None}
        given = self.arguments.numbers | facts
        steps: list[Step] = []
        first: dict[str, Any] = {}
        for launch in self.launches:
            block = block_of(launch, given)
            # A launch's own function for its grid sees the first launch's geometry.
            seen = given if launch.blocks is None else given | {"block_size": collapsed(block)} | first
            grid = grid_of(launch, seen, block, size)
            if grid is None and not any_grid:
                raise ValueError(
                    f"{launch.name} has no size for a grid to cover: give size=, or a grid knob and expect="
                )
            grid = grid or (1,)
            shape = {"blocks": collapsed(grid), "block_size": collapsed(block)}
            shared_bytes = shared_bytes_of(launch, self.shared_bytes, given | shape)
            name = self._kernel_name(launch, config, device)
            steps.append(Step(name, self._argument_names(launch), grid, block, shared_bytes))
            first = first or shape
        return steps, facts | first

    def _plan(self, config: Knobs, device: DeviceSpec) -> Plan:
        steps, facts = self.steps(config, device)
        varied = [name for name in self.arguments.numbers if name in self.knobs and name not in LAUNCH_KNOBS]
        resolved = self.arguments.resolve(facts, varied)
        return Plan(
            variant=self.variant(config, device, resolved.values),
            steps=tuple(steps),
            arguments=resolved.values,
            outputs=self.arguments.outputs,
            expected=resolved.expected,
            functions=self.functions,
            config=facts,
            tolerance=self.arguments.tolerance,
            hint=resolved.hint,
        )

    def plan(self, config: Knobs, device: DeviceSpec) -> Plan:
        """With no reference, it holds the covering launch's plan too."""
        plan = self._plan(config, device)
        if self.is_checked:
            return plan
        covering = self._plan({name: None if name in GRID_KNOBS else value for name, value in config.items()}, device)
        inputs = {path: each for path, each in buffers(plan.arguments).items() if path not in plan.outputs}
        nan_inputs = tuple(path for path, each in inputs.items() if isinstance(each, Snapshot) and each.has_nan)
        return replace(plan, covering=replace(covering, nan_inputs=nan_inputs))

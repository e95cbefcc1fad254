"""The columns of a row that follow from the launch and the compiler, with no timing."""

from collections.abc import Iterable
from math import prod

from ...geometry.device import DeviceSpec
from ...geometry.occupancy import Occupancy, occupancy, split_registers
from ...geometry.targets import has_occupancy_rules
from ...results.rows import Row
from ...runtime.kernel import Dim3, Resources
from ...runtime.source.unit import mode_options
from ...runtime.variant import Variant
from ...worker.kernel.plan import Plan


def _c_dimensions(extent: Dim3) -> str:
    return str(extent[0]) if len(extent) == 1 else f"dim3{extent}"


def describe_launch(plan: Plan, device: DeviceSpec, plain_knobs: Iterable[str]) -> Row:
    """The geometry, and the launch as a line of HIP or CUDA. `plain_knobs` act on it through its arguments."""
    variant, lines = plan.variant, []
    for step in plan.steps:
        shared = f", {step.shared_bytes}" if step.shared_bytes else ""
        geometry = f"{_c_dimensions(step.grid)}, {_c_dimensions(step.block)}{shared}"
        lines.append(f"{step.kernel}<<<{geometry}>>>({', '.join(step.arguments)});")
    notes = [f"{name}={plan.config[name]!r}" for name in plain_knobs]
    notes += [f"-D{name}={value}" for name, value in variant.macros]
    notes += [option for option in variant.source.options.others if option.startswith("-m")]
    notes += mode_options(variant, device.arch)
    notes += [f"__launch_bounds__({variant.launch_bounds})"] if variant.launch_bounds else []
    notes += [f"wave_size={variant.wave.size} ({variant.wave.mode})"] if variant.wave.imitated else []
    return {
        "blocks": plan.config["blocks"],
        "block_size": plan.config["block_size"],
        "wave_mode": variant.wave.mode,
        "launch": " ".join([*lines, *([" // with", *notes] if notes else [])]),
    }


def residency(
    variant: Variant, used: Resources, threads: int, dynamic_bytes: int, device: DeviceSpec
) -> Occupancy | None:
    """A compiled kernel's occupancy, where there are rules for the device."""
    if used.registers is None or not has_occupancy_rules(device.arch):
        return None
    return occupancy(
        device,
        threads,
        **split_registers(used.registers),
        shared_bytes=used.shared_bytes,
        dynamic_shared_bytes=dynamic_bytes,
        wave_size=variant.wave.hardware_size,
        cu_mode=variant.cu_mode,
        barriers=variant.wave.barriers,
    )


def describe_resources(plan: Plan, used: Resources, device: DeviceSpec) -> Row:
    """What the first launch's kernel uses, and the occupancy modelled from that."""
    step = plan.steps[0]
    fields: Row = {
        "registers": used.registers,
        "shared_bytes": used.shared_bytes + step.shared_bytes,
        "scratch_bytes": used.scratch_bytes,
    }
    if found := residency(plan.variant, used, prod(step.block), step.shared_bytes, device):
        # A small grid leaves slots empty, however many the kernel could fill.
        filled = min(1.0, prod(step.grid) / (found.blocks_per_cu * device.count())) if found.blocks_per_cu else 0.0
        fields["occupancy"] = found.fraction * filled
        fields["resident_blocks_per_cu"] = found.blocks_per_cu
        fields["limiters"] = "grid" if 0 < filled < 1 else "+".join(found.limiters)
    return fields

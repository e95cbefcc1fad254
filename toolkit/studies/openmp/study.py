"""OpenMP's grid rules put to the test: what each would launch, and what that costs against the best."""

from collections.abc import Callable, Iterable, Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from ...experiment.session import Session
from ...experiment.sweep import sweep
from ...geometry.catalogue import spec
from ...geometry.device import DeviceSpec
from ...geometry.openmp import OPENMP_RULES, openmp_grid
from ...geometry.validate import one_of, whole
from ...jobs.kernel.knob_rules import USUAL_VALUES
from ...jobs.kernel.workload import Workload
from ...jobs.knobs import Knob
from ...results.rows import device_of
from ...runtime.source.files import shipped
from ...worker.data.config import Config
from ...worker.data.values import Scratch
from ..study import Exhibit, Study, capped_for

# Called with a device and, by keyword, mode, trip_count and reduction_bytes; it returns blocks and block size.
Rule = Callable[..., tuple[Any, ...]]

# The generic modes' inner loop. Their trip count, which the rules see, is the outer loop's.
INNER_ITERATIONS = 256
# Each shape's mode, and the bytes of its reduction.
OPENMP_SHAPES = {
    **{mode: (mode, 0) for mode in ("spmd", "no-loop", "big-jump-loop", "generic", "generic-spmd")},
    "scalar reduction": ("spmd", 8),
    "large reduction": ("spmd", 64),
}
BLOCKS_PER_CU = [1, 2, 4, 6, 8, 16, 32]
BLOCK_SIZES = [32, 64, 128, 256, 512, 1024]
_EMULATED_ITEMS = 2**14
# The data repeats, so that 10^8 items are quick to make; a prime period keeps it out of step with any grid.
_PATTERN = np.random.default_rng(0).integers(0, 2**32, 65521, np.uint32)


def _items(c: Config) -> int:
    return capped_for(c.device, c["items"], _EMULATED_ITEMS)


def _no_loop_is_covered(c: Config) -> bool:
    blocks = c.get("blocks") or (c.get("blocks_per_cu") or 0) * c.device.count()
    return c.MODE != "no_loop" or not blocks or blocks * c.block_size >= _items(c)


def _knobs(may_cover: bool, **own: Knob) -> dict[str, Any]:
    return {
        **own,
        "items": Knob([10**3, 10**5, 10**7], 10**7, macro=False),
        "blocks_per_cu": Knob([*BLOCKS_PER_CU, *[None] * may_cover], 4),
        "block_size": Knob(BLOCK_SIZES[1:-1], 256),
        "wave_size": USUAL_VALUES["wave_size"],
    }


def _repeated(pattern: Any) -> Callable[[Config], Any]:
    return lambda c: np.tile(pattern, -(-_items(c) // pattern.size))[: _items(c)]


def _trip_count(mode: str, items: int) -> int:
    return -(-items // INNER_ITERATIONS) if mode.startswith("generic") else items


def openmp_loop() -> Workload:
    """A loop over `items`, compiled as each mode. On the emulator the loop is cut to 16384."""
    return Workload(
        shipped("studies/openmp/openmp.cu"),
        "loop",
        {
            "y": lambda c: Scratch(_items(c), np.uint32),
            "x": _repeated(_PATTERN),
            "n": lambda c: _items(c),
            "inner": INNER_ITERATIONS,
        },
        size=lambda c: _items(c),
        expect={"y": _repeated(3 * _PATTERN + 1)},
        outputs=["y"],
        knobs=_knobs(True, MODE=Knob(["spmd", "no_loop", "big_jump_loop", "generic", "generic_spmd"])),
        constraints={"a no-loop kernel's grid must cover the loop": _no_loop_is_covered},
        title="OpenMP loop",
        recording="openmp-loop",
    )


def openmp_reduction() -> Workload:
    """A cross-team reduction over `items`, with a payload on either side of the rules' 32 bytes."""

    def total(c: Config) -> Any:
        periods, rest = divmod(_items(c), _PATTERN.size)
        shifted = _PATTERN.astype(np.uint64) >> np.arange(c.PAYLOAD_BYTES // 8, dtype=np.uint64)[:, None]
        return periods * shifted.sum(1) + shifted[:, :rest].sum(1)

    return Workload(
        shipped("studies/openmp/openmp.cu"),
        "reduction",
        {
            "total": lambda c: Scratch(c.PAYLOAD_BYTES // 8, np.uint64),
            "x": _repeated(_PATTERN),
            "n": lambda c: _items(c),
            "teams": lambda c: Scratch(c.blocks * c.PAYLOAD_BYTES // 8, np.uint64),
            "finished": Scratch(1, np.uint32),
        },
        size=lambda c: _items(c),
        expect={"total": total},
        outputs=["total"],
        knobs=_knobs(False, PAYLOAD_BYTES=Knob([8, 64])),
        constraints={"a block must be a multiple of 32 threads": lambda c: c.block_size % 32 == 0},
        title="OpenMP reduction",
        recording="openmp-reduction",
    )


def _readings(device: DeviceSpec) -> dict[str, DeviceSpec]:
    """The devices to ask the rules about. Off AMD, AMD's rules can be read in two ways."""
    if device.vendor == "amd":
        return {"native": device}
    as_amd = {"literal": "gfx1100", "equal threads": "gfx942"}  # the same waves per CU; the same threads per CU
    readings = {name: DeviceSpec("as AMD", arch, device.count()) for name, arch in as_amd.items()}
    return readings | ({"native": device} if device.vendor == "nvidia" else {})


def openmp_choices(
    device: DeviceSpec | str,
    items: Iterable[int],
    shapes: Iterable[str] = OPENMP_SHAPES,
    rules: Mapping[str, Rule] | None = None,
) -> pd.DataFrame:
    """What each rule set, and each of your own `rules`, would launch for each shape of kernel and loop length.

    Where a rule set has no big-jump loop, it compiles that loop as SPMD. The environment is ignored.
    """
    device, rows = spec(device), []
    readings = _readings(device)
    for shape, count in product(shapes, list(items)):
        mode, reduction_bytes = OPENMP_SHAPES[one_of("shape", shape, OPENMP_SHAPES)]
        case = {"trip_count": _trip_count(mode, whole("items", count, 1)), "reduction_bytes": reduction_bytes}
        grids = {}
        for (reading, target), name in product(readings.items(), OPENMP_RULES):
            missing = mode == "big-jump-loop" and not (name.startswith("rocm") and target.vendor == "amd")
            grids[name, reading] = openmp_grid(target, name, "spmd" if missing else mode, env={}, **case)[:2]
        for (name, rule), reading in product((rules or {}).items(), readings):
            grids[name, reading] = rule(device, mode=mode, **case)[:2]
        for (name, reading), (blocks, block_size) in grids.items():
            grid = whole(f"{name}'s blocks", blocks, 1), whole(f"{name}'s block size", block_size, 1)
            rows.append((name, reading, shape, count, case["trip_count"], *grid))
    return pd.DataFrame(rows, columns=["rules", "reading", "shape", "items", "trip_count", "blocks", "block_size"])


def openmp_sweep(
    items: Iterable[int] | None = None,
    shapes: Iterable[str] = OPENMP_SHAPES,
    rules: Mapping[str, Rule] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Measure every rule's choice, and a grid of blocks/CU by block size around them. `options` go to `sweep`."""
    options.setdefault("precision_us", 0.03)  # short loops take about a microsecond
    loop, reduction = openmp_loop(), openmp_reduction()
    device = Session(loop).machine.gpu
    lengths = [10**power for power in range(2, 5 if device.vendor == "emulator" else 9)]
    choices = openmp_choices(device, lengths if items is None else items, shapes, rules)
    points: dict[Workload, list[dict[str, Any]]] = {loop: [], reduction: []}
    for (shape, count, trip_count), chosen in choices.groupby(["shape", "items", "trip_count"], sort=False):
        mode, payload = OPENMP_SHAPES[shape]
        grids = set(zip(chosen["blocks"], chosen["block_size"], strict=True))
        for block_size in BLOCK_SIZES:
            covering = trip_count if mode.startswith("generic") else -(-trip_count // block_size)
            # More blocks than cover the loop only add idle ones, and a million teams is nobody's reduction.
            counts = [] if mode == "no-loop" else [min(k * device.count(), covering) for k in BLOCKS_PER_CU]
            grids |= {(blocks, block_size) for blocks in [*counts, *[covering] * (not payload)]}
        job, own = (reduction, {"PAYLOAD_BYTES": payload}) if payload else (loop, {"MODE": mode.replace("-", "_")})
        points[job] += [{**own, "items": count, "blocks": blocks, "block_size": size} for blocks, size in sorted(grids)]
    table = pd.concat([sweep(job, points[job], **options) for job in points if points[job]], ignore_index=True)
    own_knobs = table.reindex(columns=["MODE", "PAYLOAD_BYTES"])
    by_payload = {payload: shape for shape, (_, payload) in OPENMP_SHAPES.items()}
    shape_of = [by_payload[size] if pd.isna(mode) else mode.replace("_", "-") for mode, size in own_knobs.to_numpy()]
    table = table.drop(columns=["MODE", "PAYLOAD_BYTES"], errors="ignore")
    table.insert(0, "shape", shape_of)
    return table.assign(knob_names="shape items blocks block_size wave_size")


def openmp_losses(table: pd.DataFrame, rules: Mapping[str, Rule] | None = None) -> pd.DataFrame:
    """Each rule's choice with its time in an `openmp_sweep`, and its `loss`: 0.25 is 25% slower than the best.

    A choice that the sweep did not measure, or that failed, has no time and no loss.
    """
    good, problem = table[table["status"] == "ok"], ["shape", "items"]
    choices = openmp_choices(device_of(table), table["items"].unique().tolist(), table["shape"].unique(), rules)
    best = good.groupby(problem, as_index=False).agg(best_us=("time_us", "min"))
    times = good.groupby([*problem, "blocks", "block_size"], as_index=False)["time_us"].median()
    losses = choices.merge(times, how="left").merge(best)
    return losses.assign(loss=losses["time_us"] / losses["best_us"] - 1)


STUDY = Study(
    exhibits=(
        Exhibit("openmp-loop", openmp_loop, {"MODE": ..., "blocks_per_cu": None}),
        Exhibit("openmp-reduction", openmp_reduction, {"PAYLOAD_BYTES": ...}),
    ),
    sweeps={"openmp": openmp_sweep},
)

"""OpenMP's grid rules put to the test: what each would launch, and what that costs against the best."""

from collections.abc import Callable, Iterable, Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...experiment.session import RunOptions, Session
from ...experiment.sweep import sweep
from ...geometry.catalogue import spec
from ...geometry.device import DeviceSpec
from ...geometry.openmp import OPENMP_RULES, openmp_grid
from ...geometry.validate import ceil_div, one_of, whole
from ...jobs.kernel.knob_rules import USUAL_VALUES
from ...jobs.kernel.workload import Workload
from ...jobs.knobs import Knob
from ...results.rows import Knobs, device_of
from ...runtime.source.files import shipped
from ...worker.data.config import Config
from ...worker.data.values import Scratch
from ..sizes import bounded, capped_for, size_note
from ..study import Exhibit, Study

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
_MOST_ITEMS, _MOST_SMALL_ITEMS = 2 * 10**9, 2**14
# The data repeats, so that 10^8 items are quick to make; a prime period keeps it out of step with any grid.
_PATTERN = np.random.default_rng(0).integers(0, 2**32, 65521, np.uint32)


def _items(c: Config) -> int:
    return capped_for(c.device, c["items"], _MOST_SMALL_ITEMS)


def _size_note(c: Config) -> str:
    return size_note(c["items"], _items(c), "iterations")


def _no_loop_is_covered(c: Config) -> bool:
    blocks = c.get("blocks") or (c.get("blocks_per_cu") or 0) * c.device.count()
    if c.MODE != "no_loop" or not blocks:  # a grid that is not set covers the loop
        return True
    return blocks * c.block_size >= _items(c)


def _knobs(may_cover: bool, **own: Knob) -> dict[str, Any]:
    grids = [*BLOCKS_PER_CU, None] if may_cover else [*BLOCKS_PER_CU]
    return {
        **own,
        "items": Knob([10**3, 10**5, 10**7], 10**7, macro=False),
        "blocks_per_cu": Knob(grids, 4),
        "block_size": Knob(BLOCK_SIZES[1:-1], 256),
        "wave_size": USUAL_VALUES["wave_size"],
    }


def _repeated(pattern: NDArray[np.uint32]) -> Callable[[Config], NDArray[np.uint32]]:
    def to_loop_length(c: Config) -> NDArray[np.uint32]:
        items = _items(c)
        return np.tile(pattern, ceil_div(items, pattern.size))[:items]

    return to_loop_length


def _trip_count(mode: str, items: int) -> int:
    return ceil_div(items, INNER_ITERATIONS) if mode.startswith("generic") else items


def openmp_loop() -> Workload:
    """A workload shaped like the compiler's output for an OpenMP loop, in each mode.

    The knobs are `MODE`, `items` (the loop's length), `blocks_per_cu`, `block_size` and `wave_size`. On a small
    device, such as the emulator, the loop is cut to 16384 iterations, and a row's `size_note` says so.
    """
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
        knobs=_knobs(may_cover=True, MODE=Knob(["spmd", "no_loop", "big_jump_loop", "generic", "generic_spmd"])),
        constraints={
            **bounded("items", _MOST_ITEMS),
            "a no-loop kernel's grid must cover the loop": _no_loop_is_covered,
        },
        metrics={"size_note": _size_note},
        title="OpenMP loop",
        recording="openmp-loop",
    )


def openmp_reduction() -> Workload:
    """A workload shaped like the compiler's output for an OpenMP reduction across teams.

    The knobs are those of `openmp_loop`, with `PAYLOAD_BYTES` for `MODE`: the rules call 8 bytes scalar, and 64 large.
    """

    def total(c: Config) -> NDArray[np.uint64]:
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
        knobs=_knobs(may_cover=False, PAYLOAD_BYTES=Knob([8, 64])),
        constraints={
            **bounded("items", _MOST_ITEMS),
            "PAYLOAD_BYTES must be a multiple of 8, from 8 to 256": lambda c: c.PAYLOAD_BYTES in range(8, 257, 8),
            "a block must be a multiple of 32 threads": lambda c: c.block_size % 32 == 0,
        },
        metrics={"size_note": _size_note},
        title="OpenMP reduction",
        recording="openmp-reduction",
    )


def _readings(device: DeviceSpec) -> dict[str, DeviceSpec]:
    """The devices to ask the rules about. Off AMD, AMD's rules can be read in two ways."""
    if device.vendor == "amd":
        return {"native": device}
    as_amd = {"literal": "gfx1100", "equal threads": "gfx942"}  # the same waves per CU; the same threads per CU
    readings = {name: DeviceSpec("as AMD", arch, device.count()) for name, arch in as_amd.items()}
    if device.vendor == "nvidia":
        readings["native"] = device
    return readings


def compiled_mode(mode: str, rules: str, target: DeviceSpec) -> str:
    """A compiler that has no big-jump loop makes that loop SPMD."""
    has_big_jump = rules.startswith("rocm") and target.vendor == "amd"
    return "spmd" if mode == "big-jump-loop" and not has_big_jump else mode


def openmp_choices(
    device: DeviceSpec | str,
    items: Iterable[int],
    shapes: Iterable[str] = OPENMP_SHAPES,
    rules: Mapping[str, Rule] | None = None,
) -> pd.DataFrame:
    """The `blocks` and `block_size` that each rule set would launch, for each shape of kernel and length of loop.

    It needs no GPU, and ignores the environment. Where a rule set has no big-jump loop, it compiles that loop as
    SPMD. The `reading` is `native` for the device's own rules. Off AMD there are also rows for AMD's rules, read as
    `literal` (with waves of 32) and as `equal threads` (with waves of 64).

    Args:
        device: A `DeviceSpec` with a CU count, or a product's name.
        items: The loop's lengths, in iterations. In the generic modes the rules see a trip count of 1 for each 256.
        shapes: The kinds of kernel, from `OPENMP_SHAPES`; all of them by default.
        rules: Your own rules to add, by name; none by default. Each is called with the device and the keywords `mode`,
            `trip_count` and `reduction_bytes`, and returns the blocks and the block size.

    Example:
        >>> choices = tk.openmp_choices("MI300X", [9001], ["spmd"]).set_index("rules")
        >>> choices.loc["rocm-before", ["blocks", "block_size"]].astype(int).tolist()
        [36, 256]
    """
    device = spec(device)
    readings = _readings(device)
    rows = []
    for shape, count in product(shapes, list(items)):
        mode, reduction_bytes = OPENMP_SHAPES[one_of("shape", shape, OPENMP_SHAPES)]
        trip_count = _trip_count(mode, whole("items", count, 1))
        case = {"trip_count": trip_count, "reduction_bytes": reduction_bytes}
        grids = {}
        for (reading, target), name in product(readings.items(), OPENMP_RULES):
            grids[name, reading] = openmp_grid(target, name, compiled_mode(mode, name, target), env={}, **case)[:2]
        for (name, rule), reading in product((rules or {}).items(), readings):
            grids[name, reading] = rule(device, mode=mode, **case)[:2]
        for (name, reading), (blocks, block_size) in grids.items():
            grid = whole(f"{name}'s blocks", blocks, 1), whole(f"{name}'s block size", block_size, 1)
            rows.append((name, reading, shape, count, trip_count, *grid))
    return pd.DataFrame(rows, columns=["rules", "reading", "shape", "items", "trip_count", "blocks", "block_size"])


def _grids_around(shape: str, trip_count: int, cus: int) -> set[tuple[int, int]]:
    """The blocks and block sizes that the rules' choices are judged against."""
    mode, payload = OPENMP_SHAPES[shape]
    grids = set()
    for block_size in BLOCK_SIZES:
        covering = trip_count if mode.startswith("generic") else ceil_div(trip_count, block_size)
        if mode != "no-loop":
            # More blocks than cover the loop only add idle ones.
            grids |= {(min(per_cu * cus, covering), block_size) for per_cu in BLOCKS_PER_CU}
        if not payload:  # a million teams is nobody's reduction
            grids.add((covering, block_size))
    return grids


def _with_shape(table: pd.DataFrame) -> pd.DataFrame:
    """Rows of the loop and of the reduction, with one knob, `shape`, in place of the knob that each has."""
    own_knobs = ["MODE", "PAYLOAD_BYTES"]
    by_payload = {payload: shape for shape, (_, payload) in OPENMP_SHAPES.items()}
    shapes = []
    for mode, payload in table.reindex(columns=own_knobs).to_numpy():
        is_reduction = pd.isna(mode)
        shapes.append(by_payload[payload] if is_reduction else mode.replace("_", "-"))
    table = table.drop(columns=own_knobs, errors="ignore")
    table.insert(0, "shape", shapes)
    return table.assign(knob_names="shape items blocks block_size wave_size", problem_knobs="shape items")


def openmp_sweep(
    items: Iterable[int] | None = None,
    shapes: Iterable[str] = OPENMP_SHAPES,
    rules: Mapping[str, Rule] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Measure every rule's choice for the device in use, and a grid of blocks/CU by block size around them.

    `openmp_losses` and `openmp_heat_map` take the table.

    Args:
        items: The loop's lengths, in iterations. By default the powers of ten from 100 to 10**8, or to 10**4 on a
            small device such as the emulator.
        shapes: The kinds of kernel, from `OPENMP_SHAPES`; all of them by default.
        rules: Your own rules, whose choices are measured too, as for `openmp_choices`; none by default.
        **options: Keywords for `sweep`, such as `store` or `timeout`. Here `precision_us` is 0.03 by default.
    """
    options.setdefault("precision_us", 0.03)  # short loops take about a microsecond
    loop, reduction = openmp_loop(), openmp_reduction()
    device = Session(loop, RunOptions(client=options.get("client"))).machine.gpu
    if items is None:
        top_power = 4 if device.is_small else 8
        items = [10**power for power in range(2, top_power + 1)]
    choices = openmp_choices(device, items, shapes, rules)
    points: dict[Workload, list[Knobs]] = {loop: [], reduction: []}
    for (shape, count, trip_count), chosen in choices.groupby(["shape", "items", "trip_count"], sort=False):
        mode, payload = OPENMP_SHAPES[shape]
        job = reduction if payload else loop
        own_knob = {"PAYLOAD_BYTES": payload} if payload else {"MODE": mode.replace("-", "_")}
        grids = set(zip(chosen["blocks"], chosen["block_size"], strict=True))
        grids |= _grids_around(shape, trip_count, device.count())
        for blocks, block_size in sorted(grids):
            points[job].append({**own_knob, "items": count, "blocks": blocks, "block_size": block_size})
    tables = [sweep(job, points[job], **options) for job in points if points[job]]
    return _with_shape(pd.concat(tables, ignore_index=True))


def openmp_losses(table: pd.DataFrame, rules: Mapping[str, Rule] | None = None) -> pd.DataFrame:
    """Each rule's choice with its time, and its `loss`: 0.25 is 25% slower than the best grid for the same loop.

    A choice that the sweep did not measure, or that failed, has no time and no loss, so leave means to `rule_scores`.
    The best grid is `best_blocks` of `best_block_size` threads.

    Args:
        table: An `openmp_sweep` of one device, such as `tk.study("openmp")`.
        rules: Your own rules to score too, as they were given to `openmp_sweep`; none by default.
    """
    good = table[table["status"] == "ok"]
    problem = ["shape", "items"]
    choices = openmp_choices(device_of(table), table["items"].unique().tolist(), table["shape"].unique(), rules)
    of_best = {"time_us": "best_us", "blocks": "best_blocks", "block_size": "best_block_size"}
    best = good.sort_values("time_us").drop_duplicates(problem)[[*problem, *of_best]].rename(columns=of_best)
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

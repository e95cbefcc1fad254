"""The grids that OpenMP's rule sets choose: for one loop, for every length, and beside the best."""

from collections.abc import Mapping
from dataclasses import replace

import altair as alt
import numpy as np
import pandas as pd

from ...geometry.catalogue import spec
from ...geometry.device import DeviceSpec
from ...geometry.openmp import OPENMP_RULES, openmp_grid
from ...geometry.validate import one_of
from ...results.problems import chosen
from ...results.rows import device_of
from ...studies.openmp.findings import launch_text
from ...studies.openmp.study import OPENMP_SHAPES, Rule, compiled_mode, openmp_choices
from ...studies.sizes import within
from ..charts.bars import labelled_bars
from ..charts.placement import SHORT_NUMBERS
from ..charts.tables import HEIGHT, heat_map
from ..style import CURRENT, MEASURED, Layers, label, nested_widths, series_colour


def openmp_choice_chart(
    device: DeviceSpec | str,
    trip_count: int,
    shape: str = "spmd",
    *,
    rules: str = "rocm-after",
    compute_units: int | None = None,
    num_teams: int = 0,
    thread_limit: int = 0,
) -> tuple[Layers, str]:
    """A chart of the launch that each rule set gives one loop, and a caption with the steps that one of them took.

    It is modelled, needs no GPU and ignores the environment. `live` takes the pair as it is.

    Args:
        device: An AMD or NVIDIA GPU: a `DeviceSpec`, or a product's name.
        trip_count: The iterations of the loop that the teams share, which in the generic shapes is the outer loop.
        shape: The kind of kernel, one of `OPENMP_SHAPES`; `"spmd"` by default.
        rules: The rule set to explain, one of `OPENMP_RULES`; `"rocm-after"` by default.
        compute_units: The CUs, as of a partition; by default the device's own.
        num_teams: The `num_teams` clause, in blocks. The default of 0 means that it is absent.
        thread_limit: The `thread_limit` clause, in threads per block. The default of 0 means that it is absent.

    Example:
        >>> chart, caption = tk.openmp_choice_chart("MI300X", 9001, rules="rocm-before")
        >>> caption.partition(":")[0]
        'rocm-before launches 36 x 256 threads (0.118/CU)'
    """
    gpu = spec(device) if compute_units is None else replace(spec(device), compute_units=compute_units)
    mode, reduction_bytes = OPENMP_SHAPES[one_of("shape", shape, OPENMP_SHAPES)]
    trip_count = within("trip_count", trip_count, 2**64 - 1)
    one_of("rules", rules, OPENMP_RULES)
    bars, caption = [], ""
    for name in OPENMP_RULES:
        try:
            grid = openmp_grid(
                gpu,
                name,
                compiled_mode(mode, name, gpu),
                trip_count,
                reduction_bytes=reduction_bytes,
                num_teams=num_teams,
                thread_limit=thread_limit,
                env={},
            )
        except ValueError:
            if name == rules:
                raise
            bars.append((name, 0, "refused: choose it to see why", MEASURED))
            continue
        launch = launch_text(grid.blocks, grid.block_size, gpu.count())
        bars.append((name, grid.blocks, launch, CURRENT if name == rules else MEASURED))
        if name == rules:
            caption = f"{name} launches {launch}:" + "".join(f"\n  \N{BULLET} {step}" for step in grid.steps)
    heading = alt.Title(
        f"{shape}, {trip_count:,} iterations, on {gpu.name} with {gpu.count():,} CUs",
        subtitle="Modelled; rocm-merged is inferred",
    )
    return labelled_bars(
        pd.DataFrame(bars, columns=["name", "amount", "words", "colour"]), "blocks", heading, "~s"
    ), caption


def openmp_grid_chart(
    device: DeviceSpec | str, shape: str = "spmd", rules: Mapping[str, Rule] | None = None
) -> alt.HConcatChart:
    """A chart of each rule set's blocks and block size, for loops of 100 to 10**8 iterations. It needs no GPU.

    Args:
        device: An AMD or NVIDIA GPU: a `DeviceSpec` with a CU count, or a product's name.
        shape: The kind of kernel, one of `OPENMP_SHAPES`; `"spmd"` by default.
        rules: Your own rules to draw as well, by name, as for `openmp_choices`; none by default.
    """
    evenly_spaced = np.geomspace(100, 1e8, 61).astype(int).tolist()
    items = sorted({*evenly_spaced, 9000, 9001})  # rocm-before has a cliff between those two
    choices = openmp_choices(device, items, [shape], rules)
    data = choices.loc[choices["reading"] == "native", ["rules", "items", "blocks", "block_size"]]
    x = alt.X("items:Q", title=label("items")).scale(type="log").axis(format="~s", tickCount=7)
    lines = alt.Chart(data, width=270, height=HEIGHT).mark_line(tooltip=True)
    colour = series_colour("rules", data["rules"]).legend(orient="bottom")
    lines = lines.encode(x, colour, nested_widths("rules", data["rules"]))

    def panel(name: str, base: int) -> alt.Chart:
        up = alt.Y(f"{name}:Q", title=label(name)).scale(type="log", base=base)
        return lines.encode(up.axis(values=[base**power for power in range(11)], labelExpr=SHORT_NUMBERS))

    heading = alt.Title(f"{shape} on {spec(device).name}", subtitle="Modelled; rocm-merged is inferred")
    return alt.hconcat(panel("blocks", base=10), panel("block_size", base=2), title=heading)


def _with_blocks_per_cu(grids: pd.DataFrame, device: DeviceSpec) -> pd.DataFrame:
    """To three figures, since the values become an axis's labels."""
    exact = grids["blocks"] / device.count()
    return grids.assign(blocks_per_cu=exact.map("{:.3g}".format).astype(float))


def openmp_heat_map(
    table: pd.DataFrame, shape: str, items: int, reading: str = "native", rules: Mapping[str, Rule] | None = None
) -> Layers:
    """One loop's times over blocks/CU and block size, with the best outlined in green and each rule's choice in orange.

    Args:
        table: An `openmp_sweep` of one device, such as `tk.study("openmp")`.
        shape: The kind of kernel to show, which is a value of the table's `shape`.
        items: The loop's length in iterations, which is a value of the table's `items`.
        reading: Whose choices to outline: `"native"`, the default, for the device's own rules; or off AMD,
            `"literal"` or `"equal threads"` for AMD's rules with waves of 32 or 64.
        rules: Your own rules to outline as well, by name, as for `openmp_choices`; none by default.
    """
    device, loop = device_of(table), chosen(table, {"shape": shape, "items": items})
    choices = openmp_choices(device, [items], [shape], rules)
    picks = _with_blocks_per_cu(choices[choices["reading"] == reading], device)
    cells = _with_blocks_per_cu(loop, device).drop_duplicates(["blocks_per_cu", "block_size"])
    return heat_map(cells, "blocks_per_cu", "block_size", picks=picks, heading=f"{shape}, {items:,} iterations")

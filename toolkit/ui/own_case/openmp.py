"""The grid that each of OpenMP's rule sets gives one loop."""

from dataclasses import replace

import altair as alt
import pandas as pd

from ...geometry.catalogue import spec
from ...geometry.device import DeviceSpec
from ...geometry.openmp import OPENMP_RULES, openmp_grid
from ...geometry.validate import one_of
from ...studies.bounds import within
from ...studies.openmp.findings import launch_text
from ...studies.openmp.study import OPENMP_SHAPES, compiled_mode
from ..style import CURRENT, MEASURED, Layers
from .bars import labelled_bars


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

"""The kernel of `reduce_sum`, as a workload."""

import numpy as np

from ...arrays.reduce_sum import SOURCE
from ...jobs.kernel.workload import Workload
from ...jobs.knobs import Knob
from ...runtime.source.files import shipped
from ...worker.data.values import Scratch
from ..sizes import SizedWorkload, size_by_device
from ..study import Exhibit, Study

# Small whole numbers add up exactly in any order, so a single lost element shows.
_ADDENDS = np.array([-2, -1, 1, 2], np.float32)


def reduction(n: int | None = None) -> Workload:
    """A workload that sums an array of float32, with the knobs `blocks_per_cu`, `block_size` and `wave_size`.

    Its rows have a column `gb_per_s`, and give their share of the device's limit.

    Args:
        n: The number of elements. By default 2**24, or 2**15 on a small device such as the emulator.

    Example:
        >>> tk.measure(tk.reduction(1000), block_size=256).status
        'ok'
    """
    return SizedWorkload(
        shipped(SOURCE),
        "reduce_sum",
        args={
            "total": Scratch(1),
            "x": lambda c: _ADDENDS[np.random.default_rng(0).integers(0, _ADDENDS.size, c.size, np.int32)],
            "n": lambda c: c.size,
            "partials": lambda c: Scratch(c.blocks, np.uint64),
        },
        size=size_by_device(n, full=2**24, small=2**15),
        expect={"total": lambda c: c.x.sum(dtype=np.float64)},
        outputs=["total"],
        rtol=0,
        knobs={
            "blocks_per_cu": Knob([1, 2, 3, 4, 6, 8, 12, 16, 24, 32], 4),
            "block_size": Knob([64, 128, 256, 512, 1024], 128),
            "wave_size": [32, 64],
        },
        constraints={"a block must be whole waves": lambda c: c.block_size % c.wave_size == 0},
        bytes_moved=lambda c: 4 * c.n,
        metrics={"gb_per_s": lambda c: 4e-3 * c.n / c.time_us},
        title="sum reduction",
        recording=None if n else "reduction",
    )


STUDY = Study((Exhibit("reduction", reduction),))

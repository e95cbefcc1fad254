"""The kernel of `reduce_copy` as a workload, and what each version of RCCL's unroll rule loses."""

from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from ...arrays.reduce_copy import OPERATIONS, SOURCE, kernel_name
from ...geometry.device import DeviceSpec
from ...geometry.rccl import RCCL_RULES, rccl_tuning
from ...jobs.kernel.knob_rules import USUAL_VALUES
from ...jobs.kernel.launches import Launch
from ...jobs.kernel.workload import Workload
from ...jobs.knobs import Knob
from ...runtime.source.files import shipped
from ...worker.data.config import Config
from ...worker.data.values import Scratch
from ..study import Exhibit, Study, capped_for

CHANNELS = [20, 24, 32, 38, 64, 76, 80, 96, 128]


def rccl_reduce_copy(sources: int = 2, destinations: int = 1, op: str = "sum") -> Workload:
    """Float32 messages, with knobs for unroll, channels (blocks), threads, wave size and message size.

    On the emulator a message is at most 64 KiB.
    """
    name = kernel_name("UNROLL", op, np.dtype(np.float32), sources, destinations)
    inputs, outputs = [f"source{i}" for i in range(sources)], [f"destination{i}" for i in range(destinations)]

    def expected(c: Config) -> Any:
        return reduce(OPERATIONS[op], (c[name] for name in inputs))

    return Workload(
        shipped(SOURCE),
        Launch(name, blocks=lambda c: c.channels),
        {
            "n": lambda c: c.size,
            **{
                name: lambda c, seed=i: np.random.default_rng(seed).random(c.size, np.float32)
                for i, name in enumerate(inputs)
            },
            **{name: lambda c: Scratch(c.size) for name in outputs},
        },
        size=lambda c: 256 * capped_for(c.device, c.message_kib, emulator=64),
        expect=dict.fromkeys(outputs, expected),
        outputs=outputs,
        rtol=0,
        knobs={
            "UNROLL": Knob([1, 2, 4, 8], 4),
            "channels": Knob(CHANNELS, 80, macro=False, problem=False),
            "block_size": Knob([128, 256, 512], 256),
            "message_kib": Knob([256, 4096, 65536], 65536, macro=False),
            "wave_size": USUAL_VALUES["wave_size"],
        },
        constraints={"a block must be whole waves": lambda c: c.block_size % c.wave_size == 0},
        metrics={"gb_per_s": lambda c: (sources + destinations) * 4e-3 * c.n / c.time_us},
        title="RCCL reduce-copy",
        recording="rccl" if (sources, destinations, op) == (2, 1, "sum") else None,
    )


def rccl_losses(table: pd.DataFrame) -> pd.DataFrame:
    """Each rule version's choice for a gfx942 with as many CUs as `channels`, and its loss against the best unroll.

    `table` is a sweep of `rccl_reduce_copy` over `UNROLL` and `channels` alone.
    """
    if table.duplicated(["UNROLL", "channels"]).any():
        raise ValueError("the table varies more than UNROLL and channels: select one message size, block and wave size")
    good, rows = table[table["status"] == "ok"], []
    for channels, group in good.groupby("channels"):
        times_us, part = group.set_index("UNROLL")["time_us"], DeviceSpec("part", "gfx942", channels)
        for rules in RCCL_RULES:
            unroll, most, _ = rccl_tuning(part, rules, env={})
            rows.append(
                (rules, channels, unroll, most, times_us.idxmin(), times_us.get(unroll, np.nan) / times_us.min() - 1)
            )
    return pd.DataFrame(rows, columns=["rules", "channels", "UNROLL", "max_channels", "best_unroll", "loss"])


STUDY = Study((Exhibit("rccl", rccl_reduce_copy, {"UNROLL": ..., "message_kib": 256}),))

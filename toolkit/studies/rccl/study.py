"""The kernel of `reduce_copy` as a workload, and what each version of RCCL's unroll rule loses."""

from collections.abc import Callable
from functools import reduce

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...arrays.reduce_copy import OPERATIONS, SOURCE, kernel_name
from ...geometry.device import DeviceSpec
from ...geometry.rccl import RCCL_RULES, rccl_tuning
from ...jobs.kernel.knob_rules import USUAL_VALUES
from ...jobs.kernel.launches import Launch
from ...jobs.kernel.workload import Workload
from ...jobs.knobs import Knob
from ...results.problems import require_one_problem
from ...runtime.source.files import shipped
from ...worker.data.config import Config
from ...worker.data.values import Scratch
from ..sizes import bounded, capped_for, size_note
from ..study import Exhibit, Study

CHANNELS = [20, 24, 32, 38, 64, 76, 80, 96, 128]
_MOST_UNROLL, _MOST_CHANNELS = 32, 2**16
_MOST_KIB, _MOST_SMALL_KIB = 2**22, 64


def _message_kib(c: Config) -> int:
    return capped_for(c.device, c.message_kib, _MOST_SMALL_KIB)


def _random_message(seed: int) -> Callable[[Config], NDArray[np.float32]]:
    return lambda c: np.random.default_rng(seed).random(c.size, np.float32)


def rccl_reduce_copy(sources: int = 2, destinations: int = 1, op: str = "sum") -> Workload:
    """A workload that combines float32 messages with RCCL's kernel. Its rows have a column `gb_per_s`.

    The knobs are `UNROLL`, `channels` (the blocks), `block_size`, `wave_size` and `message_kib`. On a small device,
    such as the emulator, a message is at most 64 KiB, and a row's `size_note` says so.

    Args:
        sources: The arrays to read, from 1 to 16; 2 by default.
        destinations: The arrays that each get the result, from 1 to 16; 1 by default.
        op: `"sum"`, the default, `"min"` or `"max"`.

    Example:
        >>> tk.measure(tk.rccl_reduce_copy(), UNROLL=2, channels=20, message_kib=16).status
        'ok'
    """
    name = kernel_name("UNROLL", op, np.dtype(np.float32), sources, destinations)
    inputs = [f"source{i}" for i in range(sources)]
    outputs = [f"destination{i}" for i in range(destinations)]
    item_bytes = 4 * (sources + destinations)
    as_recorded = (sources, destinations, op) == (2, 1, "sum")

    def expected(c: Config) -> NDArray[np.float32]:
        return reduce(OPERATIONS[op], (c[name] for name in inputs))

    return Workload(
        shipped(SOURCE),
        Launch(name, blocks=lambda c: c.channels),
        {
            "n": lambda c: c.size,
            **{name: _random_message(seed) for seed, name in enumerate(inputs)},
            **{name: lambda c: Scratch(c.size) for name in outputs},
        },
        size=lambda c: 256 * _message_kib(c),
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
        constraints={
            **bounded("UNROLL", _MOST_UNROLL),
            **bounded("channels", _MOST_CHANNELS),
            **bounded("message_kib", _MOST_KIB),
            "a block must be whole waves": lambda c: c.block_size % c.wave_size == 0,
        },
        bytes_moved=lambda c: item_bytes * c.n,
        metrics={
            "gb_per_s": lambda c: item_bytes * c.n / c.time_us / 1e3,
            "size_note": lambda c: size_note(c.message_kib, _message_kib(c), "KiB"),
        },
        title="RCCL reduce-copy",
        recording="rccl" if as_recorded else None,
    )


def rccl_losses(table: pd.DataFrame) -> pd.DataFrame:
    """Each rule version's unroll factor, and its `loss`: 0.25 is 25% slower than the best unroll.

    Each value of `channels` stands for a gfx942 with that many CUs. A choice with no `ok` row has no loss.

    Args:
        table: A sweep of `rccl_reduce_copy` in which only `UNROLL` and `channels` vary.
    """
    if table.duplicated(["UNROLL", "channels"]).any():
        raise ValueError("the table varies more than UNROLL and channels: select one message size, block and wave size")
    good = table[table["status"] == "ok"]
    require_one_problem(good)
    rows = []
    for channels, group in good.groupby("channels"):
        times_us = group.set_index("UNROLL")["time_us"]
        part = DeviceSpec("part", "gfx942", channels)
        for rules in RCCL_RULES:
            unroll, most, _ = rccl_tuning(part, rules, env={})
            loss = times_us.get(unroll, np.nan) / times_us.min() - 1
            rows.append((rules, channels, unroll, most, times_us.idxmin(), loss))
    return pd.DataFrame(rows, columns=["rules", "channels", "UNROLL", "max_channels", "best_unroll", "loss"])


STUDY = Study((Exhibit("rccl", rccl_reduce_copy, {"UNROLL": ..., "message_kib": 256}),))

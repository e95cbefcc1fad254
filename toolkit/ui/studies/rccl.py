"""RCCL's choice of unroll beside the best: for every count of channels, and for one GPU and message."""

from math import log

import numpy as np
import pandas as pd

from ...geometry.device import DeviceSpec
from ...geometry.rccl import MAXCHANNELS, RCCL_RULES, rccl_tuning
from ...geometry.validate import one_of, whole
from ...results.problems import chosen
from ...studies.figures import three_figures
from ...studies.own_waves import in_own_waves
from ...studies.rccl.findings import RCCL_BLOCK_SIZE, as_rccl_launches
from ...studies.rccl.study import rccl_losses
from ..charts.bars import labelled_bars
from ..charts.tables import heat_map
from ..style import BEST, MEASURED, Layers, title

_VERSIONS = {
    "before": "RCCL before pull request 1302, which unrolls by 4 up to 80 CUs and by 2 above",
    "pr1302": "pull request 1302, which unrolls by 4 up to 96 CUs and by 2 above",
    "review": "that pull request as reviewed, which unrolls by 4 up to 96 CUs and by 2 above",
    "current": "current RCCL, which unrolls by 4 up to 80 CUs and by 2 above",
}


def rccl_heat_map(
    table: pd.DataFrame, message_kib: int, rules: str = "current", block_size: int = RCCL_BLOCK_SIZE
) -> Layers:
    """Bandwidth over channels and unroll, with each column's best outlined in green and RCCL's choice in orange.

    Args:
        table: A sweep of `rccl_reduce_copy` on one device, such as `tk.study("rccl")`. Its own waves are used.
        message_kib: The message to show, which is a value of the table's `message_kib`.
        rules: Whose choice to outline, one of `RCCL_RULES`; `"current"` by default.
        block_size: Threads per block, which is a value of the table's `block_size`; RCCL's 256 by default.
    """
    version = _VERSIONS[one_of("rules", rules, RCCL_RULES)]
    rows = chosen(in_own_waves(table), {"message_kib": message_kib, "block_size": block_size})
    picks = chosen(rccl_losses(rows), {"rules": rules})
    heading = f"A message of {message_kib:,} KiB, in blocks of {block_size} threads"
    chart = heat_map(rows, "channels", "UNROLL", "gb_per_s", picks=picks, best_for="channels")
    return chart.properties(title=title(heading, rows, "Green: the best of each column", f"Orange: {version}"))


def _nearest(values: pd.Series, wanted: int) -> int:
    return int(min(values.unique(), key=lambda value: abs(log(value) - log(wanted))))


def rccl_choice_chart(table: pd.DataFrame, compute_units: int, message_kib: int) -> tuple[Layers, str]:
    """A chart of each unroll's bandwidth in the swept case nearest to yours, and a caption with what RCCL would choose.

    The choice is modelled for a gfx942 on one node. `live` takes the pair as it is.

    Args:
        table: A sweep of `rccl_reduce_copy` on one device. Its rows of 256 threads in its own waves are used.
        compute_units: The CUs of your GPU or partition, which stand for as many channels, up to 128.
        message_kib: Your message, in KiB.

    Example:
        >>> chart, caption = tk.rccl_choice_chart(tk.recorded("rccl"), compute_units=90, message_kib=4096)
        >>> caption.splitlines()[1]
        'pr1302: unroll 4: 90 CUs is at most 96; 128 channels: 90 is not a listed CU count'
    """
    part = DeviceSpec("yours", "gfx942", compute_units)
    wanted = {"channels": min(part.count(), MAXCHANNELS), "message_kib": whole("message_kib", message_kib, 1)}
    good = chosen(as_rccl_launches(table), {"status": "ok"})
    case = {name: _nearest(good[name], value) for name, value in wanted.items()}
    rows = chosen(good, case).sort_values("UNROLL")
    tunings = {name: rccl_tuning(part, name, env={}) for name in RCCL_RULES}
    losses = rows["time_us"] / rows["time_us"].min() - 1

    def words(unroll: int, gb_per_s: float, loss: float) -> str:
        standing = f"{loss:.0%} slower" if loss else "the best"
        choosers = ", ".join(name for name, tuning in tunings.items() if tuning.unroll == unroll)
        return f"{three_figures(gb_per_s)} GB/s, {standing}" + (f"; picked by {choosers}" if choosers else "")

    data = pd.DataFrame(
        {
            "name": [f"unroll {unroll}" for unroll in rows["UNROLL"]],
            "amount": rows["gb_per_s"].to_numpy(),
            "words": list(map(words, rows["UNROLL"], rows["gb_per_s"], losses)),
            "colour": np.where(losses == 0, BEST, MEASURED),
        }
    )
    heading = f"{case['channels']} channels of {RCCL_BLOCK_SIZE} threads, and a message of {case['message_kib']:,} KiB"
    stand_in = f"The sweep has nothing nearer to {wanted['channels']} channels and {message_kib:,} KiB"
    chart = labelled_bars(
        data, "memory bandwidth (GB/s)", title(heading, rows, *([] if case == wanted else [stand_in]))
    )
    return chart, "\n".join(f"{name}: {'; '.join(tuning.steps)}" for name, tuning in tunings.items())

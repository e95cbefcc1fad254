"""What a sweep says of RCCL's unroll rule: its scores, and what the threshold costs."""

from collections.abc import Mapping

import pandas as pd

from ...results.fitting.rule import Rule
from ...results.problems import chosen
from ..own_waves import in_own_waves
from ..scores import mean_losses, with_worst
from .study import rccl_losses

RCCL_BLOCK_SIZE = 256


def as_rccl_launches(table: pd.DataFrame) -> pd.DataFrame:
    """The rows with RCCL's own block size, in the device's own waves."""
    return chosen(in_own_waves(table), {"block_size": RCCL_BLOCK_SIZE})


def scores(table: pd.DataFrame, rules: Mapping[str, Rule]) -> pd.DataFrame:
    """Each rule version's mean loss over every message and count of channels."""
    table = as_rccl_launches(table)
    losses = pd.concat(rccl_losses(rows).assign(message_kib=kib) for kib, rows in table.groupby("message_kib"))
    return mean_losses(with_worst(losses, table, ["message_kib", "channels"]), table, rules)


def _against_best(times_us: pd.Series, unroll: int) -> str:
    if unroll not in times_us:
        return f"{unroll} has no result"
    return f"{unroll} takes {times_us[unroll]:,.1f} µs (+{times_us[unroll] / times_us.min() - 1:.0%})"


def findings(table: pd.DataFrame) -> str:
    """For each message, what unrolling gains at the fewest and most channels, and what each threshold loses at 96."""
    lines = [
        f"Blocks of {RCCL_BLOCK_SIZE} threads. At 96 CUs, a threshold of 80 picks unroll 2, and one of 96 picks 4."
    ]
    for kib, rows in as_rccl_launches(table).query("status == 'ok'").groupby("message_kib"):
        note = rows["size_note"].iloc[0] if "size_note" in rows else ""
        lines.append(f"A message of {kib:,} KiB: {note}".rstrip())
        for channels, column in rows.groupby("channels"):
            rivals = (2, 4) if channels == 96 else (1,)
            if channels in (rows["channels"].min(), 96, rows["channels"].max()):
                times_us = column.set_index("UNROLL")["time_us"]
                others = ", ".join(_against_best(times_us, unroll) for unroll in rivals if unroll != times_us.idxmin())
                best = f"{channels:5} channels: unroll {times_us.idxmin()} is best at {times_us.min():,.1f} µs"
                lines.append("; ".join(filter(None, [best, others])))
    return "\n".join(lines)

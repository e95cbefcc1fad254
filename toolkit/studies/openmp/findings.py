"""What a sweep says of OpenMP's rules: their scores, and the tests of their constants."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from ...geometry.validate import one_of
from ...results.fitting.rule import Rule as FittedRule
from ...results.ranking import LEAST_NOISE, LEAST_SPREAD_US
from ...results.rows import device_of
from ..figures import three_figures
from ..scores import mean_losses, with_worst
from .study import Rule, openmp_losses

_CASE = ["shape", "items"]
_CONSTANTS = {
    "generic-spmd": "6 blocks/CU for generic-SPMD, which it may then split into more and narrower blocks",
    "scalar reduction": "16 waves/CU for a scalar reduction",
    "large reduction": "1 block/CU for a large reduction",
}


def scores(table: pd.DataFrame, rules: Mapping[str, Rule | FittedRule], reading: str) -> pd.DataFrame:
    """Each rule set's mean loss over all of a sweep's loops."""
    fitted = {name: rule for name, rule in rules.items() if isinstance(rule, FittedRule)}
    functions = {name: rule for name, rule in rules.items() if not isinstance(rule, FittedRule)}
    losses = openmp_losses(table, functions)
    losses = losses[losses["reading"] == one_of("reading", reading, losses["reading"].unique().tolist())]
    return mean_losses(with_worst(losses, table, _CASE), table, fitted)


def launch_text(blocks: int, block_size: int, cus: int) -> str:
    return f"{blocks:,} x {block_size} threads ({three_figures(blocks / cus)}/CU)"


def _outcome(row: Any) -> str:
    return "not measured" if pd.isna(row.loss) else f"{row.time_us:,.1f} µs, {row.loss:.0%} slower"


def _constants(losses: pd.DataFrame, cus: int) -> Iterator[str]:
    longest = losses[(losses["rules"] == "rocm-after") & (losses["items"] == losses["items"].max())]
    yield f"The constants of rocm-after, at {losses['items'].max():,} iterations:"
    for shape, constant in _CONSTANTS.items():
        rows: list[Any] = list(longest[longest["shape"] == shape].itertuples())
        if rows:
            yield f"  {constant}"
            best = rows[0]
            launch = launch_text(best.best_blocks, best.best_block_size, cus)
            yield f"    {'the best':14} {launch}: {best.best_us:,.1f} µs"
        for row in rows:
            yield f"    {row.reading:14} {launch_text(row.blocks, row.block_size, cus)}: {_outcome(row)}"


def _short_loops(losses: pd.DataFrame) -> Iterator[str]:
    """`rocm-merged` and `rocm-after` differ in nothing but their handling of short loops."""
    without, with_it = (losses[losses["rules"] == name] for name in ("rocm-merged", "rocm-after"))
    pairs = without.merge(with_it, on=[*_CASE, "reading"], suffixes=("_without", ""))
    yield "The handling of short loops, which rocm-after has and rocm-merged lacks:"
    for reading, loops in pairs.groupby("reading", sort=False):
        differs = (loops["blocks"] != loops["blocks_without"]) | (loops["block_size"] != loops["block_size_without"])
        gain_us = (loops["time_us_without"] - loops["time_us"])[differs]
        spread_us = 2 * (LEAST_NOISE * loops["time_us"][differs]).clip(lower=LEAST_SPREAD_US)
        faster, slower = (gain_us > spread_us).sum(), (gain_us < -spread_us).sum()
        yield (
            f"    {reading:14} changes {differs.sum()} of {len(loops)} launches: {faster} faster, {slower} slower, "
            f"{differs.sum() - faster - slower} too close to tell"
        )


def findings(table: pd.DataFrame) -> str:
    """Off AMD it leaves out the `native` reading, in which the runtime uses none of AMD's constants."""
    device, losses = device_of(table), openmp_losses(table)
    if device.vendor != "amd":
        losses = losses[losses["reading"] != "native"]
    return "\n".join([*_constants(losses, device.count()), *_short_loops(losses)])

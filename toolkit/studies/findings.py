"""What any study's sweep shows. Its knobs tell which study it is of."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from ..geometry.validate import one_of
from ..results.problems import chosen
from ..results.rows import knob_names
from .hashing import findings as hashing
from .openmp import findings as openmp
from .overhead import findings as overhead
from .rccl import findings as rccl
from .scheduler import findings as scheduler

# The knobs that each study's findings read, by what makes its sweep.
_KNOBS = {
    "openmp_sweep": {"shape", "items"},
    "rccl_reduce_copy": {"UNROLL", "channels", "message_kib"},
    "scheduler": {"vcores_per_wgp", "QUEUE"},
    "overhead": {"SHARING", "grain"},
    "hash_lookups": {"table_keys", "load_factor", "queries"},
}
_FINDINGS = {
    "openmp_sweep": openmp.findings,
    "rccl_reduce_copy": rccl.findings,
    "scheduler": scheduler.findings,
    "overhead": overhead.findings,
}


def _maker_of(table: pd.DataFrame, *makers: str) -> str:
    """Which of `makers` the table is a sweep of."""
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"expected a study's table, as from tk.study, not {type(table).__name__}")
    if table.empty:
        raise ValueError("the table has no rows: check the values that they were selected by")
    knobs = knob_names(table)
    for maker in makers:
        if _KNOBS[maker].issubset(knobs):
            return maker
    raise ValueError(f"the table must be a sweep of {' or '.join(makers)}, but its knobs are {knobs}")


def conclusion(table: pd.DataFrame, reads: pd.DataFrame | None = None, **choice: Any) -> str:
    """What a study's sweep shows, in words that are computed from it. Each figure comes with its launch.

    Args:
        table: One device's sweep, as from `study`. Of `openmp_sweep`, it tests AMD's three constants and the handling
            of short loops. Of `rccl_reduce_copy`, it gives what unrolling gains and what each threshold loses. Of
            `scheduler` or `task_scheduler`, the best vcoresPerWgp for hipThreads' own queue, and why. Of `overhead`,
            what each way of sharing costs. Of `hash_lookups`, how near the largest table comes to its limit.
        reads: For `hash_lookups` alone, that limit: a sweep of `random_reads` on the same device.
        **choice: Values of columns, such as `grain=2`, to speak only of those rows; by default, of all.

    Example:
        >>> "The one queue is the limit" in tk.conclusion(tk.recorded("scheduler-empty", "H100"))
        True
    """
    maker = _maker_of(table, *_KNOBS)
    if (reads is not None) != (maker == "hash_lookups"):
        raise ValueError('a sweep of hash_lookups, and no other, needs reads=, such as tk.study("random-reads")')
    rows = chosen(table, choice)
    return _FINDINGS[maker](rows) if reads is None else hashing.findings(rows, reads)


def rule_scores(table: pd.DataFrame, rules: Mapping[str, Any] | None = None, reading: str = "native") -> pd.DataFrame:
    """Each of a runtime's rule sets with its mean `loss`, the best first: 0.25 is 25% slower than the best launch.

    Every row covers the same `cases`, and `measured` counts those in which the rule's choice has a time. Any other
    choice counts as the worst launch that has one, and as at least 100%.

    Args:
        table: One device's `openmp_sweep`; or its sweep of `rccl_reduce_copy`, whose rows of 256 threads in its own
            waves are used.
        rules: Your own rules to score too, by name: what `fit_rule` returns, or for OpenMP also functions as for
            `openmp_choices`. None by default.
        reading: `"native"`, the default; or for OpenMP off AMD, `"literal"` or `"equal threads"`.

    Example:
        >>> scores = tk.rule_scores(tk.recorded("openmp"), {"one block": lambda device, **loop: (1, 256)})
        >>> scores.rules.iloc[-1], set(scores.cases)
        ('one block', {49})
    """
    if _maker_of(table, "openmp_sweep", "rccl_reduce_copy") == "openmp_sweep":
        return openmp.scores(table, rules or {}, reading)
    one_of("reading", reading, ["native"])
    return rccl.scores(table, rules or {})

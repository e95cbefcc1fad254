"""Rules' mean losses, always over the same cases."""

from collections.abc import Mapping

import pandas as pd

from ..results.fitting.rule import Rule

_LEAST_UNMEASURED_LOSS = 1.0  # as in `Rule.score`


def with_worst(losses: pd.DataFrame, table: pd.DataFrame, case: list[str]) -> pd.DataFrame:
    """With `worst_loss`: that of the slowest `ok` row of the same case."""
    times_us = table[table["status"] == "ok"].groupby(case)["time_us"]
    worst = (times_us.max() / times_us.min() - 1).rename("worst_loss")
    return losses.merge(worst.reset_index(), on=case)


def mean_losses(losses: pd.DataFrame, table: pd.DataFrame, fitted: Mapping[str, Rule]) -> pd.DataFrame:
    """A row for each of `rules` and `fitted`, the best first. An unmeasured choice counts as the worst measured."""
    assumed = losses["worst_loss"].clip(lower=_LEAST_UNMEASURED_LOSS)
    parts = [losses.assign(loss=losses["loss"].fillna(assumed), measured=losses["loss"].notna())]
    for name, rule in fitted.items():
        if not isinstance(rule, Rule):
            raise TypeError(f"the rule {name!r} must be what fit_rule returns, not a {type(rule).__name__}")
        scored = rule.score(table)
        parts.append(scored.assign(rules=name, measured=scored["value"].notna()))
    by_rule = pd.concat([part[["rules", "loss", "measured"]] for part in parts]).groupby("rules", sort=False)
    means = by_rule.agg(loss=("loss", "mean"), cases=("loss", "size"), measured=("measured", "sum"))
    if means["cases"].nunique() > 1:
        counts = means["cases"].to_dict()
        raise ValueError(f"these rules cover different numbers of cases, {counts}: score only those that they share")
    return means.sort_values("loss", kind="stable").reset_index()

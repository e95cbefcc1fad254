"""A fitted rule as a chart."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import pandas as pd

from ...geometry.validate import one_of
from ...results.fitting.branches import Branch, is_size
from ...results.fitting.remarks import setting_text
from ...results.fitting.rule import Rule
from ...results.problems import chosen
from ...results.rows import plain, spelled
from ..style import FITTED_RULE, SINGLE_SETTING, Layers, title
from .tables import curve


def _longest_input(rule: Rule) -> str:
    return max(rule.inputs, key=lambda name: (is_size(rule.inputs[name]), len(rule.inputs[name])))


def _along(rule: Rule, x: str, choice: Mapping[str, Any]) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The losses on one line through the problems, and the values of the other inputs that pick it out."""
    choice, losses = dict(choice), chosen(rule.losses, choice)
    for name in rule.inputs:
        if name != x and name not in choice and losses.duplicated(x).any():
            choice[name] = plain(losses[name].iloc[-1])
            losses = chosen(losses, {name: choice[name]})
    return losses, choice


def _lines(losses: pd.DataFrame, x: str, inputs: list[str], beside: pd.DataFrame | None) -> pd.DataFrame:
    lines = [losses[[x, "loss"]].assign(rules=FITTED_RULE)]
    if "single_loss" in losses:
        lines.append(losses[[x]].assign(loss=losses["single_loss"], rules=SINGLE_SETTING))
    if beside is not None:
        if missing := [name for name in ("rules", x, "loss") if name not in beside]:
            raise ValueError(f"beside= lacks {' and '.join(missing)}: it needs the columns rules, {x} and loss")
        shared = [name for name in inputs if name in beside]
        others = beside.merge(losses[shared].drop_duplicates())
        if others.duplicated(["rules", x]).any():
            raise ValueError(f"beside= has several rows for one of its rules at one {x}: select those of this problem")
        lines.append(others[[x, "loss", "rules"]])
    return pd.concat(lines).groupby(["rules", x], as_index=False, sort=False, dropna=False)["loss"].mean()


def _distinct(branches: list[Branch], x: str) -> list[Branch]:
    """Without a threshold on `x` that has the same setting on both sides, as it may on one line of problems."""
    pairs = pairwise(branches)
    kept = [
        each
        for each, after in pairs
        if x not in each.at_most or (each.equal, each.setting) != (after.equal, after.setting)
    ]
    return [*kept, branches[-1]]


def _captions(branches: list[Branch]) -> list[str]:
    """A line for each branch, without the category that they all share."""
    if all(branch.equal == branches[0].equal for branch in branches):
        branches = [branch._replace(equal={}) for branch in branches]
    otherwise = "otherwise" if len(branches) > 1 else "throughout"
    return [f"{branch.condition or otherwise}: {setting_text(branch.setting)}" for branch in branches]


def rule_chart(rule: Rule, x: str | None = None, *, beside: pd.DataFrame | None = None, **choice: Any) -> Layers:
    """A chart of what a fitted rule and the best single setting lose at each size, with the rule's thresholds.

    Args:
        rule: What `fit_rule` returned.
        x: The input along the bottom; by default the size with most values.
        beside: Other rules' losses on the same problems, in the columns `rules`, `x` and `loss`; none by default.
        **choice: Values for the rule's other inputs. By default each has the last in the table.

    Example:
        >>> chart = tk.rule_chart(tk.fit_rule(tk.recorded("openmp")), shape="scalar reduction")
    """
    if not isinstance(rule, Rule):
        raise TypeError(f"rule_chart takes what tk.fit_rule returns, and not a {type(rule).__name__}")
    x = _longest_input(rule) if x is None else one_of("x", x, rule.inputs)
    losses, choice = _along(rule, x, choice)
    branches = _distinct([rule.branches[number] for number in sorted(set(losses["branch"]))], x)
    limits = {branch.at_most[x] for branch in branches if x in branch.at_most}
    marks = {f"{x} <= {limit:,}": limit for limit in sorted(limits) if limit < losses[x].max()}
    heading = f"The fitted rule for {spelled(choice)}" if choice else "The fitted rule"
    chart = curve(_lines(losses, x, list(rule.inputs), beside), x, "loss", by="rules", marks=marks)
    return chart.properties(title=title(heading, rule.table, *_captions(branches)))

"""`fit_rule`, and the `Rule` that it gives."""

from collections.abc import Mapping, Sequence
from math import isfinite
from numbers import Real
from typing import Any

import pandas as pd

from ...geometry.validate import amount, near_misses, whole
from ..problems import listed
from ..ranking import Objective
from ..rows import Knobs, knob_names, plain, spelled
from .branches import Fitter, is_size, values_seen
from .cases import Cases
from .remarks import cautions, origin, setting_text, shortfalls

MOST_BRANCHES = 32


class Rule:
    """A few thresholds that choose a setting for any problem. `fit_rule` makes one.

    `rule(N=50_000)` gives knobs that are ready for `tk.measure(job, **knobs)`, with the problem's own among them. Past
    the sizes that were fitted, the outermost branches go on. A category that was not in the table is refused.

    Args:
        cases: Each setting's outcome on each problem.
        names: The columns that the rule may ask about.
        max_branches: As for `fit_rule`.
        tolerance: As for `fit_rule`.

    Attributes:
        inputs: What the rule is called with, and for each the values that it was fitted on.
        branches: In order, each with the inputs that must be `equal` to or `at_most` something, and its `setting`.
        loss: The mean loss against each problem's best: 0.02 is 2% worse.
        losses: Each problem's own, as from `score`, with its `single_loss` if there is one.
        single: The best single setting, or None if none worked on every problem.
        single_loss: That setting's mean loss, or None.
        notes: What to bear in mind.
        table: The rows that it was fitted on.
    """

    def __init__(self, cases: Cases, names: Sequence[str], max_branches: int, tolerance: float) -> None:
        self._cases, self.table = cases, cases.rows
        self.inputs = {name: values_seen(cases, name) for name in names}
        self._sizes = [name for name, values in self.inputs.items() if is_size(values)]
        self._knob_names = knob_names(cases.rows)
        constant = [name for name in cases.keys if name not in names and len(values_seen(cases, name)) == 1]
        self._fixed = {name: cases.problems[0][name] for name in constant}

        fitter = Fitter(cases, self.inputs, tolerance)
        self.branches, self.single = fitter.branches(max_branches), fitter.single()
        self.losses = self._scored(cases)
        self.loss = float(self.losses["loss"].mean())
        self.single_loss: float | None = None
        if self.single is not None:
            self.losses["single_loss"] = cases.outcomes([self.single] * len(cases.problems))["loss"]
            self.single_loss = float(self.losses["single_loss"].mean())
        self.notes = [*shortfalls(cases, self.losses, tolerance), *fitter.doubts, *cautions(self.table, self.branches)]

    def _branch_number(self, problem: Mapping[str, Any]) -> int:
        for number, branch in enumerate(self.branches):
            if branch.applies(problem):
                return number
        kind = {name: problem[name] for name in self.branches[0].equal}
        raise ValueError(f"the rule was fitted on no problem with {spelled(kind)}: sweep that too")

    def _check(self, name: str, value: Any) -> None:
        if name in self._sizes:
            if not isinstance(value, Real) or isinstance(value, bool) or not isfinite(value):
                raise TypeError(f"{name}={value!r} must be one finite number")
        elif name in self.inputs or name in self._fixed:
            known = self.inputs.get(name) or [self._fixed[name]]
            if value not in known:
                raise ValueError(f"the rule was not fitted on {name}={value!r}, but on {listed(known)}")
        else:
            raise TypeError(f"the rule takes {' and '.join(self.inputs)}, not {name}.{near_misses(name, self.inputs)}")

    def _knobs(self, problem: Mapping[str, Any], setting: Knobs) -> Knobs:
        return {name: value for name, value in problem.items() if name in self._knob_names} | setting

    def __call__(self, /, **problem: Any) -> Knobs:
        problem = {name: plain(value) for name, value in problem.items()}
        for name, value in problem.items():
            self._check(name, value)
        if missing := [name for name in self.inputs if name not in problem]:
            example = spelled({name: values[-1] for name, values in self.inputs.items()})
            raise TypeError(f"the rule needs {' and '.join(missing)}, as in rule({example})")
        return self._knobs(self._fixed | problem, self.branches[self._branch_number(problem)].setting)

    def _scored(self, cases: Cases) -> pd.DataFrame:
        numbers = list(map(self._branch_number, cases.problems))
        outcomes = cases.outcomes(self.branches[number].setting for number in numbers)
        problems = pd.DataFrame(cases.problems, dtype=object).infer_objects()
        return pd.concat([problems, outcomes.assign(branch=numbers)], axis=1)

    def score(self, table: pd.DataFrame) -> pd.DataFrame:
        """How the rule does on each problem of a table, such as sizes that it was not fitted on.

        A row has the problem, the `branch` taken, that setting's `status` and `value` of the objective, the `best`
        value, the `loss` and the `loss_beyond_noise`. A setting that failed loses infinitely. One that was not
        measured counts as the worst that was, and as at least 100%.

        Args:
            table: Results with the same knobs. Whatever was chosen in `fit_rule` is chosen here too.
        """
        return self._scored(Cases(table, list(self.inputs), self._cases.objective, self._cases.choice))

    def untried(self) -> list[Knobs]:
        """Each problem's best setting at the problems where it has no result, as points for `tk.sweep(job, points)`.

        `tune` tries different settings at each size. With these rows added, a rule can compare the winners.
        """
        cases = self._cases
        tried = set(zip(cases.cells["problem"], cases.cells["setting"], strict=True))
        winners = {number: cases.setting(number) for number in cases.best["setting"].unique()}
        return [
            self._knobs(problem, setting)
            for place, problem in enumerate(cases.problems)
            for number, setting in winners.items()
            if (place, number) not in tried
        ]

    def summary(self) -> list[str]:
        """Sentences on what it was fitted on, what it loses beside the best single setting, and its notes."""
        ranges = [
            f"{name} from {values[0]:,} to {values[-1]:,}" if name in self._sizes else f"{name} in {listed(values)}"
            for name, values in self.inputs.items()
        ]
        ranges += [spelled(self._fixed)] if self._fixed else []
        beyond_noise, worst = self.losses["loss_beyond_noise"].mean(), self.losses["loss"].max()
        single = "No single setting is known to work on every problem."
        if self.single is not None:
            single = f"The best single setting loses {self.single_loss:.1%}: {setting_text(self.single)}."
        return [
            f"{origin(self.table)}.",
            f"Fitted on {len(self.losses):,} problems ({'; '.join(ranges)}).",
            f"Against each one's best {self._cases.column}, the rule loses {self.loss:.1%} on average "
            f"({beyond_noise:.1%} beyond noise) and {worst:.1%} at worst.",
            single,
            *(f"Note: {note}." for note in self.notes),
        ]

    def __repr__(self) -> str:
        tests = [branch.condition for branch in self.branches]
        heads = [f"{'elif' if i else 'if'} {test}:" if test else "else:" for i, test in enumerate(tests)]
        heads = heads if any(tests) else ["always:"]
        width = max(map(len, heads))
        lines = (
            f"{head:{width}}  {setting_text(each.setting)}" for head, each in zip(heads, self.branches, strict=True)
        )
        return "\n".join([*lines, "", *self.summary()])


def fit_rule(
    table: pd.DataFrame,
    /,
    *,
    by: str | Sequence[str] | None = None,
    max_branches: int = 4,
    tolerance: float = 0.02,
    objective: str | None = None,
    goal: str | None = None,
    **choice: Any,
) -> Rule:
    """The `Rule` with the fewest branches that stays near each problem's best, or else the nearest that it may be.

    It never picks a setting for a range in which that failed, and keeps to settings that were measured if it can.

    Args:
        table: Results for two or more problems, as from `sweep`, `tune`, `load` or `pd.concat`.
        by: The columns that the rule may ask about. By default they are the problem knobs that vary, or else the
            workloads' `size`. Numbers get thresholds, and anything else is a category.
        max_branches: The most settings that it may choose among, for each category; 4 by default, and up to 32.
        tolerance: The loss beyond noise that counts as near, as a fraction; 0.02 by default.
        objective: The column to rank by, as for `best`.
        goal: `"min"` or `"max"`, as for `best`.
        **choice: Values that columns must have, such as `dtype="float"`.

    Example:
        >>> rule = tk.fit_rule(tk.recorded("openmp-reduction"), PAYLOAD_BYTES=8, wave_size=32)
        >>> rule(items=50_000)["items"], rule.loss < rule.single_loss
        (50000, True)
    """
    if whole("max_branches", max_branches, 1) > MOST_BRANCHES:
        raise ValueError(f"max_branches={max_branches} is more than {MOST_BRANCHES}: for a table, use tk.best on each")
    if amount("tolerance", tolerance) >= 1:
        raise ValueError(f"tolerance={tolerance!r} must be a fraction from 0 to under 1, such as 0.02 for 2%")
    names = None if by is None else [by] if isinstance(by, str) else list(by)
    cases = Cases(table, names, Objective(objective, goal), choice)
    names = names or [name for name in cases.keys if len(values_seen(cases, name)) > 1]
    if len(cases.problems) < 2:
        raise ValueError(
            "a rule needs two or more problems, and this table has one: sweep a size that is declared as "
            "tk.Knob(values, macro=False), or name its column in by=. For one problem, use tk.best"
        )
    return Rule(cases, names, max_branches, tolerance)

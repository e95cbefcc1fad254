"""The configurations that a caller's knobs stand for."""

from collections.abc import Mapping
from math import prod
from typing import Any

from ..geometry.tabulate import alternatives
from ..jobs.job import Job
from ..jobs.knobs import Knob
from ..results.rows import Knobs, plain
from ..worker.machine import Machine
from .searching.points import Axes, Points
from .searching.solving import solve

MAX_CONFIGURATIONS = 5_000_000


def _axis(job: Job, name: str, given: Any) -> list[Any]:
    if given is ... or isinstance(given, Knob):
        values = job.values_of(name) if given is ... else given.values
    elif isinstance(given, range) and len(given) > MAX_CONFIGURATIONS:
        raise ValueError(f"{name} has {len(given)} values, and the limit is {MAX_CONFIGURATIONS}")
    else:
        values = [given] if given is None or job.is_single(name, given) else alternatives(given)
    if not values:
        raise ValueError(f"{name} has no values to try")
    values = [plain(value) for value in values]
    for value in values:
        job.check_knob(name, value)
    return list({repr(value): value for value in values}.values())


def _axes(job: Job, knobs: Mapping[str, Any]) -> Axes:
    return {name: _axis(job, name, given) for name, given in knobs.items()}


def _combinations(axes: Axes) -> int:
    return prod(map(len, axes.values()))


def _within_limit(axes: Axes) -> Axes:
    if _combinations(axes) > MAX_CONFIGURATIONS:
        raise ValueError(
            f"these knobs give {_combinations(axes)} configurations, and the limit is {MAX_CONFIGURATIONS}: "
            "give fewer values"
        )
    return axes


def _allowed(job: Job, axes: Axes, machine: Machine) -> Points:
    if not job.constraints:
        return Points.every(_within_limit(axes))

    def values_at(point: Knobs) -> dict[str, Any]:
        return job.constraint_values(job.with_defaults(point, machine), machine)

    points = solve(axes, job.constraints, values_at, MAX_CONFIGURATIONS)
    if not points:
        first = {name: values[0] for name, values in axes.items()}
        reason = job.unmet_constraint(job.with_defaults(first, machine), machine)
        raise ValueError(f"no configuration meets the constraints. For the first, {first}: {reason}")
    return points


def axes_of(job: Job, knobs: Mapping[str, Any]) -> Axes:
    """Each knob's values, checked and without repeats, for a caller that takes every combination.

    `...` means the declared values.
    """
    return _within_limit(_axes(job, knobs))


def points_of(job: Job, knobs: Mapping[str, Any], machine: Machine | None = None) -> Points:
    """Every combination of `knobs`; with none given, of the job's own.

    Where those are past the limit and there is a `machine` to test the constraints for, only the allowed ones.
    """
    axes = _axes(job, knobs or job.usual_knobs())
    if machine and _combinations(axes) > MAX_CONFIGURATIONS:
        return _allowed(job, axes, machine)
    return Points.every(_within_limit(axes))


def allowed_points(job: Job, knobs: Mapping[str, Any], machine: Machine) -> Points:
    """The combinations that meet the constraints, in the order of `points_of`. There is at least one."""
    return _allowed(job, _axes(job, knobs or job.usual_knobs()), machine)


def by_problem(job: Job, points: Points, machine: Machine) -> list[Points]:
    """The points of each problem."""
    return points.grouped_by(job.problem_knobs(job.with_defaults(points[0], machine), machine))

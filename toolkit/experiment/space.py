"""The configurations that a caller's knobs stand for."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import product
from math import prod
from typing import Any

from ..geometry.tabulate import alternatives
from ..jobs.job import Job
from ..jobs.knobs import Knob, Knobs
from ..results.rows import plain
from ..worker.machine import Machine

MAX_CONFIGURATIONS = 5_000_000


def axes_of(job: Job, knobs: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Each knob's values, checked and without repeats. `...` means the declared ones."""
    axes = {}
    for name, given in knobs.items():
        if given is ... or isinstance(given, Knob):
            values = job.values_of(name) if given is ... else given.values
        elif isinstance(given, range) and len(given) > MAX_CONFIGURATIONS:
            raise ValueError(f"{name} has {len(given)} values, and the limit is {MAX_CONFIGURATIONS}")
        else:
            values = [given] if given is None or job.is_single(name, given) else alternatives(given)
        if not values:
            raise ValueError(f"{name} has no values to try")
        for value in (values := [plain(value) for value in values]):
            job.check_knob(name, value)
        axes[name] = list({repr(value): value for value in values}.values())
    if (count := prod(map(len, axes.values()))) > MAX_CONFIGURATIONS:
        raise ValueError(f"these knobs give {count} configurations, and the limit is {MAX_CONFIGURATIONS}")
    return axes


def points_of(job: Job, knobs: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Every combination of `knobs`; with none given, of the job's own."""
    axes = axes_of(job, knobs or job.usual_knobs())
    return [dict(zip(axes, point, strict=True)) for point in product(*axes.values())]


def allowed_points(job: Job, knobs: Mapping[str, Any], machine: Machine) -> list[Knobs]:
    """Those of `points_of` that meet the constraints. There is at least one."""
    points = points_of(job, knobs)
    if job.constraints:
        points = [point for point in points if not job.unmet_constraint(job.with_defaults(point, machine), machine)]
    if not points:
        raise ValueError("no configuration meets the constraints")
    return points


def by_problem(job: Job, points: list[Knobs], machine: Machine) -> list[list[Knobs]]:
    """The points of each problem."""
    names = job.problem_knobs(job.with_defaults(points[0], machine), machine)
    problems = defaultdict(list)
    for point in points:
        problems[tuple(point.get(name) for name in names)].append(point)
    return list(problems.values())

"""`compare`, and the test that guards against a slowdown. docs/comparing.md gives the method."""

from collections.abc import Mapping
from math import inf, nan
from typing import Any

import pandas as pd

from ...geometry.validate import amount
from ...jobs.job import Job
from ...results.ranking import Objective
from ...results.rows import ENERGY_COLUMNS, LIMIT_COLUMNS, Row
from ..session import RunOptions, Session, refuse_as_knobs
from ..sweep import checked_knobs
from .ratios import Interval, across_timers, interval
from .rounds import LEAST_ROUNDS, Version, play

Versions = Mapping[str, Job | tuple[Job, Mapping[str, Any]]]

USUAL_SECONDS = 3
PADDING_FACTOR = 1.5
BASELINE, UNCLEAR, NOT_COMPARABLE = "baseline", "no clear difference", "not comparable"
_SHOWN = ("status", "checked", "launch", "wave_mode", "timer", "device", "backend")
_OWN_COLUMNS = ("ratio", "low", "high", "verdict", "rounds", "objective")


def _versions(versions: Versions, options: RunOptions, by: Objective, knobs: Mapping[str, Any]) -> list[Version]:
    if not isinstance(versions, Mapping) or not all(isinstance(name, str) for name in versions):
        raise TypeError('compare takes jobs by name, as in {"old": job, "new": (job, {"block_size": 128})}')
    if len(versions) < 2:
        raise ValueError(f"compare needs at least 2 versions, and was given {len(versions)}")
    found: list[Version] = []
    for name, given in versions.items():
        job, own = given if isinstance(given, tuple) and len(given) == 2 else (given, {})
        if not isinstance(job, Job) or not isinstance(own, Mapping):
            raise TypeError(f"{name!r} must be a job, or a job and a dict of its knobs, not {given!r:.80}")
        session = Session(job, options)
        if found:
            session.token = found[0].session.token  # or a worker would start afresh at each turn
        (config,) = session.configs([checked_knobs(job, {**knobs, **own})])
        found.append(Version(name, session, config, by))
    return found


def _other_problem(version: Version, first: Version) -> str:
    """What shows that the two do different work, if anything does. Padding changes an array a little."""
    rows = version.typical(), first.typical()
    knobs = [{name: row[name] for name in row["problem_knobs"].split()} for row in rows]
    if differing := [name for name in knobs[0] if knobs[0][name] != knobs[1].get(name, knobs[0][name])]:
        return f"its {differing[0]} is not {first.name}'s. If the work is the same, declare that with problem=False"
    lengths = version.longest_array, first.longest_array
    items = [row["items_per_s"] * row["time_us"] / 1e6 for row in rows]  # NaN with no size
    # Other code may hold the same data in another way, so then its size must differ too.
    may_differ = rows[0]["version_id"] == rows[1]["version_id"] or abs(items[0] - items[1]) > 0.5
    if may_differ and max(lengths) > PADDING_FACTOR * min(lengths) > 0:
        return f"its longest array has {lengths[0]:,} elements, and {first.name}'s {lengths[1]:,}"
    return ""


def _obstacle(version: Version, first: Version, by: Objective) -> tuple[str, str] | None:
    """The verdict and the reason, if a version can have no ratio."""
    row, first_row = version.typical(), first.typical()
    if row["status"] != "ok":
        return row["status"], row["reason"]
    if row["backend"] == "emulator":
        return "emulated", "an emulated time says nothing about a GPU"
    if first_row["status"] != "ok" or first_row["backend"] == "emulator":
        return NOT_COMPARABLE, f"{first.name} has no time on a GPU to compare with"
    if (by.column_for(row), by.raises(row)) != (by.column_for(first_row), by.raises(first_row)):
        return NOT_COMPARABLE, f"it is not judged by the same figure as {first.name}"
    if sign := _other_problem(version, first):
        return NOT_COMPARABLE, f"it is another problem: {sign}"
    labels = {row["reference"], first_row["reference"]} - {None}
    if len(labels) > 1 and row["problem_id"] == first_row["problem_id"]:
        return NOT_COMPARABLE, f"its answer differs from {first.name}'s, and neither has expect= or check="
    return None


def _verdict(found: Interval, row: Row, by: Objective) -> str:
    lower, higher = ("faster", "slower") if by.column_for(row) == "time_us" else ("better", "worse")
    if by.raises(row):
        lower, higher = "worse", "better"
    if found.high < 1:
        return lower
    if found.low > 1:
        return higher
    return UNCLEAR if found.low > 0 and found.high < inf else NOT_COMPARABLE


def _cautions(row: Row, first: Version) -> list[str]:
    first_row = first.typical()
    cautions = {
        row["reason"]: bool(row["reason"]),
        f"its timer is not {first.name}'s ({first_row['timer']})": row["timer"] != first_row["timer"],
        "no reference was given": not row["checked"],
    }
    return [text for text, applies in cautions.items() if applies]


def _judged(version: Version, first: Version, by: Objective) -> tuple[Interval, str, str]:
    """The interval, the verdict and the reason."""
    if obstacle := _obstacle(version, first, by):
        return Interval(), *obstacle
    row, first_row = version.typical(), first.typical()
    column, reason = by.column_for(row), "; ".join(_cautions(row, first))
    if version is first:
        return Interval(1.0, 1.0, 1.0), BASELINE, reason
    if (against := version.against(first)) is None:
        return Interval(), NOT_COMPARABLE, f"under {LEAST_ROUNDS} rounds gave both a {column} above 0"
    found = interval(*against)
    if row["timer"] != first_row["timer"]:
        found = across_timers(found, first_row, row, column)
    return found, _verdict(found, row, by), reason


def _summary(version: Version, first: Version, by: Objective) -> Row:
    row = version.typical()
    found, verdict, reason = _judged(version, first, by)
    column = by.column_for(row)
    figures = {"time_us": row["time_us"], column: row.get(column, nan)}
    judgement = {"verdict": verdict, "rounds": len(version.values()), "reason": reason, "objective": column}
    others = {name: row[name] for name in (*ENERGY_COLUMNS, *LIMIT_COLUMNS, *_SHOWN) if name in row}
    return figures | found._asdict() | judgement | others


def compare(
    versions: Versions,
    /,
    *,
    seconds: float | None = None,
    objective: str | None = None,
    goal: str | None = None,
    energy: bool = False,
    timeout: float | None = None,
    cache: str = "warm",
    **knobs: Any,
) -> pd.DataFrame:
    """Check and time versions in turn, and say whether each differs from the first.

    The table has a row for each name: `time_us`, its `ratio` to the first's, that ratio's 99% interval from `low` to
    `high`, a `verdict` and a `reason`. A version that is wrong, disturbed or emulated has no ratio.

    Args:
        versions: By name, each a `Workload`, a `Function` or a `Program`, or one of those and a dict of its knobs.
        seconds: How long to go on narrowing the intervals; 3 by default. There are always at least 8 rounds.
        objective: The column to compare, as for `best`. By default it is `time_us`, or a program's `figure`.
        goal: `"min"` or `"max"`, as for `best`.
        energy: Whether to measure `joules` too, as for `measure`; False by default.
        timeout: Seconds for a kernel's launches, without compiling (10 by default), or for a call or a run (60).
        cache: `"warm"`, the default, or `"cold"` to flush the GPU's caches before each sample.
        **knobs: One value for each, for all the versions that do not give their own.

    Example:
        >>> job = tk.reduction(1000)
        >>> table = tk.compare({"old": job, "new": (job, {"block_size": 256})})
        >>> table.status["new"]
        'ok'
    """
    narrowing_s = USUAL_SECONDS if seconds is None else amount("seconds", seconds)
    if objective in _OWN_COLUMNS:
        raise ValueError(f"objective={objective!r} is also a column of the comparison: rename the metric")
    by = Objective(objective, goal)
    found = _versions(versions, RunOptions(timeout, cache, energy=energy), by, knobs)
    own_options = {"seconds": seconds, "objective": objective}
    for version in found:
        refuse_as_knobs(version.session.job, [name for name, given in own_options.items() if given is not None])
    play(found, narrowing_s)
    return pd.DataFrame([_summary(each, found[0], by) for each in found], pd.Index(list(versions), name="version"))


def _complaint(row: Any, by: Objective, allowed: float) -> str | None:
    if not row["ratio"] > 0 or row["verdict"] == NOT_COMPARABLE:
        return f"is {row['verdict']}: {row['reason']}"
    if not row["checked"]:
        return "was not checked, so it may be wrong: give it expect= or check="
    least, most = row["low"], row["high"]
    if by.raises(row):
        least, most = 1 / most, 1 / least
    if most <= 1 + allowed:
        return None
    ratio = f"its {row['objective']} is {row['ratio']:.3f} times the first's ({row['low']:.3f} to {row['high']:.3f})"
    if least > 1 + allowed:
        return f"is over {100 * allowed:g}% worse: {ratio}"
    return f"may be over {100 * allowed:g}% worse: {ratio}. To narrow that, give it more work or more seconds="


def assert_not_slower(versions: Versions, /, allowed: float = 0.03, **options: Any) -> pd.DataFrame:
    """`compare`, for a test. It raises `AssertionError` unless each version is shown to be about as good as the first.

    So it also fails for a version that is wrong, unchecked, disturbed or emulated, or whose interval is too wide.

    Args:
        versions: As for `compare`.
        allowed: How much slower a version may be, as a share of the first's time; 0.03 by default.
        **options: `compare`'s options and knobs.
    """
    __tracebackhide__ = True  # so that pytest points at the test's own line
    allowed = amount("allowed", allowed)
    table = compare(versions, **options)
    first = next(iter(versions.values()))
    goal = options.get("goal")
    complaints = []
    for name, row in table.iterrows():
        own_goal = (first[0] if isinstance(first, tuple) else first).goal if row["objective"] == "figure" else None
        if complaint := _complaint(row, Objective(row["objective"], goal or own_goal), allowed):
            complaints.append(f"{name} {complaint}")
    if complaints:
        raise AssertionError("\n".join(complaints))
    return table

import sys
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import toolkit as tk
from toolkit.experiment import space
from toolkit.experiment.searching import checks, solving
from toolkit.experiment.space import allowed_points, axes_of, by_problem, points_of
from toolkit.worker.machine import Machine

MACHINE = Machine("MI300X", "", "", tk.spec("MI300X"))
EIGHT = dict.fromkeys("abcdefgh", range(1, 11))


def job_with(constraints, knobs=None, size=1000):
    source = "__global__ void sum(int* out, int n) { *out = a + b + c + d + e + f + g + h; }"
    args = {"out": np.zeros(1, np.int32), "n": 12}
    return tk.Workload(source, "sum", args, size=size, knobs=knobs, constraints=constraints)


def by_brute_force(job, knobs):
    points = (dict(zip(knobs, values, strict=True)) for values in product(*knobs.values()))
    return [point for point in points if not job.unmet_constraint(job.with_defaults(point, MACHINE), MACHINE)]


def assert_as_brute_force(job, knobs):
    if expected := by_brute_force(job, knobs):
        assert repr(list(allowed_points(job, knobs, MACHINE))) == repr(expected)  # as text, since 1 == True
    else:
        with pytest.raises(ValueError, match="no configuration meets the constraints"):
            allowed_points(job, knobs, MACHINE)


def swallows_everything(c):
    try:
        return c.a + c.d > 3
    except:  # noqa: E722
        return False


def reads_one_knob_by_another(c):
    return c["bcd"[int(c.a) % 3]] != 2


CONSTRAINTS = [
    *("a <= b", "b % c == 0", "a + b + c + d < 9", "c != 2 and (d > 1 and a / d < 2)", "1 <= c * d <= 6"),
    *("a is not True", "n % b == 0 or size > 2000", "all(x != d for x in [y + b for y in (a, c)])", "e < c"),
    *("(both := a * b) > 1 and both < 9", "wave_size * a <= 128", "device.wave_size == wave_size", "n > 0", "d  # set"),
    *("block_size != 256", "block_size == 64 or a > 1", "(a > 0\n and b > 0)"),
    *(swallows_everything, reads_one_knob_by_another),
    lambda c: c.a < c.b or c["c"] < c["d"],
    lambda c: 6 // c.b >= c.e,
    lambda c: c.a != 4 or c.b != 3 or c.c != 2 or c.d == 1,
    lambda c: np.prod(c.block_size) * c.c <= 8 * c.wave_size,
    lambda c: c.get("block_size_x") != 32 and "missing" not in c and getattr(c, "absent", c.d) != 3,
    lambda c: sum(value == 1 for value in dict(c).values()) < 3,
    lambda c: c.device.compute_units > 100 * c.a,
]


def some_of(*values):
    return st.lists(st.sampled_from(values), min_size=1, max_size=4, unique_by=repr)


MACROS = dict.fromkeys("abcd", some_of(0, 1, 2, 3, 4, True, 1.0))
LAUNCH = {
    "wave_size": some_of(None, 32, 64),
    "block_size": some_of(None, 64, 256),
    "block_size_x": some_of(None, 32, 64),
    "block_size_y": some_of(None, 1, 4),
}


@settings(max_examples=300)
@given(
    st.fixed_dictionaries({}, optional=MACROS | LAUNCH).filter(bool).flatmap(lambda k: st.permutations([*k.items()])),
    st.lists(st.sampled_from(CONSTRAINTS), min_size=1, max_size=4),
    st.sampled_from([{}, {"block_size_x": [64]}]),
)
def test_the_allowed_points_are_those_of_brute_force_in_its_order(knobs, constraints, sides):
    job = job_with(constraints, {"a": [2, 1], "b": [3], "c": [1, 2], "d": [2], "e": [1]} | sides)
    assert_as_brute_force(job, dict(knobs))


@pytest.mark.parametrize("constraint", CONSTRAINTS)
def test_each_constraint_on_a_full_space(constraint):
    knobs = dict.fromkeys("dbca", range(5)) | {"wave_size": [None, 32], "block_size_x": [32, None, 64]}
    assert_as_brute_force(job_with(constraint, {"e": [1]}), knobs)


def test_a_knob_that_is_seldom_read_is_still_found():
    job = job_with([lambda c: c.a != 77 or c.b != 5 or c.c == 1, "c + d > 2"])
    assert_as_brute_force(job, {"a": range(100), "b": range(10), "c": range(3), "d": range(3)})


def test_a_default_block_follows_the_knob_that_shapes_the_size():
    job = job_with("block_size == 256", {"a": [1, 2]}, size=lambda c: (64,) * c.a)
    assert list(allowed_points(job, {"a": [2, 1], "b": [5]}, MACHINE)) == [{"a": 1, "b": 5}]


@pytest.mark.parametrize(
    "constraints",
    [["a is not None", "a < b"], "a is not None and a < b", ["b > 1 or a is not None", lambda c: c.b > 1 or c.a < 2]],
)
def test_one_constraint_guards_the_next(constraints):
    assert_as_brute_force(job_with(constraints), {"a": [None, 1, 2], "b": [1, 2, 3]})


@pytest.mark.parametrize(
    ("constraints", "error", "says"),
    [
        ("a < bb", ValueError, "'a < bb' uses bb, which is not set"),
        (["bb", "a > 99"], ValueError, "uses bb"),
        (lambda c: c.a < c.bb, AttributeError, "bb is not set here"),
        (lambda c: c.a < 10 or c.b < 10 or c.c[0], TypeError, "not subscriptable"),
    ],
)
def test_a_constraints_own_error_is_raised_however_large_the_space(constraints, error, says):
    with pytest.raises(error, match=says):
        allowed_points(job_with(constraints), EIGHT, MACHINE)


def test_an_interrupt_gets_through():
    def interrupted(c):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        allowed_points(job_with(interrupted), {"a": [1, 2]}, MACHINE)


def all_equal(c):
    return all(c[first] == c[second] for first, second in pairwise(EIGHT))


@pytest.mark.parametrize(
    "constraints", [all_equal, " and ".join(f"{first} == {second}" for first, second in pairwise(EIGHT))]
)
def test_a_hundred_million_combinations_with_ten_allowed(constraints):
    expected = [dict.fromkeys(EIGHT, value) for value in range(1, 11)]
    assert list(allowed_points(job_with(constraints), EIGHT, MACHINE)) == expected
    assert list(points_of(job_with(constraints), EIGHT, MACHINE)) == expected


def test_a_sweep_lists_what_is_not_allowed_up_to_the_limit(monkeypatch):
    monkeypatch.setattr(space, "MAX_CONFIGURATIONS", 9)
    job = job_with("a == b")
    assert len(points_of(job, {"a": range(3), "b": range(3)}, MACHINE)) == 9
    assert len(points_of(job, {"a": range(3), "b": range(4)}, MACHINE)) == 3
    for takes_every_combination in (points_of, axes_of):
        with pytest.raises(ValueError, match="give 12 configurations, and the limit is 9"):
            takes_every_combination(job, {"a": range(3), "b": range(4)})


@pytest.mark.parametrize("constraint", ["a != b", "a < 4"])
def test_the_limit_is_on_allowed_points_and_is_exact(constraint, monkeypatch):
    job, knobs = job_with(constraint), {"a": range(5), "b": range(5), "c": range(2)}
    monkeypatch.setattr(space, "MAX_CONFIGURATIONS", 40)
    assert len(allowed_points(job, knobs, MACHINE)) == 40
    monkeypatch.setattr(space, "MAX_CONFIGURATIONS", 39)
    with pytest.raises(ValueError, match=r"of the 50 configurations .* more than the limit of 39 meet"):
        allowed_points(job, knobs, MACHINE)


@pytest.mark.parametrize(
    ("holds", "says"),
    [
        (lambda c: all(c[x] != c[y] for x, y in pairwise(EIGHT)), "more than the limit of 5000000 meet"),
        (lambda c: sum(c[x] for x in EIGHT) == 9, "'constraint 1 is not met' reads a, b, c, d, e, f, g, h together"),
    ],
)
def test_a_hopeless_space_is_refused_after_few_tests(holds, says):
    calls = []
    with pytest.raises(ValueError, match=says):
        allowed_points(job_with(lambda c: calls.append(1) or holds(c)), EIGHT, MACHINE)
    assert len(calls) < 10_000


def test_work_that_the_estimate_missed_is_stopped(monkeypatch):
    for module in (solving, checks):
        monkeypatch.setattr(module, "MOST_TESTS", 900)
    with pytest.raises(ValueError, match="reads a, b, c together"):
        allowed_points(job_with("a + b + c == 4"), EIGHT, MACHINE)


def test_one_empty_group_empties_a_space_that_is_otherwise_too_large():
    with pytest.raises(ValueError, match=r"no configuration .* a > b \+ 50 is not met"):
        allowed_points(job_with("a > b + 50"), EIGHT | {"a": range(50), "c": range(10**3)}, MACHINE)


def test_a_programs_constraints_and_a_job_with_no_knobs():
    job = tk.Program([sys.executable], knobs={"MODE": ["x", "y", None], "N": [1, 2]}, constraints="MODE or N > 1")
    assert len(allowed_points(job, {}, Machine("host", "", ""))) == 5
    assert list(allowed_points(tk.Program([sys.executable], constraints="True"), {}, MACHINE)) == [{}]
    assert list(points_of(tk.Program([sys.executable]), {})) == [{}]


def test_points_by_problem_as_a_table_and_by_their_knobs():
    knobs = {"a": [3, 1, 2], "n": tk.Knob([20, 10], macro=False), "b": [None, 0.5, 1]}
    job = job_with("a != 3 or n == 10", knobs)
    points = allowed_points(job, knobs, MACHINE)
    problems = by_problem(job, points, MACHINE)
    assert [list(problem) for problem in problems] == [[each for each in points if each["n"] == n] for n in (10, 20)]
    assert repr(points.table().to_dict("records")) == repr(list(points))
    assert [points.position_of(point | {"other": 1}) for point in points] == list(range(15))
    assert problems[1].position_of({"a": 2, "b": 1}) == 5
    assert problems[1].position_of({"a": 3, "b": 1}) is None
    assert list(points[-2:]) == [points[13], points[-1]]

"""`compare`, on a seeded model of a GPU whose readings drift, stall and fall on steps."""

import random
from itertools import count
from math import inf, isnan

import numpy as np
import pytest
import vl_convert

import toolkit as tk
from toolkit.experiment.judging.ratios import estimate, lasting_bias
from toolkit.experiment.judging.rounds import Version
from toolkit.experiment.session import Session
from toolkit.jobs.job import Job
from toolkit.runtime.choice import wants_gpu
from toolkit.runtime.errors import Wrong
from toolkit.worker.function.measurement import HOST_COST_TIMER
from toolkit.worker.machine import Machine
from toolkit.worker.measuring.disturbance import Disturbed
from toolkit.worker.program_runner import ProgramRunner


class Modelled(Job):
    """`reading(tries)` gives a time, in this process."""

    runner, default_timeout_s, title = ProgramRunner, 1.0, "modelled"

    def __init__(self, reading, arrays=(), **columns):
        super().__init__({}, ())
        self.reading, self.tries, self.sizes_bytes = reading, count(), arrays
        self.columns = {"backend": "cuda", "timer": "gated events", "checked": True} | columns

    def check_knob(self, name, value):
        pass

    def arrays(self, config, machine):
        return [tk.Scratch((size_bytes,), np.dtype(np.uint8)) for size_bytes in self.sizes_bytes]

    def fingerprint(self, config, machine):
        return ""

    def measure(self, config, worker, settings, stop, row):
        row |= self.columns
        row["time_us"] = self.reading(next(self.tries))


def steady(time_us, **columns):
    return Modelled(lambda _: time_us, **columns)


def on_one_gpu(seed, *times_us):
    """Its clocks drift, one reading in twenty stalls, and each version has a small bias of its own."""
    chance, turns = random.Random(seed), count()

    def version(time_us):
        biased_us = time_us * chance.uniform(0.999, 1.001)

        def reading(_):
            stall = 1.1 if chance.random() < 0.05 else 1
            return round(biased_us * (1 + 0.0005 * next(turns)) * chance.gauss(1, 0.002) * stall / 0.2) * 0.2

        return Modelled(reading)

    return {f"v{number}": version(time_us) for number, time_us in enumerate(times_us)}


def failing(error, when):
    def reading(tries):
        if when(tries):
            raise error("as planned")
        return 100

    return Modelled(reading)


def test_a_twin_is_not_said_to_differ_and_a_hundredth_is_found():
    verdicts = [tk.compare(on_one_gpu(seed, 100, 100, 101), seconds=1000).verdict for seed in range(20)]
    assert sum(each["v1"] != "no clear difference" for each in verdicts) <= 1
    assert sum(each["v2"] == "slower" for each in verdicts) >= 19


@pytest.mark.parametrize("rounds", [8, 30])
@pytest.mark.parametrize("noise", ["normal", "exponential", "standard_cauchy"])
def test_the_interval_holds_the_true_ratio_99_times_in_100(rounds, noise, rng):
    draws = np.exp(np.clip(0.01 * getattr(rng, noise)(size=(2000, 2, rounds)), -5, 5))
    misses = sum(abs(found.centre) > found.half_width for found in (estimate(*each) for each in draws))
    assert misses <= 32  # 20 are expected


def test_one_step_of_the_timer_is_no_difference_however_steady():
    table = tk.compare({"old": steady(2.0), "step": steady(2.2), "quick": steady(1.4)})
    assert table.verdict.tolist() == ["baseline", "no clear difference", "faster"]
    assert table.ratio.tolist() == pytest.approx([1, 1.1, 0.7])


def test_data_that_lies_elsewhere_or_another_worker_needs_a_larger_difference():
    table = tk.compare({"a": steady(100), "b": steady(100.8, arrays=[64]), "c": steady(100.8, arrays=[2**20])})
    assert table.verdict.tolist()[1:] == ["slower", "no clear difference"]
    row = tk.measure(steady(100))
    assert lasting_bias(row, row, "time_us", share_a_worker=False, have_like_arrays=True) == pytest.approx(
        0.0144, abs=1e-4
    )


def test_each_version_takes_each_place_equally_often():
    log = []
    tk.compare({name: Modelled(lambda _, name=name: log.append(name) or 100) for name in "ab"})
    assert log[2::2].count("a") == log[2::2].count("b") == 4


def test_the_hosts_cost_is_never_taken_for_a_slower_kernel():
    slow, quick = (steady(time_us, timer=HOST_COST_TIMER) for time_us in (150, 50))
    table = tk.compare({"kernel": steady(100), "slow": slow, "quick": quick})
    assert table.verdict.tolist()[1:] == ["not comparable", "faster"]
    table = tk.compare({"library": slow, "kernel": steady(100)})
    assert (table.verdict["kernel"], table.high["kernel"]) == ("not comparable", inf)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: failing(Wrong, lambda tries: tries == 5), "is wrong: as planned"),
        (lambda: failing(Disturbed, lambda tries: tries % 3), "is disturbed: as planned"),
        (lambda: failing(Disturbed, lambda tries: True), "is disturbed: as planned"),
        (lambda: steady(100, backend="emulator"), "is emulated"),
    ],
)
@pytest.mark.parametrize("bad", ["old", "new"])
def test_the_guard_fails_when_either_version_has_no_good_time(make, words, bad):
    def versions():
        return {"old": steady(100), "new": steady(100)} | {bad: make()}

    assert isnan(tk.compare(versions()).high["new"])
    with pytest.raises(AssertionError, match=f"{bad} {words}"):
        tk.assert_not_slower(versions())


def test_the_guard_passes_only_what_it_can_show():
    now_and_then = failing(Disturbed, lambda tries: tries in (0, 4))
    assert tk.assert_not_slower({"old": steady(99), "new": now_and_then}).verdict["new"] == "slower"
    for new, words in [(steady(110), "is over 3%"), (steady(103), "may be"), (steady(90, checked=False), "expect=")]:
        with pytest.raises(AssertionError, match=words):
            tk.assert_not_slower({"old": steady(100), "new": new})


def test_versions_that_disagree_about_the_answer_have_no_ratio():
    table = tk.compare({"old": steady(100, reference="a"), "new": steady(50, reference="b")})
    assert (table.verdict["new"], "answer differs" in table.reason["new"]) == ("not comparable", True)


def test_programs_are_compared_by_their_figure_each_with_its_own_knobs():
    job = tk.Program(["sh", "-c", "echo rate $RATE"], figure=r"rate (\d+)", goal="max", expect="rate", repeats=1)
    versions = {"old": job, "new": (job, {"RATE": 80})}
    table = tk.compare(versions, RATE=100)
    assert table.loc["new", ["figure", "ratio", "verdict"]].tolist() == [80, pytest.approx(0.8), "worse"]
    with pytest.raises(AssertionError, match="new is over 3% worse"):
        tk.assert_not_slower(versions, RATE=100)
    tk.assert_not_slower(versions, RATE=60)


def test_real_jobs_are_checked_and_an_emulated_one_has_no_ratio(saxpy):
    x = np.ones(8, np.float32)
    library = tk.Function(lambda c: c.x.sum(), {"x": x}, expect={"return": 8})
    versions = {"old": saxpy(), "new": (saxpy(), {"block_size": 64}), "bad": saxpy(args={"a": 2}), "library": library}
    table = tk.compare(versions, seconds=0)
    assert table.status.tolist() == ["ok", "ok", "wrong", "ok"]
    assert table.ratio.notna().tolist() == [wants_gpu(), wants_gpu(), False, wants_gpu()]
    assert "wrong" in vl_convert.vegalite_to_svg(tk.comparison_chart(table).to_json())


def test_the_chart_gives_each_verdict_and_keeps_names_as_text():
    table = tk.compare({"<b>": steady(100), "new": steady(80), "library": steady(90, timer=HOST_COST_TIMER)})
    svg = vl_convert.vegalite_to_svg(tk.comparison_chart(table).to_json())
    assert all(words in svg for words in ("&lt;b&gt;", "faster: 80 µs, 0.800 times", "baseline: 100 µs"))


@pytest.mark.parametrize(
    ("versions", "options", "words"),
    [
        ([steady(1), steady(1)], {}, "by name"),
        ({"a": steady(1)}, {}, "at least 2"),
        ({"a": steady(1), "b": "kernel.cu"}, {}, "'b' must be a job"),
        ({"a": steady(1), "b": steady(1)}, {"seconds": -1}, "at least 0"),
        ({"a": steady(1), "b": steady(1)}, {"objective": "joules"}, "energy=True"),
        ({"a": steady(1), "b": (steady(1), {"n": [1, 2]})}, {}, "several values"),
    ],
)
def test_bad_input_is_refused(versions, options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        tk.compare(versions, **options)


def test_a_scalar_argument_does_not_move_the_arrays(saxpy):
    machine, config = Session(saxpy()).machine, {"block_size": 64}
    sizes = [
        [each.layout.size_bytes for each in job.arrays(config, machine)]
        for job in (saxpy(), saxpy(args={"a": 2.0}), saxpy(7))
    ]
    assert sizes == [[4012, 4012], [4012, 4012], [28, 28]]


@pytest.mark.parametrize(
    ("other", "is_same_problem"),
    [
        ({"n": 64}, False),
        ({"n": 64, "source": "// edited\n"}, False),
        ({"n": 1024}, True),  # padded
        ({"n": 64, "source": "// packed\n", "size": 1003}, True),
    ],
)
def test_less_work_is_no_gain(saxpy, other, is_same_problem, monkeypatch):
    monkeypatch.setattr(Machine, "columns", lambda _: {"device": "made up", "backend": "rocm"})
    monkeypatch.setattr(Version, "can_go_on", lambda _: False)
    other = other | {"source": other.get("source", "") + saxpy.source}
    row = tk.compare({"old": saxpy(), "new": saxpy(**other)}, block_size=1024).loc["new"]
    assert row.reason.startswith("it is another problem: its longest array has 64 elements") != is_same_problem


def test_a_guard_fails_where_a_problem_knob_differs():
    old, new = (steady(100, N=size, problem_knobs="N") for size in (8192, 512))
    with pytest.raises(AssertionError, match="new is not comparable: it is another problem: its N is not old's"):
        tk.assert_not_slower({"old": old, "new": new})

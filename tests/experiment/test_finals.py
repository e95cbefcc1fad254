"""Brief first passes and the leaders' finals, on a model of a GPU whose readings are noisy."""

import random

import pytest

import toolkit as tk
from toolkit.jobs.job import Job
from toolkit.runtime.errors import Wrong
from toolkit.worker.measuring.disturbance import Disturbed
from toolkit.worker.program_runner import ProgramRunner


class Modelled(Job):
    """`reading(setting, tries, is_brief)` gives a time. It runs in this process, and logs what it was asked."""

    runner, default_timeout_s, can_race, title = ProgramRunner, 1.0, True, "modelled"

    def __init__(self, reading, settings=range(20), sizes=(1,), noise=0.002):
        super().__init__({"n": tk.Knob(sizes, macro=False), "setting": settings}, ())
        self.reading, self.noise, self.log = reading, noise, []

    def check_knob(self, name, value):
        pass

    def fingerprint(self, config, machine):
        return ""

    def measure(self, config, worker, settings, stop, row):
        tries = sum(logged == config for logged, _ in self.log)
        self.log.append((config, settings.is_brief))
        row |= {"time_us": self.reading(config["setting"], tries, settings.is_brief), "noise": self.noise, "samples": 1}

    def in_full(self):
        return [config["setting"] for config, is_brief in self.log if not is_brief]


def test_a_lucky_first_time_does_not_win():
    job = Modelled(lambda setting, tries, _: 97 if (setting, tries) == (1, 0) else 100 + 2 * setting)
    table = tk.sweep(job)
    assert tk.best(table).setting == 0
    assert table.loc[1, ["time_us", "first_pass_us"]].tolist() == [102, 97]
    assert sorted(job.in_full()) == [0, 1]


@pytest.mark.parametrize(("noise", "turns"), [(0.002, [0, 1, 2]), (0.02, [0, 1, 2, 2, 1, 0, 0, 1, 2])])
def test_close_leaders_take_turns_and_if_they_are_noisy_in_both_directions(noise, turns):
    job = Modelled(lambda setting, *_: 100 + 0.1 * setting if setting < 3 else 200, noise=noise)
    tk.sweep(job)
    assert job.in_full() == turns


def test_the_pick_is_nearly_always_within_a_hundredth_of_the_true_best():
    def loss(seed):
        noise = random.Random(seed)
        job = Modelled(lambda setting, _, brief: (100 + 0.7 * setting) * noise.gauss(1, 0.015 if brief else 0.002))
        best = tk.best(tk.sweep(job))
        assert best.first_pass_us > 0
        return 0.007 * best.setting

    assert sum(loss(seed) > 0.01 for seed in range(40)) <= 1


@pytest.mark.parametrize(("failure", "best"), [(Wrong, 1), (Disturbed, 0)])
def test_a_leader_that_turns_out_wrong_loses_and_a_disturbed_repeat_changes_nothing(failure, best):
    def reading(setting, tries, _):
        if setting == 0 and tries:
            raise failure("the second time")
        return 100 + 20 * setting

    assert tk.best(tk.sweep(Modelled(reading))).setting == best


def test_few_configurations_or_a_finer_precision_are_timed_in_full():
    few, fine = (Modelled(lambda setting, *_: 100 + 20 * setting, range(count)) for count in (9, 20))
    tk.sweep(few)
    tk.sweep(fine, precision_us=0.01)
    assert (sorted(few.in_full()), sorted(fine.in_full())) == (list(range(9)), list(range(20)))


def test_each_problem_has_its_own_final():
    table = tk.sweep(Modelled(lambda setting, *_: 100 + 20 * setting, sizes=[1, 2]))
    assert table.dropna(subset="first_pass_us")[["n", "setting"]].values.tolist() == [[1, 0], [2, 0]]


@pytest.mark.parametrize("run", [tk.sweep, lambda job, **options: tk.tune(job, 15, **options)])
def test_a_store_holds_the_final_times_and_a_rerun_measures_nothing(run, tmp_path):
    store, noise = tmp_path / "rows.results", random.Random(0)
    job = Modelled(lambda setting, *_: (100 + abs(setting - 60) / 10) * noise.gauss(1, 0.01), range(100))
    table = run(job, store=store)
    job.log.clear()
    assert run(job, store=store).equals(table)
    assert job.log == []
    assert sorted(tk.load(store).time_us) == sorted(table.time_us)


def test_another_objective_is_never_timed_briefly():
    job = Modelled(lambda setting, *_: 100 + setting)
    tk.tune(job, 15, objective="samples")
    assert len(job.in_full()) == len(job.log) == 15

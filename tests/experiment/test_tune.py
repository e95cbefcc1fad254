"""`tune`: its limits, its problems and the rows that it has under way."""

import os
import time
from math import inf

import pytest

import toolkit as tk
from tests.experiment.test_finals import Modelled
from toolkit.experiment import progress
from toolkit.experiment.searching.tuning import shares_of
from toolkit.experiment.session import Session


def test_what_a_small_problem_cannot_use_goes_to_the_others():
    assert shares_of(50, [100, 4, 100]) == [23, 4, 23]
    assert shares_of(inf, [100, 4]) == [100, 4]


def test_each_size_starts_from_its_neighbours_best():
    job = Modelled(lambda setting, *_: 100 + 10 * abs(setting - 700), range(1000), sizes=[64, 4, 16])
    table = tk.tune(job, 60)
    assert table.n.tolist() == [4] * 20 + [16] * 20 + [64] * 20
    assert table.setting[20] == tk.best(table, n=4).setting
    assert table.setting[40] == tk.best(table, n=16).setting


def test_seconds_end_a_search_that_has_no_budget_and_every_problem_gets_rows():
    job = Modelled(lambda setting, *_: time.sleep(0.001) or 100 + setting, range(10**5), sizes=[1, 2])
    assert set(tk.tune(job, seconds=0.5).n) == {1, 2}
    assert tk.tune(job, seconds=1e-6).n.tolist() == [1, 2]
    assert len(tk.tune(job, 12, seconds=600)) == 12


def test_seconds_do_not_wait_for_a_row_that_hangs(tmp_path):
    job = tk.Program(["sh", "-c", "mkdir first || sleep 600"], cwd=tmp_path, repeats=1)
    assert tk.tune(job, seconds=1, timeout=900, A=range(9)).status.tolist() == ["ok"]


@pytest.mark.parametrize(
    ("seconds", "error"), [(0, ValueError), (-1, ValueError), (inf, ValueError), ("9", TypeError), ([1, 2], TypeError)]
)
def test_seconds_must_be_a_time(seconds, error, saxpy):
    with pytest.raises(error, match="must be a finite number above 0"):
        tk.tune(saxpy(), seconds=seconds)


def test_the_best_so_far_is_shown_with_where_it_came_from(monkeypatch):
    shown = []
    monkeypatch.setattr(progress.tqdm, "set_postfix_str", lambda self, text, refresh: shown.append(text))
    tk.tune(Modelled(lambda setting, *_: 100 + setting, range(5)))
    assert shown[-1].startswith("best so far 100 µs (measured on ")
    assert shown[-1].endswith("at n=1, setting=0")


def test_a_search_uses_every_device(saxpy, monkeypatch):
    def with_a_twin(session, *arguments):
        start(session, *arguments)
        session.machine = session.machine._replace(twins=(0, 1))

    pytest.importorskip("ziglang")
    start = Session.__init__
    monkeypatch.setenv("TOOLKIT_BACKEND", "cpu")
    monkeypatch.setattr(Session, "__init__", with_a_twin)
    table = tk.tune(saxpy(metrics={"pid": lambda c: os.getpid()}), 12, blocks=range(1, 99))
    assert table.pid.nunique() == 2

"""Nothing old stands in for something new, and no failure of the machine lasts."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import toolkit as tk
from toolkit.experiment import session
from toolkit.results.rows import plain
from toolkit.worker.data.functions import fingerprint_of


@pytest.fixture
def store(tmp_path):
    return tmp_path / "rows.results"


def lines(store):
    return len(store.read_text().splitlines())


@pytest.fixture
def module(tmp_path, monkeypatch, saxpy):
    """Writes and loads a module of the user's, in a folder that the worker did not have when it started."""
    tk.measure(saxpy())
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    def write(name, text):
        (tmp_path / f"{name}.py").write_text(text)
        importlib.invalidate_caches()
        return importlib.reload(importlib.import_module(name))

    yield write
    for name in ("checks", "limits"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    "checks",
    [
        "import limits\ndef check(c): return limits.holds(c.y)",
        "from limits import holds\ndef check(c): return holds(c.y)",
        "def check(c):\n import limits\n return limits.holds(c.y)",
        "import limits\nclass Check:\n def __call__(self, c): return limits.holds(c.y)\ncheck = Check()",
        "import functools, limits\ncheck = functools.partial(lambda f, c: f(c.y), limits.holds)",
    ],
)
def test_a_check_follows_the_modules_that_it_calls(checks, module, saxpy, store):
    statuses = []
    for limit in ("9.00", "0.1", "9.00"):
        module("limits", f"import threading\nLOCK = threading.Lock()\ndef holds(y): return y.max() < {limit}")
        statuses.append(tk.measure(saxpy(check=module("checks", checks).check), store=store).status)
    assert (statuses, lines(store)) == (["ok", "wrong", "ok"], 2)


def test_a_check_sees_its_module_as_it_is_in_memory(module, saxpy, store):
    checks = module("checks", "LIMIT = 9\ndef check(c): return c.y.max() < LIMIT")
    assert tk.measure(saxpy(check=checks.check), store=store).status == "ok"
    checks.LIMIT = 0
    assert tk.measure(saxpy(check=checks.check), store=store).status == "wrong"


def test_a_check_runs_in_the_callers_folder(saxpy, tmp_path, monkeypatch, store):
    job = saxpy(check=lambda c: Path("verdict").read_text() == "yes")
    tk.measure(saxpy())
    monkeypatch.chdir(tmp_path)
    assert tk.measure(job, store=store).status == "crashed"
    Path("verdict").write_text("yes")
    assert tk.measure(job, store=store).status == "ok"


def test_a_functions_fingerprint_is_the_same_in_each_process():
    script = """
import dataclasses, numpy as np
from toolkit.results.rows import plain
from toolkit.worker.data.functions import fingerprint_of
@dataclasses.dataclass
class Limits:
    names: set
    @property
    def count(self): return len(self.names)
def even(n): return n == 0 or not even(n - 1)
limits, want = Limits({"a", "b", "c", "d"}), np.arange(5.0)
print(fingerprint_of(lambda c: even(limits.count) and c.kind in {"x", "y", "z"} and np.allclose(c.y, want)))"""
    runs = [
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    ]
    assert runs[0] == runs[1]
    assert len({fingerprint_of(lambda c, want=want: c.y == want) for want in (np.zeros(9), np.eye(9)[4])}) == 2


def test_data_is_made_again_when_a_variable_that_it_reads_changes(saxpy):
    settings = {"a": 0.5}
    job = saxpy(args={"a": lambda c: settings["a"]})
    assert tk.measure(job).status == "ok"
    settings["a"] = 2.0
    assert tk.measure(job).status == "wrong"


def test_a_new_toolkit_size_or_setting_is_measured_again(saxpy, store, monkeypatch):
    tk.measure(saxpy(), blocks=2, store=store)
    assert tk.measure(saxpy(size=5), blocks=2, store=store).problem_id.startswith("5:")
    monkeypatch.setattr(session, "code_digest", lambda *layers: "another wave.h")
    tk.measure(saxpy(), blocks=2, store=store)
    monkeypatch.setenv("HSA_ENABLE_SDMA", "0")
    tk.measure(saxpy(), blocks=2, store=store)
    assert lines(store) == 4


def test_a_row_lost_to_the_machine_is_tried_again(saxpy, store, tmp_path):
    flag = tmp_path / "kill"
    flag.touch()
    job = saxpy(check=lambda c: os._exit(9) if flag.exists() else None)
    assert [tk.measure(job, store=store).status for _ in range(2)] == ["crashed"] * 2
    flag.unlink()
    assert (tk.measure(job, store=store).status, lines(store)) == ("ok", 2)


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.mark.parametrize("command", [["sh", "-c", "cd bin && ./app>&1"], ["./run.sh"], ["env", "X=1", "bin/app"]])
def test_a_rebuilt_program_is_measured_again(command, store, tmp_path):
    (tmp_path / "bin").mkdir()
    script(tmp_path / "run.sh", "bin/app")
    job = tk.Program(command, figure=r"(\d+)", unit="us", cwd=tmp_path, repeats=1)
    for time_us in (5, 77):
        script(tmp_path / "bin" / "app", f"echo {time_us}")
        assert tk.measure(job, store=store).time_us == time_us
    with pytest.raises(ValueError, match="version_id"):
        tk.best(tk.load(store))


def test_a_programs_inherited_variables_count_but_not_those_of_the_login(store, monkeypatch):
    job = tk.Program(["true"], repeats=1)
    counts = []
    for name in ("SHLVL", "SSH_TTY", "SLURM_JOB_ID", "MKL_NUM_THREADS"):
        monkeypatch.setenv(name, "17")
        tk.measure(job, store=store)
        counts.append(lines(store))
    assert counts == [1, 1, 1, 2]


def test_a_programs_input_counts_and_its_output_does_not(store, tmp_path):
    def sweep():
        job = tk.Program(["sh", "-c", "cat in; date +%N >> log"], figure=r"(\d+)", unit="us", cwd=tmp_path, repeats=1)
        return tk.sweep(job, A=range(5), store=store)

    assert set(sweep().status) == {"wrong"}
    (tmp_path / "in").write_text("5")
    assert tk.best(sweep()).time_us == 5
    runs = lines(tmp_path / "log")
    assert tk.best(sweep()).time_us == 5
    assert lines(tmp_path / "log") <= runs + 1
    (tmp_path / "in").write_text("6")
    assert set(sweep().time_us) == {6}


def test_advice_for_a_program_is_the_command_that_was_measured(tmp_path, monkeypatch):
    monkeypatch.setenv("Q", "inherited")
    (folder := tmp_path / "a b").mkdir()
    script(folder / "app", "echo $SIZE$T ${Q-unset}")
    job = tk.Program(["./app"], figure=r"(\d+) unset", unit="us", env={"SIZE": 50, "Q": None}, cwd=folder, repeats=1)
    assert subprocess.check_output(["sh", "-c", tk.advice(tk.sweep(job, T=[2, 1]))], text=True) == "501 unset\n"


def test_a_misspelt_option_or_one_with_a_knobs_name_is_refused(saxpy):
    with pytest.raises(ValueError, match="Did you mean timeout"):
        tk.sweep(tk.Program(["true"]), timout=3)
    job = saxpy(knobs={"seed": tk.Knob([1, 2], macro=False)})
    with pytest.raises(ValueError, match="seed is both an option"):
        tk.tune(job, seed=2)
    assert tk.sweep(job, seed=[2]).seed[0] == 2


@pytest.mark.parametrize("mask", [2**64 - 1, -(2**63) - 1, 2**80])
def test_any_integer_survives_a_table_and_a_store(mask, store):
    table = tk.sweep(tk.Program(["true"], repeats=1), MASK=[None, 1, mask], store=store)
    assert table.MASK.tolist() == [None, 1, mask]
    assert set(tk.load(store).MASK) == {None, 1, mask}


@pytest.mark.parametrize("ending", [b"\r", b"\r\n"])
@pytest.mark.parametrize("last", [0, 1, 30])
def test_other_line_ends_lose_nothing(ending, last, store):
    job = tk.Program(["true"], repeats=1)
    tk.sweep(job, A=range(4), store=store)
    data = b"\xef\xbb\xbf" + store.read_bytes().replace(b"\n", ending)
    store.write_bytes(data[: len(data) - last])
    tk.sweep(job, A=range(5), store=store)
    assert sorted(tk.load(store).A) == list(range(5))


def test_a_store_of_the_first_release_opens_whole_and_ranks_as_it_did(tmp_path, saxpy):
    folder = Path(__file__).parent / "format-1"
    table, then = tk.load(folder / "rows.jsonl"), pd.read_json(folder / "table.json", precise_float=True)
    for name in then:
        now, was = (each[name].astype(object).where(each[name].notna(), None).tolist() for each in (table, then))
        assert now == [pytest.approx(each) if isinstance(each, float) else plain(each) for each in was], name
    kernels = table.query("backend == 'emulator'")
    row = tk.best(kernels)
    assert (row.time_us, "name no problem or version" in row.note) == (np.nanmin(kernels.time_us), True)
    assert tk.advice(table.query("backend == 'program'"), "env").startswith("export THREADS=4\n")
    (store := tmp_path / "rows.results").write_bytes((folder / "rows.jsonl").read_bytes())
    tk.measure(saxpy(), store=store)
    assert len(tk.load(store)) == len(table) + 1


def test_a_run_that_fails_before_it_writes_is_of_no_other_problem(tmp_path):
    (tmp_path / "log").write_text("old")
    job = tk.Program(["sh", "-c", "[ $A = 1 ] && date +%N > log"], cwd=tmp_path, repeats=1)
    assert tk.best(pd.concat([tk.sweep(job, A=[value]) for value in (0, 1, 2, 1)])).A == 1

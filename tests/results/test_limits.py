"""A row's share of its device's limits, with made-up limits."""

from math import isnan
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import toolkit as tk
from toolkit.experiment.session import RunOptions, Session
from toolkit.jobs.work import Work
from toolkit.results.limits import Amounts, Limits, limit_sentence, nearest_limit, rates
from toolkit.results.rows import LIMIT_COLUMNS
from toolkit.runtime.choice import wants_gpu
from toolkit.runtime.timing.timers import Probe
from toolkit.worker.machine import Machine
from toolkit.worker.measuring import limits
from toolkit.worker.measuring.disturbance import Disturbed
from toolkit.worker.measuring.runner import DeviceRunner

LIMITS = Limits(3e12, [(10**7, 5e12), (2 * 10**7, 6e12), (4 * 10**7, 4e12), (8 * 10**7, 3.1e12)], {"float32": 6e13})
MACHINE = Machine("made up", "cuda", "driver 1", tk.spec("H100"))


def row_of(time_us, bytes_moved=None, flops=None, flop_type=None, cache="warm", limits=LIMITS, **more):
    amounts = Amounts(bytes_moved, flops, flop_type, bytes_moved or 0)
    row = {"status": "ok", "backend": "cuda", "device": "made up", "timer": "gated events", "time_us": time_us}
    return row | rates(amounts, time_us) | nearest_limit(amounts, time_us, cache, limits) | more


@pytest.mark.parametrize(
    ("given", "name", "share"),
    [
        ({"bytes_moved": 1.5e8}, "memory", 0.5),
        ({"bytes_moved": 3e7}, "cache", 0.05),
        ({"bytes_moved": 6e7}, "cache", 0.15),
        ({"bytes_moved": 3e7, "cache": "cold"}, "memory", 0.1),
        ({"bytes_moved": 1.5e8, "flops": 6e8, "flop_type": "float32"}, "memory", 0.5),
        ({"bytes_moved": 1.5e8, "flops": 5.4e9, "flop_type": "float32"}, "float32", 0.9),
        ({"bytes_moved": 1.5e8, "flops": 5.4e10, "flop_type": "matrix"}, "memory", 0.5),
    ],
)
def test_the_share_is_of_the_nearest_limit_that_applies(given, name, share):
    row = row_of(100, **given)
    assert (row["limit_name"], row["limit_share"]) == (name, pytest.approx(share))
    assert f"{share:.0%} of the {name}" in limit_sentence(row)


@given(st.floats(0, 1e9), st.floats(0, 1e9))
def test_more_data_never_has_a_higher_limit(some, more):
    assert LIMITS.for_data(some, "warm")[1] >= LIMITS.for_data(some + more, "warm")[1] >= LIMITS.memory_bytes_per_s


def test_operations_with_a_limit_of_their_own_get_no_share_of_float32s():
    row = row_of(100, flops=5e9, flop_type="matrix")
    assert isnan(row["limit_share"])
    assert limit_sentence(row) == "50 TFLOP/s; the limit for matrix operations is not measured."


@pytest.mark.parametrize(
    ("row", "words"),
    [
        (row_of(100, 2.7e8), "2.7 TB/s is 90% of the memory's limit (3 TB/s, measured on made up)."),
        (row_of(100, flops=3e10, flop_type="float32"), "so it uses those, or flops is too high"),
        (row_of(100, 2e8, timer="events, with the host's cost"), "includes the host's cost"),
        (row_of(2, 1e6), "so short a launch"),
        (row_of(100, 2e7, limits=None), "200 GB/s, but the limits of made up could not be measured"),
    ],
)
def test_the_sentence_says_what_to_bear_in_mind(row, words):
    assert words in limit_sentence(row)


def test_only_rows_that_ask_have_the_columns_or_reserve_their_names(saxpy):
    row = tk.measure(saxpy(metrics={"flops_per_s": lambda c: 7}))
    assert ([name for name in LIMIT_COLUMNS if name in row], limit_sentence(row)) == (["flops_per_s"], "")
    with pytest.raises(ValueError, match="cannot be called flops_per_s"):
        saxpy(bytes_moved=1, metrics={"flops_per_s": lambda c: 7})


def test_amounts_follow_the_configuration_and_survive_the_store(saxpy, tmp_path):
    def swept(item_bytes):
        job = saxpy(bytes_moved=lambda c: item_bytes * c.x.size, flops=2006, flop_type="float32")
        return tk.sweep(job, block_size=[64, 2048], store=tmp_path / "rows")

    table = swept(12)
    assert table.status.tolist() == ["ok", "infeasible"]
    assert (table.bytes_per_s * table.time_us / 1e6)[0] == pytest.approx(12 * 1003)
    assert swept(12).iloc[:1].equals(table.iloc[:1])
    other = swept(6)
    assert other.bytes_per_s[0] / other.flops_per_s[0] == pytest.approx(3)
    assert limit_sentence(table.iloc[1]) == ""


@pytest.mark.skipif(wants_gpu(), reason="is about the emulator")
def test_an_emulated_row_has_no_share():
    x = np.ones(100, np.float32)
    for job in (tk.reduction(1000), tk.Function(lambda c: c.x.sum(), {"x": x}, bytes_moved=x.nbytes)):
        row = tk.measure(job)
        assert isnan(row.limit_share)
        assert limit_sentence(row) == "An emulated time is no share of a GPU's limit."
    with pytest.raises(RuntimeError, match="emulator has no limits"):
        tk.limits()


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"flops": 5}, "need each other"),
        ({"flops": 5, "flop_type": "fp32"}, "not one of 'float32'"),
        ({"bytes_moved": -1}, "at least 0"),
        ({"bytes_moved": "4 * n"}, "must be a finite number"),
        ({"bytes_moved": lambda c: float("nan")}, "must be a finite number"),
    ],
)
def test_a_bad_amount_is_refused(given, words, saxpy):
    with pytest.raises((TypeError, ValueError), match=words):
        tk.measure(saxpy(**given))


def test_limits_are_kept_by_device_and_driver_but_never_from_beside_another_process(tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLKIT_CACHE", str(tmp_path))
    lost_us, surveys = [2000], []
    timer = object.__new__(limits.GpuTimer)
    timer.watch = lambda time_us: Probe(time_us, lost_us[0], 0)

    def survey(runner, timer):
        surveys.append(timer)
        return LIMITS._replace(memory_bytes_per_s=limits.quietly(lambda: 3e12, timer))

    monkeypatch.setattr(limits, "measure_limits", survey)
    runner = SimpleNamespace(timer=timer, backend=MACHINE)
    worker = SimpleNamespace(machine=lambda: MACHINE, call=lambda request: request.answer(runner))

    def names(work):
        return [work.columns(Amounts(3e8, None, None, 3e8), 100, "warm", worker)["limit_name"] for _ in range(2)]

    assert (names(Work(3e8)), len(surveys), list(tmp_path.iterdir())) == (["not measured"] * 2, 1, [])
    with pytest.raises(Disturbed):
        worker.call(limits.DeviceLimits(MACHINE))
    lost_us[0] = 0
    assert (names(Work(3e8)), names(Work(3e8)), len(surveys)) == (["memory"] * 2, ["memory"] * 2, 3)
    assert limits.kept_limits(MACHINE) == LIMITS
    assert limits.kept_limits(MACHINE._replace(driver="driver 2")) is None


@pytest.mark.parametrize("kept", [None, LIMITS])
def test_a_stored_row_without_a_share_is_reused_until_the_limits_are_known(kept, saxpy, tmp_path, monkeypatch):
    session = Session(saxpy(bytes_moved=1), RunOptions(store=tmp_path / "rows"))
    (config,) = session.configs([{}])
    session.store.add(session.key_of(config), row_of(100, 1, limits=None, reason=""), 10)
    monkeypatch.setattr("toolkit.experiment.session.kept_limits", lambda machine: kept)
    assert (session.saved(config) is None) == (kept is not None)


@pytest.mark.gpu
@pytest.mark.alone
def test_the_kernels_that_find_the_limits_run(monkeypatch):
    runner = DeviceRunner(SimpleNamespace(enter=lambda phase: None), 0)
    monkeypatch.setattr(runner.backend, "cache_bytes", 2**16)
    for name, value in {"READ_BYTES": 2**16, "BLOCKS": 1, "ROUNDS": 1}.items():
        monkeypatch.setattr(limits, name, value)
    found = limits.measure_limits(runner, runner.timer)
    assert [size for size, _ in found.rereading][::15] == [2**13, 2**18]
    assert min(found.memory_bytes_per_s, found.flops_per_s["float32"], found.flops_per_s["float64"]) > 0

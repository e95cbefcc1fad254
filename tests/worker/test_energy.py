"""Energy, from made-up sensors and a model of a board."""

import random
import sys
from math import isnan
from statistics import linear_regression
from types import SimpleNamespace

import pytest

import toolkit as tk
from toolkit.experiment.session import store_key
from toolkit.runtime.choice import wants_gpu
from toolkit.runtime.gpu import Gpu
from toolkit.runtime.timing.sensors import Clocks, NvidiaSensors
from toolkit.worker.machine import Machine, Settings
from toolkit.worker.measuring import energy
from toolkit.worker.measuring.energy import Draw, Meter, NoSensor, open_sensors, watch_counter

# A board that always draws 100 W, counted as AMD SMI counts.
AMD_SMI = """
import time
class AmdSmiClkType: GFX, MEM = 0, 4
def amdsmi_init(): pass
def amdsmi_get_processor_handle_from_bdf(bus_id): return bus_id
def amdsmi_get_energy_count(device):
    return {"energy_accumulator": int(time.perf_counter() * 100e6 / 15.3), "counter_resolution": 15.3}
def amdsmi_get_clock_info(device, kind): return {"clk": "N/A" if kind else 2100}
"""


class Counter:
    """Moves ten times a second, and is slow to read. It is its own clock, and the event that its reader waits on."""

    def __init__(self, watts, seed=0):
        self.watts, self.chance = watts, random.Random(seed)
        self.now_s = self.chance.random()

    def wait(self, seconds):
        self.now_s += seconds

    def perf_counter(self):
        return self.now_s

    def joules(self):
        self.now_s += self.chance.uniform(0.00005, 0.005)
        return self.watts * (self.now_s // 0.1 * 0.1)


def test_power_is_read_between_the_counters_steps(monkeypatch):
    for seed in range(30):
        monkeypatch.setattr(energy, "time", counter := Counter(300, seed))
        edges = watch_counter(counter, counter, energy.LEAST_EDGES, energy.LEAST_WINDOW_S)
        assert linear_regression(*zip(*edges, strict=True)).slope == pytest.approx(300, rel=0.015)


def test_a_counter_that_stands_still_is_no_sensor(monkeypatch):
    monkeypatch.setattr(energy, "time", counter := Counter(0))
    with pytest.raises(NoSensor, match="does not move"):
        watch_counter(counter, counter, 1, 0)


class Board(Meter):
    """Python takes 6 µs over a launch, and the board draws 100 W while it waits for one."""

    def __init__(self):
        self.launches = []
        super().__init__(None, None, self.kernel(1000, 100), None)

    def kernel(self, time_us, watts):
        return lambda: self.launches.append((time_us, watts)) if time_us else None

    def draw(self, action, busy_us):
        self.launches.clear()
        action()
        working_us = sum(time_us for time_us, _ in self.launches)
        period_us = max(working_us, 6 * len(self.launches))
        microjoules = sum(time_us * watts for time_us, watts in self.launches) + 100 * (period_us - working_us)
        return Draw(microjoules / period_us, period_us, float(period_us > working_us), Clocks(1980, 2619))


@pytest.mark.parametrize("run_us", [2, 50, 5000])
@pytest.mark.parametrize("restoring_us", [0, 1, 40])
def test_neither_restoring_nor_waiting_for_python_counts(run_us, restoring_us):
    board = Board()
    found = board.columns(board.kernel(restoring_us, 300), restoring_us, board.kernel(run_us, 400), run_us)
    assert (found["joules"], found["watts"]) == pytest.approx((400e-6 * run_us, 400), rel=0.01)


def test_a_kernel_that_the_power_cap_slows_is_not_taken_to_have_waited():
    board = Board()
    assert board.columns(board.kernel(0, 0), 0, board.kernel(1200, 700), 1000)["joules"] == pytest.approx(0.84)


def test_energy_that_is_lost_in_the_restoring_is_not_given():
    board = Board()
    assert isnan(board.columns(board.kernel(500, 400), 500, board.kernel(2, 200), 2)["joules"])


def test_nvml_is_read_in_its_own_units(monkeypatch):
    library = SimpleNamespace(
        nvmlInit=lambda: None,
        nvmlDeviceGetHandleByPciBusId=bytes,
        nvmlDeviceGetTotalEnergyConsumption=lambda device: 2500,
        nvmlDeviceGetCurrentClocksEventReasons=lambda device: 0x04 | 0x40,
        nvmlDeviceGetClockInfo=lambda device, kind: {1: 1980, 2: 2619}[kind],
        NVML_CLOCK_SM=1,
        NVML_CLOCK_MEM=2,
    )
    monkeypatch.setitem(sys.modules, "pynvml", library)
    sensors = NvidiaSensors("0000:03:00.0")
    assert (sensors.joules(), sensors.clocks(), sensors.slowdown()) == (2.5, (1980, 2619), "heat")


@pytest.mark.parametrize(
    ("library", "words"),
    [(None, "pip install amdsmi"), (SimpleNamespace(amdsmi_init=lambda: 1 / 0), "no energy sensor")],
)
def test_a_missing_library_or_sensor_is_named(library, words, monkeypatch):
    monkeypatch.setitem(sys.modules, "amdsmi", library)
    backend = object.__new__(Gpu)
    backend.device, backend.bus_id = tk.spec("MI300X"), "0000:03:00.0"
    with pytest.raises(NoSensor, match=words):
        open_sensors(SimpleNamespace(backend=backend))


def test_energy_is_refused_where_it_cannot_be_measured(saxpy):
    with pytest.raises(ValueError, match="is for a Workload or a Function"):
        tk.measure(tk.Program(["true"]), energy=True)
    with pytest.raises(TypeError, match="True or False"):
        tk.sweep(saxpy(), energy=[1, 2])
    with pytest.raises(ValueError, match="Measure with energy=True"):
        tk.tune(saxpy(), 2, objective="joules")
    if not wants_gpu():
        with pytest.raises(RuntimeError, match="the emulator has none"):
            tk.measure(saxpy(), energy=True)


def test_a_metric_may_still_be_called_joules(saxpy):
    job = saxpy(metrics={"joules": lambda c: 1 / c.block_size})
    assert tk.best(tk.sweep(job, block_size=[64, 128]), objective="joules").block_size == 128


def test_a_stored_row_without_energy_does_not_stand_for_one_with_it(saxpy):
    job, machine = saxpy(), Machine("made up", "cuda", "", tk.spec("H100"))
    assert len({store_key(job, {"block_size": 64}, machine, Settings(1, energy=each)) for each in (False, True)}) == 2


@pytest.mark.gpu
def test_a_row_on_an_amd_gpu_has_its_energy_and_its_arrays_are_those_of_one_run(saxpy, backend, tmp_path, monkeypatch):
    if backend.device.vendor != "amd":
        pytest.skip("the made-up sensor is AMD's")
    (tmp_path / "amdsmi.py").write_text(AMD_SMI)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("TOOLKIT_TEST_SENSOR", "1")  # which starts a new worker
    job = saxpy(100, metrics={"total": lambda c: float(c.y.sum())})
    row = tk.measure(job, energy=True)
    assert (row.status, row.clock_mhz, isnan(row.memory_clock_mhz)) == ("ok", 2100, True)
    assert row.joules > 0 or "too small" in row.reason
    assert row.total == tk.measure(job).total
    with pytest.raises(ValueError, match="cannot be called watts"):
        tk.measure(saxpy(metrics={"watts": lambda c: 1}), energy=True)

"""Which samples are kept, on a model of a GPU whose processes take turns."""

import random
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

import toolkit as tk
from tests.neighbour import neighbour, spinner
from toolkit.runtime.timing.throttling import Throttling
from toolkit.runtime.timing.timers import Probe
from toolkit.worker.measuring import disturbance
from toolkit.worker.measuring.disturbance import Disturbed, Sampler, undisturbed


class SharedGpu:
    """Another process has it for the last `busy_us` of each `period_us`."""

    def __init__(self, kernel_us, busy_us, period_us, start_us=0):
        self.kernel_us, self.busy_us, self.period_us, self.now_us = kernel_us, busy_us, period_us, start_us
        self.probed_us, self.waits = 0, []

    def work(self, work_us):
        start_us, lost_us, longest_us = self.now_us, 0, 0
        while work_us > 1e-6:
            free_us = self.period_us - self.busy_us - self.now_us % self.period_us
            step_us = min(work_us, free_us) if free_us > 1e-6 else self.period_us - self.now_us % self.period_us
            self.now_us += step_us
            if free_us > 1e-6:
                work_us, longest_us = work_us - step_us, max(longest_us, step_us)
            else:
                lost_us += step_us
        return Probe(self.now_us - start_us, lost_us, longest_us)

    def sample(self, pause_us=0):
        is_saturated = self.period_us - self.busy_us <= 2000  # it takes every turn
        self.waits.append(self.busy_us if is_saturated else self.work(50).lost_us)
        self.work(pause_us)
        return self.work(self.kernel_us).passed_us + (0.7 if self.waits[-1] else 0)

    def take(self, count):
        return [self.sample() for _ in range(count)]

    def watch(self, time_us):
        self.probed_us += time_us
        return self.work(time_us)

    def kept(self, monkeypatch, agree=False):
        monkeypatch.setattr(disturbance, "time", SimpleNamespace(monotonic=lambda: self.now_us / 1e6))
        monkeypatch.setattr(disturbance, "random", random.Random(0))
        sampler = Sampler(self.take, self.sample, self.watch, lambda n: self.waits[-n:])
        return undisturbed(self.take(1 if agree else 5), sampler, agree)


def test_a_brief_pass_is_probed_only_if_it_had_to_wait(monkeypatch):
    quiet = SharedGpu(4000, 0, 10**9)
    assert (quiet.kept(monkeypatch, agree=True).times_us, quiet.probed_us) == ([4000], 0)
    with pytest.raises(Disturbed):
        SharedGpu(4000, 2000, 4000).kept(monkeypatch, agree=True)


@pytest.mark.parametrize("kernel_us", [3, 100, 4000])
def test_a_quiet_gpu_is_probed_only_for_a_long_kernel(kernel_us, monkeypatch):
    gpu = SharedGpu(kernel_us, 0, 10**9)
    assert gpu.kept(monkeypatch) == ([kernel_us] * 5, "")
    assert (gpu.probed_us > 0) == (kernel_us == 4000)


@pytest.mark.parametrize("busy_us", [300, 2400])
def test_beside_a_busy_process_a_time_is_right_or_refused(busy_us, monkeypatch, rng):
    refused = []
    for kernel_us in 10 ** rng.uniform(0.5, 5, 60):
        try:
            kept = SharedGpu(kernel_us, busy_us, busy_us + 2000, rng.uniform(0, 10**4)).kept(monkeypatch)
        except Disturbed as error:
            refused.append(str(error))
        else:
            assert sorted(kept.times_us)[len(kept.times_us) // 2] == pytest.approx(kernel_us, 0.03)
    assert refused
    assert all("another process had the GPU" in reason for reason in refused)


@pytest.mark.parametrize("busy_us", [500, 2400, 50_000])
def test_beside_a_light_process_there_is_a_time(busy_us, monkeypatch, rng):
    for kernel_us in 10 ** rng.uniform(0.5, 4.5, 60):
        kept = SharedGpu(kernel_us, busy_us, 20 * busy_us, rng.uniform(0, 20 * busy_us)).kept(monkeypatch)
        median_us = sorted(kept.times_us)[len(kept.times_us) // 2]
        assert median_us == pytest.approx(kernel_us, 0.06 if kept.note else 0.03)


@pytest.mark.parametrize(
    ("waits_us", "is_disturbed"),
    [([2, 1, 2, 1, 1, 23, 25], False), ([1, 1, 2, 1, 1, 343, 2], False), ([296, 317, 307, 119, 318, 307, 211], True)],
    ids=["quiet", "light", "busy"],
)
def test_waits_that_were_recorded_on_an_h100(waits_us, is_disturbed, monkeypatch):
    monkeypatch.setattr(disturbance, "PATIENCE_S", 0)
    gpu = Sampler(lambda count: [6.1] * count, None, lambda _: Probe(3000, 390, 2000), lambda _: waits_us)
    with pytest.raises(Disturbed) if is_disturbed else nullcontext():
        assert undisturbed([6.1] * 7, gpu).times_us == [6.1] * 7


@pytest.mark.parametrize(("active", "cause"), [(True, "heat"), (False, ""), ("N/A", "")])
def test_amd_smi_is_asked_about_heat_and_not_the_power_cap(active, cause, monkeypatch):
    library = SimpleNamespace(
        amdsmi_init=lambda: None,
        amdsmi_get_processor_handle_from_bdf=lambda bus_id: bus_id,
        amdsmi_get_violation_status=lambda device: {"active_socket_thrm": active, "active_ppt_pwr": True},
    )
    monkeypatch.setitem(sys.modules, "amdsmi", library)
    throttling = Throttling("amd", "0000:03:00.0")
    throttling._answer.result()
    assert throttling.cause() == cause
    library.amdsmi_get_violation_status = lambda device: 1 / 0
    assert throttling.cause() == ""


@pytest.mark.gpu
@pytest.mark.alone
def test_a_disturbed_row_cannot_win_and_is_measured_again(tmp_path):
    job, store = spinner(), tmp_path / "rows"
    with neighbour(20, 1):
        table = tk.sweep(job, rounds=[2 * 10**6], store=store)
    assert (table.status[0], table.time_us.isna().all()) == ("disturbed", True)
    with pytest.raises(ValueError, match="another process"):
        tk.best(table)
    assert tk.sweep(job, rounds=[2 * 10**6], store=store).reason[0] != table.reason[0]

"""A study's size follows the device that runs a row, whatever the caller's machine has."""

from types import SimpleNamespace

import cloudpickle
import pytest

import toolkit as tk
from toolkit.studies.openmp import study as openmp
from toolkit.studies.registry import EXHIBITS
from toolkit.worker.machine import Machine

SIZES = {
    "reduction": (2**15, 2**24),
    "openmp-loop": (2**14, 10**7),
    "openmp-reduction": (2**14, 10**7),
    "rccl": (2**14, 2**24),
    "scheduler-uneven": (400, 200_000),
    "scheduler-saxpy": (2**4, 2**15),
    "scheduler-sparse": (300, 100_000),
    "scheduler-tree": (2**8 - 1, 2**16 - 1),
    "scheduler-empty": (2000, 2**21),
    "overhead": (2**13, 2**20),
    "hash": (2 * 2000, 2 * 10**6),
    "hash-retrieval": (1000, 1000),
    "random-reads": (2000, 10**6),
}
MAKE = {exhibit.name: exhibit.make for exhibit in EXHIBITS}


def defaults_on(device, job):
    return job.with_defaults({}, Machine(device.name, "", "", device))


@pytest.mark.parametrize("name", MAKE)
def test_a_job_that_was_used_here_goes_to_a_cluster_and_takes_its_devices_size(name):
    job = MAKE[name]()
    job.planner.plan(defaults_on(tk.device(), job), tk.device())
    sent = cloudpickle.loads(cloudpickle.dumps(job))
    small, full = SIZES[name]
    devices = [tk.DeviceSpec("tiny", "gfx942", 4), tk.spec("MI308X", "CPX"), tk.spec("T4")]
    sizes = [sent.planner.size_of(defaults_on(device, sent), device) for device in devices]
    assert sizes == [(small,), (full,), (full,)]


@pytest.mark.parametrize("name", [name for name in MAKE if name.startswith(("reduction", "scheduler", "overhead"))])
def test_any_ordinary_gpu_gets_the_very_data_that_were_recorded(name):
    job, device = MAKE[name](), tk.spec("MI300X")
    recorded = tk.recorded(name).query("status == 'ok'")
    plan, problem = job.planner.plan(defaults_on(device, job), device), recorded.problem_knobs.iloc[0].split()
    assert job._problem_id(plan, problem) in set(recorded.problem_id)


def test_rows_of_other_data_stay_other_problems():
    jobs = [tk.scheduler(), tk.scheduler(spread=0.5), tk.scheduler("tree"), tk.reduction(), tk.reduction(99)]
    assert len({tk.measure(job).problem_id for job in jobs}) == len(jobs)


def test_the_openmp_sweep_asks_the_rules_about_the_clusters_device(monkeypatch):
    def session(job, options):
        return SimpleNamespace(machine=SimpleNamespace(gpu=tk.spec(options.client)))

    def sweep(job, points, **options):
        return openmp.pd.DataFrame(points)

    monkeypatch.setattr(openmp, "Session", session)
    monkeypatch.setattr(openmp, "sweep", sweep)
    table = tk.openmp_sweep(shapes=["spmd"], client="MI300X")
    assert table["items"].max() == 10**8
    assert 6 * 304 in set(table.blocks)


@pytest.mark.parametrize("make", [tk.reduction, lambda n: tk.overhead(iterations=n), lambda n: tk.scheduler(n=n)])
def test_a_bad_size_is_refused_at_once(make):
    with pytest.raises(ValueError, match="n=0"):
        make(0)

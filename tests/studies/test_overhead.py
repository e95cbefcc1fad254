import sys

import numpy as np
import pandas as pd
import pytest

import toolkit as tk
from toolkit.experiment.region_trace import RegionTrace
from toolkit.studies.overhead.study import expected_total


def test_the_expected_total_has_the_examples_mean():
    assert expected_total(10, 10**6) == pytest.approx(68.6e6, rel=0.002)
    assert expected_total(0, 10**6) == pytest.approx(-0.2e6, rel=0.02)


def test_every_way_of_sharing_gives_the_exact_total():
    # Enough iterations that some workers take several.
    job = tk.overhead(iterations=70 * tk.device().compute_units + 3)
    table = tk.sweep(job, SHARING=..., blocks_per_cu=[1, 32], wave_size=...)
    assert set(table.status) == {"ok"}, table.reason.tolist()
    assert tk.measure(tk.overhead(0, 999)).status == "ok"


@pytest.mark.parametrize("name", ["here", "H100", "MI300X", "RX 7900 XTX"])
def test_each_worker_has_several_iterations_at_every_grid(name):
    """With one each, an atomic for each worker would be an atomic for each iteration."""
    job, device = tk.overhead(), tk.device() if name == "here" else tk.spec(name)
    (iterations,) = job.planner.size_of(job.defaults, device)
    most_workers = max(job.knobs["blocks_per_cu"].values) * device.compute_units * 64
    assert iterations >= 2 * most_workers


@pytest.mark.emulator
def test_the_host_program_gives_the_exact_total():
    table = tk.sweep(tk.overhead_program(5, threads=3, iterations=999))
    assert table[["status", "checked", "backend"]].values.tolist() == [["ok", True, "program"]] * 4
    assert tk.overhead_program().command[1::2] == ["10", "50000"]


def test_a_trace_holds_every_task_and_a_full_buffer_says_what_it_dropped():
    job = tk.scheduler(n=3000)
    whole = tk.trace(job, capacity=4000, vcores_per_wgp=1)
    profile = whole.profile().set_index("path")
    assert (whole.dropped, profile.loc["worker > task", "count"]) == (0, 3000)
    assert profile.loc["worker", "count"] == whole.row.blocks
    assert 0 <= profile.loc["worker", "percent_self"] < 100
    cut = tk.trace(job, capacity=2, vcores_per_wgp=1)
    assert cut.dropped >= 3000 - 2 * cut.row.blocks
    assert f"dropped {cut.dropped}" in repr(cut)


def test_with_no_capacity_given_a_trace_finds_room_for_every_region():
    tasks = 300 * tk.device().multiprocessors  # so that some vcore has more than the first buffer holds
    traced = tk.trace(tk.task_scheduler("", {}, tasks=tasks), vcores_per_wgp=1)
    assert traced.dropped == 0
    assert traced.regions.region.value_counts()[["task", "worker"]].tolist() == [tasks, traced.row.blocks]


def test_a_buffer_stops_growing_at_its_limit(monkeypatch):
    vcores = tk.device().multiprocessors
    monkeypatch.setattr(sys.modules[tk.trace.__module__], "MOST_RECORDS", 300 * vcores)
    traced = tk.trace(tk.task_scheduler("", {}, tasks=400 * vcores), vcores_per_wgp=1)
    assert traced.row.TRACE_CAPACITY == 300
    assert traced.dropped == traced.dropped_by_worker.sum() >= 100 * vcores


def test_samples_on_the_device_see_the_lock():
    traced = tk.trace(tk.overhead(), "samples", SHARING="queue_lock", frequency_hz=20_000)
    assert set(traced.regions.duration_us) == {50}
    assert "worker > wait" in traced.profile().path.tolist()


@pytest.mark.emulator
def test_the_host_traces_and_samples():
    regions = tk.trace(tk.overhead_program(5, 2, 100, trace="regions"), SHARING="mutex").profile()
    assert dict(zip(regions.path, regions["count"], strict=True)) == {
        "worker": 2, "worker > task": 200, "worker > wait": 200, "worker > lock held": 200
    }  # fmt: skip
    samples = tk.trace(tk.overhead_program(25, 2, 1000, trace="samples"), "samples")
    assert set(samples.regions.duration_us) == {20_000}
    with pytest.raises(ValueError, match="trace='regions'"):
        tk.trace(tk.overhead_program(5, 2, 100))


@pytest.fixture
def made_up():
    """Worker 0 spends 10 µs in `worker`, with tasks of 1 and 3 µs inside."""
    buffer = np.zeros((2, 4, 2), np.uint64)
    buffer[0] = [(3, 0), (6000, 1000 << 24 | 0x45), (8000, 3000 << 24 | 0x45), (5000, 10_000 << 24 | 0x4)]
    return RegionTrace(buffer, 1000, False, ['my "region"'], pd.Series({"backend": "cuda", "device": "made up"}))


def test_the_profile_of_a_known_trace(made_up):
    assert made_up.profile().values.tolist() == [
        ["worker", 0, 1, 10, 10, 10, 10, 60],
        ['worker > my "region"', 1, 2, 4, 2, 1, 3, 100],
    ]


def test_perfettos_own_package_reads_the_file(made_up, tmp_path):
    protos = pytest.importorskip("perfetto.protos.perfetto.trace.perfetto_trace_pb2")
    made_up.save_perfetto(tmp_path / "trace")
    packets = protos.Trace.FromString((tmp_path / "trace").read_bytes()).packet
    tracks = {packet.track_descriptor.uuid: packet.track_descriptor.name for packet in packets}
    events = [(p.timestamp, p.track_event.type, p.track_event.name) for p in packets if p.HasField("track_event")]
    begin, end = protos.TrackEvent.TYPE_SLICE_BEGIN, protos.TrackEvent.TYPE_SLICE_END
    assert events == [
        *[(0, begin, "worker"), (1000, begin, 'my "region"'), (2000, end, "")],
        *[(3000, begin, 'my "region"'), (6000, end, ""), (10_000, end, "")],
    ]
    assert {tracks[p.track_event.track_uuid] for p in packets if p.HasField("track_event")} == {"worker 0"}

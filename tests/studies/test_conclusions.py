"""What notebooks 06 and 07 conclude is computed, and agrees with the recorded sweeps."""

import re
from pathlib import Path

import nbformat
import pytest

import toolkit as tk

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"


def rates_of(table, queue):
    rows = table.query(f"QUEUE == '{queue}' and wave_mode == 'native'")
    return rows.set_index("vcores_per_wgp").items_per_s


@pytest.mark.parametrize(
    ("work", "blames_the_queue"),
    [("sparse", True), ("saxpy", False), ("uneven", False), ("tree", True), ("empty", True)],
)
def test_the_vcore_count_is_the_shared_queues_and_the_reason_is_in_the_data(work, blames_the_queue):
    table = tk.recorded(f"scheduler-{work}", "H100")
    shared, stealing, text = rates_of(table, "shared"), rates_of(table, "stealing"), tk.conclusion(table)
    count = int(re.search(r"best at vcoresPerWgp (\d+)", text)[1])
    assert shared[count] == pytest.approx(shared.max(), rel=0.01)
    assert f"({132 * count:,} blocks)" in text
    assert float(re.search(r"is (\S+) times that rate", text)[1]) == pytest.approx(stealing.max() / shared.max(), 0.02)
    assert ("The one queue is the limit" in text) == blames_the_queue
    assert ("can hang" in text) == (count > 32)
    assert f"is {count} vcores" in tk.vcore_advice(table)


@pytest.mark.parametrize(
    ("time_of", "words"),
    [
        (lambda count: 1000 / count.clip(upper=32), "until no more vcores fit"),
        (lambda count: 1000 / count.clip(upper=4), "own work is the limit"),
        (lambda count: 100 + (count - 8).abs(), "The default of 16 takes 1.08 times as long"),
    ],
)
def test_the_vcore_conclusion_follows_another_gpus_times(time_of, words):
    table = tk.recorded("scheduler-saxpy", "H100")
    assert words in tk.conclusion(table.assign(time_us=time_of(table.vcores_per_wgp.astype(float))))


def test_the_vcore_conclusion_claims_no_more_than_was_swept():
    table = tk.recorded("scheduler-saxpy", "H100")
    assert "sweep QUEUE='stealing' too" in tk.conclusion(table.query("QUEUE == 'shared'"))
    assert "QUEUE='shared'" in tk.conclusion(table.query("QUEUE == 'stealing'"))
    assert "at the most tried" in tk.conclusion(table.query("vcores_per_wgp <= 4"))
    assert "emulated" in tk.conclusion(table.assign(backend="emulator"))


def test_both_ways_to_confirm_a_count_run_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("your_app").write_text('#!/bin/sh\necho "$HIPTHREADS_VCORES_PER_WGP" >> seen\n')
    Path("your_app").chmod(0o755)
    advice = tk.vcore_advice(tk.recorded("scheduler-uneven", "H100"))
    exec("\n".join(re.findall(r"(?m)^    (.*)", advice)), {"tk": tk})
    assert max(map(int, Path("seen").read_text().split())) <= 32  # the residency limit
    Path("seen").unlink()
    prose = "".join(cell.source for cell in nbformat.read(NOTEBOOKS / "06-vcore-scheduler.ipynb", 4).cells)
    exec(re.search(r"(?s)```python\n(.*?)```", prose)[1], {"tk": tk})
    assert set(Path("seen").read_text().split()) == {"1", "2", "4", "8", "16"}


@pytest.mark.parametrize(
    ("case", "plain", "clamped"),
    [
        (("gfx942", 304), 4864, 1216),
        (("gfx1100", 96), 768, 768),
        (("gfx942", 110, 6), 660, 330),
        (("gfx1100", 60, 23), 690, 660),
        (("gfx90a", 104, 16, 32), 1664, 832),
    ],
)
def test_the_vcore_chart_answers_for_any_cu_count(case, plain, clamped):
    chart, caption = tk.vcore_chart(*case)
    assert re.findall(r"launches (\S+) vcores", caption) == [f"{plain:,}", f"{clamped:,}"]
    assert {plain, clamped} <= set(chart.data.vcores)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (("gfx942", 0), "compute_units=0"),
        (("gfx942", 304, 10**6), "limit of 8,192"),
        (("gfx942", 304, 16, 0), "resident_blocks=0"),
        (("gfx90a", 104), "give resident_blocks"),
    ],
)
def test_the_vcore_chart_refuses_what_it_cannot_answer(case, message):
    with pytest.raises(ValueError, match=message):
        tk.vcore_chart(*case)


def ratios_at(grain):
    rows = tk.sharing_chart(tk.recorded("overhead", "H100"), grain)[0].data
    return rows.pivot(index="blocks_per_cu", columns="SHARING", values="times_as_long")


def test_the_recorded_ways_of_sharing_differ_at_every_grid():
    ratios = ratios_at(2)
    assert (ratios.atomic_per_iteration > 2 * ratios[["atomic_per_worker", "atomic_per_wave"]].max(axis=1)).all()
    assert (ratios.queue_lock > 2 * ratios.atomic_per_iteration).all()
    assert (ratios.spin_lock > 1.1 * ratios.queue_lock).all()
    assert tk.recorded("overhead", "H100").iterations_per_worker.min() > 7


def test_more_work_between_updates_makes_every_way_of_sharing_cost_less():
    assert (ratios_at(13) <= 1.02 * ratios_at(2)).all(axis=None)


@pytest.mark.parametrize("grain", [2, 10, 13])
def test_each_cost_is_that_of_the_launch_beside_it_and_free_means_within_5_percent(grain):
    table = tk.recorded("overhead", "H100")
    times = table.query(f"grain == {grain} and wave_size == 32").set_index(["SHARING", "blocks_per_cu"]).time_us
    lines = tk.conclusion(table, grain=grain).splitlines()[2:]
    for sharing, line in zip(tk.overhead().knobs["SHARING"].values[1:], lines, strict=True):
        ratios = times[sharing] / times["none"]
        figures = re.findall(r"([\d,.]+) \(blocks/CU (\d+)\)", line)
        assert [int(grid) for _, grid in figures] == [ratios.idxmin(), ratios.idxmax()]
        assert [float(text.replace(",", "")) for text, _ in figures] == pytest.approx(ratios.agg(["min", "max"]), 0.05)
        assert ("is free" in line) == (ratios.max() <= 1.05)


def test_a_disturbed_time_is_in_no_ratio_and_a_missing_grain_is_refused():
    table = tk.recorded("overhead", "H100")
    is_disturbed = (table.SHARING == "spin_lock") | ((table.SHARING == "none") & (table.blocks_per_cu == 16))
    text = tk.conclusion(table.assign(status=table.status.mask(is_disturbed, "disturbed")), grain=2)
    assert "The spin lock has no time" in text
    assert "blocks/CU 16" not in text
    with pytest.raises(ValueError, match="no row has grain=7: there are 2, 10, 13"):
        tk.sharing_chart(table, 7)


@pytest.mark.emulator
def test_the_host_times_its_ways_of_sharing_in_turn():
    table = tk.compare_sharing(2, threads=2, iterations=500)
    assert table.index.tolist() == ["none", "atomic_per_worker", "atomic_per_iteration", "mutex"]
    assert (table.rounds >= 8).all()
    assert table.checked.all()
    assert set(table.case) == {"n 2, threads 2, iterations for each 500"}


@pytest.mark.parametrize(("on", "sharing"), [("host", "mutex"), ("GPU", "atomic_per_wave")])
def test_tracing_has_a_cost_only_where_it_was_measured(on, sharing):
    table = tk.compare_tracing(sharing, 2, on)
    assert table.index.tolist() == ["off", "regions", "samples"]
    assert set(table.status) == {"ok"}, table.reason.tolist()
    assert table.ratio.isna().tolist() == (table.backend == "emulator").tolist()


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ((30, 2, 50_000), "too long"),
        ((10**6, 1, 1), "too long"),
        ((2, 5000, 1), "limit of 4,096"),
        ((2, 2, 0), "iterations=0"),
    ],
)
def test_a_comparison_that_would_take_too_long_is_refused_at_once(case, message):
    with pytest.raises(ValueError, match=message):
        tk.compare_sharing(*case)


@pytest.mark.parametrize("name", ["06-vcore-scheduler", "07-parallel-overhead"])
def test_no_line_of_code_is_cut_off_at_960_pixels(name):
    cells = nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4).cells
    lines = [line for cell in cells if cell.cell_type == "code" for line in cell.source.splitlines()]
    assert [line for line in lines if len(line) > 92] == []

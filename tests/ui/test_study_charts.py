"""Each study's chart draws and marks the right values."""

import pandas as pd
import pytest

import toolkit as tk
from toolkit.ui.style import CURRENT


def test_the_rings_are_on_the_kernel_as_given_even_between_the_plotted_values():
    chart, _ = tk.occupancy_chart(["MI300X"], block_size=256, registers=70, shared_bytes=1000)
    ringed = chart.data[chart.data.current]
    assert ringed[["resource", "value", "occupancy"]].values.tolist() == [
        ["block size (threads)", 256, 0.875],
        ["registers", 70, 0.875],
        ["LDS (bytes)", 1000, 0.875],
    ]
    by_registers = chart.data.query("resource == 'registers'").set_index("value").occupancy
    assert by_registers[[64, 72, 128]].tolist() == [1, 0.875, 0.5]


def test_only_rdna_takes_the_wave_size_and_only_amd_has_a_compilers_figure():
    _, caption = tk.occupancy_chart(["RX 7900 XTX", "H100"], 256, 32, wave_size=64)
    rdna, nvidia = caption.splitlines()
    assert "waves of 64" in rdna
    assert "the compiler says" in rdna
    assert "waves of 32" in nvidia
    assert "the compiler says" not in nvidia


def test_the_grid_chart_shows_the_old_cliff_and_only_the_devices_own_rules():
    old = tk.openmp_grid_chart("MI300X").data.query("rules == 'rocm-before'").set_index("items")
    assert old.loc[[9000, 9001], ["blocks", "block_size"]].values.tolist() == [[282, 32], [36, 256]]
    longest = tk.openmp_grid_chart("H100").data.query("items == 10**8")
    assert longest[["blocks", "block_size"]].values.tolist() == [[3200, 128]] * len(tk.OPENMP_RULES)


@pytest.mark.parametrize(
    ("reading", "cell"), [("native", [24.2, 128]), ("literal", [1, 512]), ("equal threads", [2, 512])]
)
def test_the_heat_map_outlines_a_rules_choice_under_the_reading_asked_for(reading, cell):
    chart = tk.openmp_heat_map(tk.recorded("openmp", "H100"), "scalar reduction", 10**7, reading)
    (outlined,) = [layer.data for layer in chart.layer if layer.mark.stroke == CURRENT]
    chosen = outlined[outlined.rules.str.contains("rocm-after")]
    assert chosen[["blocks_per_cu", "block_size"]].values.tolist() == [cell]


def test_the_heat_maps_cells_are_those_of_one_loop():
    table = tk.recorded("openmp", "H100")
    loop = table[(table["shape"] == "generic") & (table["items"] == 10**7) & (table.status == "ok")]
    cells = tk.openmp_heat_map(table, "generic", 10**7).layer[0].data
    assert sorted(cells.time_us) == sorted(loop.time_us)


def test_a_loop_that_the_sweep_lacks_is_refused():
    with pytest.raises(ValueError, match="no row has items=123"):
        tk.openmp_heat_map(tk.recorded("openmp", "H100"), "generic", 123)


def test_a_diagnosis_ranks_kernels_by_time_and_gives_each_its_own_first_finding():
    launches = pd.DataFrame(
        {"kernel": ["sound", "void idle"], "blocks": [24320, 4], "block_size": [256, 100], "time_us": [1.0, 9.0]}
    )
    chart = tk.diagnosis_chart(tk.diagnose(launches, "MI300X"))
    assert chart.data[["name", "time_us", "finding", "verdict"]].values.tolist() == [
        ["1. idle", 9, "300 of 304 CUs get no block", "something to try"],
        ["2. sound", 1, "", "unknown"],
    ]


def test_a_live_chart_prints_neither_its_data_nor_its_specification():
    assert repr(tk.LiveChart()) == "<LiveChart with no chart>"
    assert repr(tk.show(tk.curve(pd.DataFrame({"x": [1, 2, 3], "y": 1.0}), "x", "y"))) == "<LiveChart of 3 rows>"


def test_the_caption_names_the_limiter_and_counts_per_cu_on_every_amd_gpu():
    _, caption = tk.occupancy_chart(["MI300X", "RX 7900 XTX"], 256, 32, shared_bytes=40_000)
    cdna, rdna = caption.splitlines()
    assert "1 block per CU, 12%, limited by shared memory" in cdna
    assert "1.5 blocks per CU (3 per WGP of two CUs)" in rdna

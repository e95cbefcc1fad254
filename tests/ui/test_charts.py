import pandas as pd
import pytest

import toolkit as tk


def drawn(chart):
    """The text of the chart as Vega draws it."""
    return pytest.importorskip("vl_convert").vegalite_to_svg(chart.to_dict())


def test_two_gpus_compare_in_one_chart_without_emulated_times():
    h100 = tk.recorded("reduction")
    tables = [h100, h100.assign(device="<b>other</b>"), h100.assign(device="CPU emulator", backend="emulator")]
    chart = tk.curve(pd.concat(tables), "blocks_per_cu")
    assert chart.data.groupby("device").time_us.min().tolist() == [h100.time_us.min()] * 2
    assert "Recorded on &lt;b&gt;other&lt;/b&gt;" in drawn(chart)


def test_a_heat_map_needs_one_row_for_each_cell():
    table = tk.recorded("reduction")
    with pytest.raises(ValueError, match="one value of wave_size"):
        tk.heat_map(table, "blocks_per_cu", "block_size")
    assert "do not predict native hardware" in drawn(
        tk.heat_map(table.query("wave_size == 64"), "blocks_per_cu", "block_size")
    )


def test_live_keeps_its_view_while_only_data_changes_and_shows_errors():
    widget = tk.live(lambda registers: tk.occupancy_chart(["MI300X", "H100"], 256, registers), registers=[32, 72, -1])
    before = dict(widget.chart.state)
    widget.controls["registers"].value = 72
    widget.wait()
    assert widget.chart.state["spec"] == before["spec"]
    assert widget.chart.state["datasets"] != before["datasets"]
    assert "8 fewer VGPRs" in widget.message.value
    widget.controls["registers"].value = -1
    widget.wait()
    assert "ValueError: registers=-1" in widget.message.value


def test_kernel_names_stay_text_in_a_diagnosis():
    launches = pd.DataFrame({"kernel": ["<script>f<a, b>"], "blocks": [1], "block_size": [64]})
    assert "&lt;script&gt;f&lt;a, b&gt;" in drawn(tk.diagnosis_chart(tk.diagnose(launches, "MI300X")))


@pytest.mark.parametrize("name", ["a.b", "t:us", "x[0]", "it's"])
def test_a_column_may_have_any_name(name):
    table = tk.recorded("reduction", "NVIDIA H100 80GB HBM3").query("wave_size == 32")
    table = table.assign(**{name: table.time_us * 0 + 777, f"by {name}": table.block_size})
    assert drawn(tk.heat_map(table, "blocks_per_cu", f"by {name}", name)).count(">777<") >= len(table)
    assert ": 777" in drawn(tk.curve(table, "blocks_per_cu", name, f"by {name}"))


def test_a_table_of_a_helper_can_be_a_heat_map():
    table = tk.tabulate(tk.occupancy, device="MI300X", block_size=[64, 256], registers=[32, 256])
    svg = drawn(tk.heat_map(table, "block_size", "registers", "fraction"))
    assert (svg.count(">0.25<") >= 2, "best" in svg) == (True, False)

import json
import re

import altair as alt
import pandas as pd
import pytest

import toolkit as tk
from toolkit.ui.style import FAILED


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


@pytest.mark.parametrize("name", ["a.b", "t:us", "x[0]", "it's", "count"])
def test_a_column_may_have_any_name(name):
    table = tk.recorded("reduction", "NVIDIA H100 80GB HBM3").query("wave_size == 32")
    table = table.assign(**{name: table.time_us * 0 + 777, f"by {name}": table.block_size})
    assert drawn(tk.heat_map(table, "blocks_per_cu", f"by {name}", name)).count(">777<") >= len(table)
    assert ": 777" in drawn(tk.curve(table, "blocks_per_cu", name, f"by {name}"))


def test_a_table_of_a_helper_can_be_a_heat_map():
    table = tk.tabulate(tk.occupancy, device="MI300X", block_size=[64, 256], registers=[32, 256])
    svg = drawn(tk.heat_map(table, "block_size", "registers", "fraction"))
    assert (svg.count(">0.25<") >= 2, "best" in svg) == (True, False)


def test_lines_may_be_told_apart_by_a_column_named_count():
    table = pd.DataFrame({"x": [1, 2, 1, 2], "y": [1, 2, 3, 4], "count": list("aabb")})
    assert len(re.findall(r'line mark"[^>]*stroke="#', drawn(tk.curve(table, "x", "y", "count")))) == 2


def test_a_rules_chart_draws_no_threshold_that_changes_nothing():
    cases = tk.recorded("rccl", "H100").query("wave_size == 32 and block_size == 256")
    rule = tk.fit_rule(cases, by=["message_kib", "channels"])
    assert "channels &lt;= 88" in drawn(tk.rule_chart(rule, "channels", message_kib=4096))
    assert "throughout: UNROLL=8" in drawn(tk.rule_chart(rule, "channels", message_kib=65536))


def with_failures():
    """Every launch of 2 blocks/CU is wrong, and quick."""
    table = tk.recorded("reduction", "H100").query("wave_size == 32")
    is_wrong = (table.blocks_per_cu == 2).fillna(False).astype(bool)
    return table.assign(status=table.status.mask(is_wrong, "wrong"), time_us=table.time_us.mask(is_wrong, 0.1))


def crosses(chart):
    (layer,) = (each for each in chart.layer if each.to_dict()["mark"].get("color") == FAILED)
    return layer.data


def test_a_failed_point_is_a_cross_and_has_no_time():
    table = with_failures()
    sizes = table.block_size.nunique()
    lines, cells = tk.curve(table, "blocks_per_cu", by="block_size"), tk.heat_map(table, "blocks_per_cu", "block_size")
    for chart, timed in ((lines, lines.data), (cells, cells.layer[0].data)):
        assert timed.time_us.min() > 1
        assert crosses(chart).blocks_per_cu.astype(int).tolist() == [2] * sizes
        assert f"has no result: {sizes} wrong" in drawn(chart)


def test_a_point_with_one_good_row_is_no_failure_and_a_table_of_failures_draws():
    table = with_failures()
    assert "no result" not in drawn(tk.curve(table, "block_size"))
    table = table.assign(status="crashed", time_us=float("nan"))
    assert len(crosses(tk.curve(table, "block_size"))) == table.block_size.nunique()
    assert "No row is ok" in drawn(tk.heat_map(table, "blocks_per_cu", "block_size"))
    assert "crashed" in drawn(tk.curve(table, "blocks_per_cu"))


def test_ticks_that_would_run_together_are_hidden_or_turned():
    values = [1, 2, 76, 80, 96, 128, 4096]
    svg = drawn(tk.curve(pd.DataFrame({"x": values, "y": 0.5}), "x", "y"))
    assert re.findall(r'opacity="1">(76|80|96)<', svg) == ["76"]
    cells = pd.DataFrame({"x": range(100_000, 100_030), "y": 1, "z": 522.893612017})
    svg = drawn(tk.heat_map(cells, "x", "y", "z"))
    assert (svg.count("rotate(270)") >= 30, ">522.89" in svg) == (True, False)


@pytest.mark.parametrize("names", ["cab", "abc"])
def test_lines_that_coincide_are_drawn_each_thinner_than_the_last_and_keep_their_legend(names):
    table = pd.DataFrame([(name, x, x) for name in names for x in (1, 2, 3)], columns=["name", "x", "y"])
    svg = drawn(tk.curve(table, "x", "y", "name"))
    assert all(f">{name}<" in svg for name in names)
    widths = re.findall(r'line mark[^>]*stroke-width="([\d.]+)"', svg)
    assert list(map(float, widths)) == [6.5, 4, 1.5]


def test_a_table_may_have_the_name_of_one_of_its_fields():
    chart = alt.Chart(alt.NamedData("waves"), datasets={"waves": [{"waves": 3}]}).mark_bar().encode(x="waves:Q")
    shown = tk.show(chart)
    assert json.loads(shown.state["spec"])["encoding"]["x"]["field"] == "waves"
    assert shown.datasets == {"waves": [{"waves": 3}]}
    assert next(iter(tk.show(tk.curve(tk.recorded("reduction"), "blocks_per_cu")).datasets)).startswith("table")

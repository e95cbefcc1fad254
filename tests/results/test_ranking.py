"""The one ranking rule, through each thing that uses it."""

import json

import numpy as np
import pandas as pd
import pytest

import toolkit as tk
from toolkit.ui.style import BEST

FILL = "__global__ void k(float* y, int n) { for (int i = threadIdx.x; i < n; i += blockDim.x) y[i] = i; }"


def filling(n, source=FILL, **more):
    count = n if callable(n) else lambda c: n
    parts = {"y": lambda c: tk.Scratch(count(c)), "n": n}
    return tk.Workload(source, "k", parts, size=1, expect={"y": lambda c: np.arange(c.n)}, **more)


def scores(**more):
    """The score is highest at A=2, B=3, which is also the slowest."""
    script = "[ $A$B = 23 ] && sleep 0.05; echo score $((A * B))"
    return tk.sweep(tk.Program(["sh", "-c", script], figure=r"score (\d+)", repeats=1, **more), A=[1, 2], B=[1, 3])


def outlined(chart):
    (layer,) = (each for each in chart.layer if each.to_dict()["mark"].get("stroke") == BEST)
    return sorted(layer.data.values.tolist())


def test_several_problems_need_one_chosen():
    table = tk.recorded("rccl")
    for rank in (tk.best, tk.leaders, tk.advice):
        with pytest.raises(ValueError, match=r"several problems.*message_kib=65536"):
            rank(pd.concat([table, table]).query("UNROLL > 1")[table.columns[::-1]])
    largest = table.query("message_kib == 65536")
    assert tk.best(table, message_kib=65536).time_us == largest.time_us.min()
    assert "with message_kib=65536" in tk.advice(table, message_kib=65536)
    with pytest.raises(ValueError, match="there are 256, 4096, 65536"):
        tk.best(table, message_kib=5)
    with pytest.raises(ValueError, match="Did you mean message_kib"):
        tk.best(table, message_kb=256)


def test_a_macro_that_the_answer_follows_is_a_problem_knob():
    source = FILL.replace("i < n", "i < N").replace("= i;", "= i + 0 * PAD;")
    table = tk.sweep(filling(lambda c: c.N, source), N=[8, 64], PAD=[0, 1])
    with pytest.raises(ValueError, match="N=64"):
        tk.best(table)
    assert (tk.best(table, N=64).N, table.problem_id.nunique()) == (64, 2)


def test_data_that_is_padded_for_the_tuning_is_one_problem():
    source = "__global__ void k(float* y, const float* x) { *y = x[0] + x[PAD]; }"
    args = {"y": tk.Scratch(1), "x": lambda c: np.ones(c.PAD + 1, "f")}
    table = tk.sweep(tk.Workload(source, "k", args, size=1, expect={"y": 2}), PAD=[1, 2], block_size=1)
    assert tk.best(table).status == "ok"


@pytest.mark.parametrize(
    ("later", "column"),
    [
        (lambda: filling(640), "problem_id"),
        (lambda: filling(64, FILL + "// edited"), "version_id"),
        (lambda: filling(64, FILL.replace("= i;", "= 7;")), "version_id"),
        (lambda: filling(64, check=lambda c: False), "version_id"),
    ],
    ids=["size", "edited", "broken", "stricter"],
)
def test_an_older_run_in_the_store_cannot_win(later, column, tmp_path):
    store = tmp_path / "rows"
    old, new = (tk.sweep(job, block_size=[32, 64], store=store) for job in (filling(64), later()))
    with pytest.raises(ValueError, match=f"{column}='{new[column][0]}'"):
        tk.best(tk.load(store))
    assert tk.best(tk.load(store), **{column: old[column][0]}).time_us == old.time_us.min()


def test_two_kernels_for_one_problem_compete():
    tables = [tk.sweep(filling(64, FILL + f"// {name}", title=name), block_size=[64]) for name in "ab"]
    assert tk.best(pd.concat(tables)).time_us == min(table.time_us[0] for table in tables)


def test_any_column_can_be_the_objective():
    table = (
        tk.recorded("reduction").query("status == 'ok'").assign(joules=lambda rows: np.arange(len(rows), 0, -1.0) ** 3)
    )
    assert tk.best(table, objective="joules").joules == 1
    assert tk.best(table, objective="joules", goal="max").joules == len(table) ** 3
    assert tk.best(table, objective="items_per_s").time_us == table.time_us.min()
    assert tk.advice(table, objective="joules").startswith(table.launch.iloc[-1])
    with pytest.raises(ValueError, match="Did you mean joules"):
        tk.best(table, objective="joule")
    with pytest.raises(TypeError, match="numbers"):
        tk.best(table, objective="launch")


def test_ties_are_those_within_noise():
    table = tk.recorded("reduction")[:4].assign(time_us=[103, 100, 100.9, 150], noise=[0, 0, 0, 0.5])
    assert tk.leaders(table).time_us.tolist() == [100, 100.9, 150]
    assert tk.best(table.assign(status=["ok", "disturbed", "wrong", "ok"])).time_us == 103


def test_tune_searches_each_problem_towards_the_goal():
    job = filling(lambda c: c.N, knobs={"N": tk.Knob([8, 9, 4000], macro=False)}, metrics={"m": lambda c: c.block_size})
    table = tk.tune(job, 45, objective="m", goal="max", N=..., block_size=range(1, 201))
    assert table.N.value_counts().tolist() == [15] * 3
    assert table.groupby("N").m.max().min() >= 195


@pytest.mark.parametrize(("goal", "cell", "line"), [("max", [2, 3], [3, 6]), ("min", [1, 1], [1, 2])])
def test_charts_follow_a_programs_goal(goal, cell, line):
    table = scores(goal=goal)
    assert outlined(tk.heat_map(table, "A", "B")) == [cell]
    assert tk.curve(table, "A").data.figure.tolist() == line
    assert tk.knobs_of(tk.best(table)) == dict(zip("AB", cell, strict=True))


def test_charts_take_each_problem_by_itself():
    table = tk.recorded("rccl").query("wave_size == 32")
    drawn = tk.curve(table, "UNROLL").data
    assert sorted(drawn.time_us) == sorted(table.groupby(["UNROLL", "message_kib"]).time_us.min())
    cells = table.query("channels == 80 and block_size == 256")
    winners = cells.sort_values("time_us", kind="stable").drop_duplicates("message_kib")[["message_kib", "UNROLL"]]
    assert outlined(tk.heat_map(cells, "message_kib", "UNROLL")) == sorted(winners.values.tolist())


def test_the_explorers_best_is_of_the_current_problem():
    explorer = tk.explore(tk.Program(["sh", "-c", "echo $((N * T))"], figure=r"(\d+)", unit="ms", knobs={
        "N": tk.Knob([1, 10], macro=False), "T": [3, 2]}))  # fmt: skip
    explorer.sweep("T")
    explorer.wait()
    explorer.controls["N"].value = 10
    explorer.wait()
    assert json.loads(explorer.chart.state["datasets"])["best"] == [{"y": 30_000}]


def test_a_rows_knobs_repeat_its_launch(saxpy):
    table = tk.sweep(saxpy(), [{"blocks_per_cu": 2}, {"blocks": 3}, {"block_size": 64}, {"blocks_per_cu": None}])
    for _, row in table.iterrows():
        assert tk.measure(saxpy(), **tk.knobs_of(row)).launch == row.launch


def test_a_table_that_went_through_a_csv_ranks_as_it_did(tmp_path):
    table = tk.recorded("openmp-loop").query("MODE == 'spmd'")
    table.to_csv(tmp_path / "table.csv", index=False)
    back = pd.read_csv(tmp_path / "table.csv")
    assert repr(tk.knobs_of(tk.best(back, items=10**7))) == repr(tk.knobs_of(tk.best(table, items=10**7)))
    assert tk.advice(back, items=10**7) == tk.advice(table, items=10**7)
    assert tk.advice(tk.fit_rule(back)) == tk.advice(tk.fit_rule(table))


def test_ranking_names_the_columns_that_a_table_lacks():
    with pytest.raises(ValueError, match="lacks status, backend, reason"):
        tk.best(tk.recorded("reduction")[["block_size", "time_us"]])

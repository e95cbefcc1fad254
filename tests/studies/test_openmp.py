import pandas as pd
import pytest

import toolkit as tk


def one_per_cu(device, mode, trip_count, reduction_bytes):
    return device.compute_units, 96


def test_every_shape_is_right_at_awkward_lengths_and_both_wave_sizes():
    knobs = {"items": [1, 255, 15_001], "block_size": [32, 192], "wave_size": ..., "blocks": [3, None]}
    table = tk.sweep(tk.openmp_loop(), MODE=..., **knobs)
    lone_warp = (table.wave_mode == "paired") & (table.block_size == 32)
    uncovered = (table.MODE == "no_loop") & (table.blocks * table.block_size < table["items"])
    assert (table.status == "ok").tolist() == (~lone_warp & ~uncovered).tolist()
    table = tk.sweep(tk.openmp_reduction(), PAYLOAD_BYTES=..., **knobs | {"blocks": [1, 7]})
    assert set(table.status[(table.wave_mode != "paired") | (table.block_size > 32)]) == {"ok"}


def test_on_nvidia_amds_rules_are_read_both_ways():
    table = tk.openmp_choices("H100", [10**7], ["scalar reduction"]).query("rules == 'rocm-after'")
    threads_per_cu = dict(zip(table.reading, table.blocks * table.block_size / 132, strict=True))
    assert threads_per_cu == {"literal": 512, "equal threads": 1024, "native": 3200 * 128 / 132}
    assert set(tk.openmp_choices("MI300X", [100]).reading) == {"native"}


def test_a_users_rule_is_scored_like_the_others():
    rules = {"mine": one_per_cu}
    table = tk.openmp_sweep([700], ["generic", "large reduction"], rules)
    losses = tk.openmp_losses(table, rules)
    assert set(losses.rules) == {*tk.OPENMP_RULES, "mine"}
    assert (losses.loss >= 0).all()
    mine = losses.query("rules == 'mine' and shape == 'generic'").iloc[0]
    generic = table[table["shape"] == "generic"]
    assert mine.loss == pytest.approx(generic[generic.block_size == 96].time_us.item() / generic.time_us.min() - 1)


def test_a_loss_is_against_the_best_ok_grid_of_the_same_shape_and_length():
    rows = [
        ("spmd", 1000, 96, 3.0, "ok"),
        ("spmd", 1000, 64, 2.0, "ok"),
        ("spmd", 1000, 32, 0.1, "wrong"),
        ("spmd", 10**6, 96, 50.0, "ok"),
        ("spmd", 10**6, 64, 40.0, "ok"),
        ("generic", 1000, 96, 8.0, "ok"),
        ("generic", 1000, 64, 9.0, "ok"),
    ]
    table = pd.DataFrame(rows, columns=["shape", "items", "block_size", "time_us", "status"])
    table = table.assign(blocks=304, device="MI300X", arch="gfx942", compute_units=304)
    mine = tk.openmp_losses(table, {"mine": one_per_cu}).query("rules == 'mine'")
    assert mine[["shape", "items", "loss"]].values.tolist() == [
        ["spmd", 1000, 0.5],
        ["spmd", 10**6, 0.25],
        ["generic", 1000, 0],
    ]

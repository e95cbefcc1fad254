"""The charts that take a user's own numbers answer for those numbers, or refuse them."""

import numpy as np
import pytest

import toolkit as tk
from toolkit.ui.style import BEST, CURRENT


def words(chart):
    return dict(zip(chart.data.name, chart.data.words, strict=True))


def test_the_block_size_chart_counts_agprs_and_says_when_nothing_can_launch():
    chart, caption = tk.block_size_chart("MI300X", 128, agprs=128)
    assert chart.data.query("block_size == 256").waves_per_simd.tolist() == [2, 2]
    assert "2 blocks per CU (25% occupancy)" in caption
    assert "No block can launch" in tk.block_size_chart("MI300X", 32, shared_bytes=65537)[1]
    assert set(tk.block_size_chart("H100", 97)[0].data.waves) == {"whole blocks give"}


def test_one_loop_has_a_bar_for_each_rule_set_and_the_reasons_of_one():
    chart, caption = tk.openmp_choice_chart("MI300X", 20_000, "generic-spmd", rules="llvm")
    assert list(words(chart)) == list(tk.OPENMP_RULES)
    assert words(chart)["llvm"] == "1,216 x 256 threads (4/CU)"
    assert words(chart)["rocm-after"] == "7,296 x 64 threads (24/CU)"
    assert all(step in caption for step in tk.openmp_grid("MI300X", "llvm", "generic-spmd", 20_000, env={}).steps)


def test_a_loop_takes_a_cu_count_and_clauses():
    assert words(tk.openmp_choice_chart("MI300X", 10**7, compute_units=97)[0])["llvm"] == "388 x 256 threads (4/CU)"
    chart, _ = tk.openmp_choice_chart("MI300X", 10**7, num_teams=608, thread_limit=128)
    assert set(words(chart).values()) == {"608 x 128 threads (2/CU)"}


def test_one_rule_sets_refusal_leaves_the_others():
    case = {"device": "RX 7900 XTX", "trip_count": 10**7, "shape": "scalar reduction", "thread_limit": 1024}
    assert "refused" in words(tk.openmp_choice_chart(**case)[0])["rocm-before"]
    with pytest.raises(ValueError, match="would launch 0 blocks"):
        tk.openmp_choice_chart(**case, rules="rocm-before")


def test_the_rccl_heat_map_outlines_each_columns_best_and_explains_the_choice():
    table = tk.recorded("rccl", "H100")
    chart = tk.rccl_heat_map(table, 4096, "pr1302")
    outlined = {layer.mark.stroke: layer.data for layer in chart.layer if layer.mark.stroke in (BEST, CURRENT)}
    rows = table.query("wave_size == 32 and message_kib == 4096 and block_size == 256")
    assert sorted(rows.merge(outlined[BEST]).time_us) == sorted(rows.groupby("channels").time_us.min())
    assert outlined[CURRENT].set_index("channels").UNROLL[[96, 128]].tolist() == [4, 2]
    assert "unrolls by 4 up to 96 CUs" in chart.title.subtitle[-1]


def test_an_rccl_case_that_was_not_swept_names_the_one_that_stands_in():
    table = tk.recorded("rccl", "H100")
    chart, caption = tk.rccl_choice_chart(table, 90, 20_000)
    assert chart.title.text == "96 channels of 256 threads, and a message of 65,536 KiB"
    assert "nothing nearer to 90 channels and 20,000 KiB" in chart.title.subtitle[-1]
    assert words(chart)["unroll 4"].endswith("picked by pr1302, review")
    assert "review: unroll 4: 90 CUs is at most 96; 90 channels" in caption
    assert "nearer" not in tk.rccl_choice_chart(table, 304, 4096)[0].title.subtitle[-1]


def test_probes_are_of_the_users_own_keys_and_say_when_buckets_grow():
    keys = np.repeat(np.arange(500) * 2**33, 2)
    chart, caption = tk.probe_chart(keys, 0.6, "int64")
    assert caption.startswith("500 keys in")
    assert "grow" not in caption
    assert chart.data.groupby("queries").proportion.sum().tolist() == pytest.approx([1, 1])
    assert "128 bytes, with 8 slots: at this load buckets grow from 64" in tk.probe_chart(keys, 0.61, "int64")[1]


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: tk.block_size_chart("H100", 32, agprs=8), "agprs=8"),
        (lambda: tk.block_size_chart("MI300X", 9.5), "registers=9.5"),
        (lambda: tk.openmp_choice_chart("MI300X", 0), "trip_count=0"),
        (lambda: tk.openmp_choice_chart("MI300X", 10**30), "above the limit"),
        (lambda: tk.openmp_choice_chart("MI300X", 100, compute_units=0), "compute_units=0"),
        (lambda: tk.openmp_choice_chart("MI300X", 100, num_teams=-1), "num_teams=-1"),
        (lambda: tk.rccl_heat_map(tk.recorded("rccl"), 1000), "message_kib=1000: there are 256"),
        (lambda: tk.rccl_choice_chart(tk.recorded("rccl"), 80, 0), "message_kib=0"),
        (lambda: tk.rccl_choice_chart(tk.recorded("rccl"), 2.5, 256), "compute_units=2.5"),
        (lambda: tk.lookup_chart(tk.recorded("hash"), tk.recorded("random-reads"), 10**6, 0.6), "load_factor=0.6"),
        (lambda: tk.probe_chart(10**9), "keys=1000000000 is above the limit"),
        (lambda: tk.probe_chart(100, 1e-9), "at least 0.05"),
        (lambda: tk.probe_chart(100, 1), "at most 0.95"),
        (lambda: tk.probe_chart(100, stride=2**30), "do not fit int32"),
        (lambda: tk.probe_chart([2**40]), "outside int32"),
    ],
)
def test_a_number_that_cannot_be_used_is_refused(draw, message):
    with pytest.raises((ValueError, TypeError), match=message):
        draw()


def test_the_explorer_says_how_many_keys_ran():
    explorer = tk.explore(tk.hash_lookups())
    explorer.controls["table_keys"].box.value = "20,000,000"
    explorer.wait()
    assert "✓" in explorer.message.value
    assert ("2,000 keys ran, not 20,000,000" in explorer.message.value) == tk.device().is_small
    explorer.close()

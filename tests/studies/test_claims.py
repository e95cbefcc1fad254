"""What notebooks 02, 04, 05 and 08 say in words, against the rules and the H100's recordings."""

import pytest

import toolkit as tk


def test_the_compiler_says_7_where_whole_blocks_give_4():
    chart, _ = tk.block_size_chart("MI300X", 72)
    assert chart.data.query("block_size == 1024").waves_per_simd.tolist() == [7, 4]


@pytest.mark.parametrize(("block_size", "kept"), [(256, 7 / 8), (1024, 1 / 2)])
def test_a_65th_register_costs_large_blocks_more(block_size, kept):
    assert [tk.occupancy("MI300X", block_size, registers).fraction for registers in (64, 65)] == [1, kept]


def test_short_loops_take_a_microsecond_or_two():
    shortest = tk.recorded("openmp", "H100").query("items == 100").groupby("shape").time_us.min()
    assert shortest.drop(["scalar reduction", "large reduction"]).between(0.9, 2).all()


@pytest.mark.parametrize(
    ("rules", "threshold", "listed"),
    [
        ("before", 80, [20, 38, 80]),
        ("pr1302", 96, [20, 24, 38, 80, 96]),
        ("review", 96, range(1, 128)),
        ("current", 80, range(1, 128)),
    ],
)
def test_the_table_of_rccls_versions(rules, threshold, listed):
    for cus in range(1, 305):
        tuning = tk.rccl_tuning(tk.DeviceSpec("part", "gfx942", cus), rules, env={})
        assert tuning[:2] == (4 if cus <= threshold else 2, cus if cus in listed else 128)
    assert f"by 4 up to {threshold} CUs" in tk.rccl_heat_map(tk.recorded("rccl"), 256, rules).title.subtitle[-1]


def test_a_deep_unroll_gains_most_with_few_channels_and_a_long_message():
    table = tk.recorded("rccl", "H100").query("wave_mode == 'native' and block_size == 256")
    times_us = table.pivot(index=["message_kib", "channels"], columns="UNROLL", values="time_us")
    gains = times_us[1] / times_us[8]
    assert gains.idxmax() == (65536, 20)
    assert (gains[256] < 1).mean() > 0.5
    assert times_us.loc[256].stack().between(1.4, 2.4).all()


def test_look_ups_slow_down_beyond_the_cache_and_are_then_near_the_limit():
    lookups = tk.recorded("hash", "H100").query("wave_mode == 'native'")
    rates = lookups.pivot_table("billion_keys_per_s", ["table_keys", "queries"], "load_factor", "max")
    limits = tk.recorded("random-reads", "H100").groupby("table_keys").billion_keys_per_s.max()
    assert limits.idxmax() == rates[0.5].idxmax()[0] == 10**6
    largest = rates.loc[2 * 10**7]
    assert (largest[0.5] / limits[2 * 10**7]).between(0.9, 1).all()
    assert (largest.diff(axis=1).iloc[:, 1:] < 0).all(axis=None)


def test_most_misses_end_at_once_and_hits_shorten_where_buckets_double():
    def first_bucket_shares(load_factor):
        return tk.probe_chart(20_000, load_factor)[0].data.query("buckets_read == 1").set_index("queries").proportion

    shares = {load_factor: first_bucket_shares(load_factor) for load_factor in (0.6, 0.7, 0.95)}
    assert all(each.misses > 0.5 for each in shares.values())
    assert shares[0.95].hits < shares[0.6].hits < shares[0.7].hits

import pandas as pd
import pytest

import toolkit as tk


def diagnosed(device="MI300X", **launch):
    usual = {"kernel": "k", "blocks": 304 * 80, "block_size": 256, "time_us": 1.0, "registers": 32, "shared_bytes": 0}
    return tk.diagnose(pd.DataFrame([usual | launch]), device).iloc[0]


@pytest.mark.parametrize(
    ("launch", "finding", "advice"),
    [
        ({}, "", "looks sound"),
        ({"blocks": 152}, "152 of 304 CUs get no block", "use blocks of 128 threads"),
        ({"blocks": 304}, "only 1 blocks per CU", "up to 2432 blocks"),
        ({"blocks": 2433}, "the last round has 1 of 2432 blocks", "launch 2432 blocks"),
        ({"block_size": 100}, "not whole waves of 64", "blocks of 128 threads"),
        ({"spills": 12}, "12 registers spill", "__launch_bounds__(256)"),
        ({"registers": 128, "agprs": 8}, "occupancy is 38%, limited by registers", "8 fewer VGPRs"),
        ({"shared_bytes": 40_000, "registers": None}, "occupancy is at most 12%", "7232 fewer bytes of LDS"),
        ({"shared_bytes": 70_000}, "cannot launch", "from this device"),
    ],
)
def test_each_finding_comes_with_something_to_try(launch, finding, advice):
    row = diagnosed(**launch)
    assert finding in row.findings
    assert bool(finding) == bool(row.findings)
    assert advice in row.advice


def test_what_is_not_recorded_is_unknown():
    row = diagnosed(registers=None)
    assert row[["occupancy", "last_round_fill"]].isna().all()
    assert (row.limiters, row.occupancy_at_most) == ("unknown", 1)


def test_kernels_rank_by_time_and_are_judged_by_their_costliest_launch():
    launches = pd.DataFrame(
        {"kernel": list("aaabb"), "blocks": [1, 1, 999, 5, 5], "block_size": 64, "time_us": [1, 1, 3, 10, 5]}
    )
    table = tk.diagnose(launches, "RX 7900 XTX")
    assert table[["kernel", "launches", "shapes", "time_share", "blocks", "idle_cus"]].values.tolist() == [
        ["b", 2, 1, 0.75, 5, 91],
        ["a", 3, 2, 0.25, 999, 0],
    ]
    assert tk.diagnose(launches[:0], "MI300X").empty
    with pytest.raises(ValueError, match="no CU count"):
        tk.diagnose(launches, "gfx942")


def test_an_openmp_log_says_what_an_upgrade_will_change():
    table = tk.diagnose(tk.read_openmp_log(tk.data_path("examples", "openmp.log")), "MI300X").set_index("trip_count")
    assert table.explained_by[9001] == "rocm-before"
    assert "rocm-after: 282 x 32" in table.others_would_launch[9001]
    assert table.explained_by[10**7].endswith("(as a scalar reduction)")
    assert table.time_us.isna().all()

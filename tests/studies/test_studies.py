import pytest

import toolkit as tk
from toolkit.studies.compiled import shipped_variants
from toolkit.studies.sweeps import SWEEPS


@pytest.mark.parametrize("name", SWEEPS)
def test_each_study_has_a_clean_recording_from_a_real_gpu(name):
    table = tk.recorded(name)
    assert {"ok"} <= set(table.status) <= {"ok", "infeasible"}
    assert set(table.backend) <= {"cuda", "rocm"}


def test_every_shipped_variant_has_recorded_resources():
    table = tk.kernel_resources().query("arch == 'gfx942' and wave_size == 64")
    assert set(table.variant) == set(shipped_variants(tk.spec("gfx942"), 64))
    assert table.occupancy.between(0.1, 1).all()


def test_each_wave_size_fault_shows_only_on_the_other_hardware():
    table = tk.sweep(tk.hash_retrieval())
    wrong = table[table.status != "ok"]
    assert wrong[["FAULT", "wave_size", "status"]].values.tolist() == [
        ["assume_64_lanes", 32, "wrong"],
        ["masks_of_32_bits", 64, "wrong"],
    ]
    # Both put two rows in one place of a buffer, which the emulator sees before any is found to be lost.
    assert wrong.reason.str.contains("lost|a data race in LDS").all()


def test_look_ups_are_right_with_any_lanes_per_key():
    table = tk.sweep(tk.hash_lookups(), table_keys=1999, load_factor=0.9, LANES=..., queries=..., wave_size=...)
    assert set(table.status) == {"ok"}


def test_a_vcore_setting_to_paste_needs_a_live_amd_gpu_and_stays_under_the_ceiling():
    table = tk.recorded("scheduler-saxpy")
    assert tk.vcore_limits(table) == {"default": 16, "residency limit": 32, "clamped ceiling": 16}
    on_amd = table.assign(backend="rocm", arch="gfx942", time_us=1000 / table.vcores_per_wgp)
    for model in (table, on_amd):
        assert "model's optimum" in tk.vcore_advice(model)
    assert "QUEUE='shared'" in tk.vcore_advice(on_amd.drop(columns="recorded").query("QUEUE == 'stealing'"))
    faithful = (table.QUEUE == "shared") & (table.wave_mode == "native")
    quickest_at_6 = (10 + (table.vcores_per_wgp - 6).abs()).where(faithful, 1)
    assert "is 6 vcores" in tk.vcore_advice(table.assign(time_us=quickest_at_6))
    assert tk.vcore_advice(on_amd.drop(columns="recorded")).startswith("export HIPTHREADS_VCORES_PER_WGP=8 ")


def test_rccl_rules_are_scored_against_the_best_unroll():
    table = tk.recorded("rccl").query(
        "message_kib == 65536 and block_size == 256 and wave_size == 32 and channels == 96"
    )
    losses = tk.rccl_losses(table.assign(time_us=[8, 3, 2, 2.5])).set_index("rules")
    assert losses.loss.to_dict() == {"before": 0.5, "pr1302": 0, "review": 0, "current": 0.5}

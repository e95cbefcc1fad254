"""Every row of the reference vectors. docs/rules.md says where they come from."""

import csv
import json
from pathlib import Path

import pytest

import toolkit as tk


def rows(name):
    with open(Path(__file__).parents[1] / "vectors" / f"{name}.csv", newline="") as file:
        table = [{k: int(v) if v.isdigit() else v for k, v in row.items()} for row in csv.DictReader(file)]
    assert len(table) > 40
    return table


def env(name, row):
    text = json.loads(row["env_json"])
    return {} if text is None else {name: text}


def test_amd_compiler_occupancy():
    for row in rows("amd-occupancy"):
        same = {name: row[name] for name in ("block_size", "agprs", "sgprs", "wave_size", "cu_mode")}
        found = tk.occupancy(row["arch"], registers=row["vgprs"], shared_bytes=row["lds_bytes"], **same)
        assert found.compiler_waves_per_simd == row["waves_per_simd"], row


def test_nvidia_occupancy():
    for row in rows("nvidia-occupancy"):
        found = tk.occupancy(
            "sm_" + row["cc"].replace(".", ""),
            row["block_size"],
            row["regs_per_thread"],
            shared_bytes=row["static_smem_bytes"],
            dynamic_shared_bytes=row["dynamic_smem_bytes"],
        )
        assert found.blocks_per_unit == row["active_blocks_per_sm"], row
        assert "+".join(found.limiters) == row["limiter"], row
        for name in ("warps", "registers", "shared_memory", "blocks"):
            assert found.limits.get(name, "") == row[f"limit_{name}"], row


def test_openmp_grids():
    for row in rows("openmp-grid"):
        product = tk.spec(row["device"])
        assert (product.compute_units, product.wave_size) == (row["compute_units"], row["wave_size"])
        device = tk.DeviceSpec(
            product.name, product.arch, product.compute_units, max_grid_threads=row["max_grid_threads"]
        )
        names = "rules mode reduction_bytes max_threads preferred_threads trip_count num_teams thread_limit"
        variables = dict(pair.split("=") for pair in row["env"].split())
        grid = tk.openmp_grid(device, env=variables, **{name: row[name] for name in names.split()})
        assert (grid.blocks, grid.block_size) == (row["blocks"], row["threads"]), row


def test_hipthreads_pools():
    for row in rows("hipthreads-env"):
        device = tk.DeviceSpec("any", "gfx1100", 2, row["wave_size"], row["multiprocessors"])
        for rules in ("plain", "clamped"):
            pool = tk.hipthreads_vcores(
                device,
                rules,
                build_default=row["build_default"],
                max_blocks_per_multiprocessor=row["max_blocks_per_multiprocessor"],
                env=env("HIPTHREADS_VCORES_PER_WGP", row),
            )
            assert pool[:2] == (row["vcores_per_wgp"], row[f"concurrency_{rules}"]), row


def test_rccl_tunings():
    for row in rows("rccl-unroll"):
        device = tk.DeviceSpec("any", row["arch"], row["cus"])
        given = {"nodes": row["nodes"], "env": env("RCCL_UNROLL_FACTOR", row)}
        for column, expected in list(row.items())[4:]:
            field, rules = column.rsplit("_", 1)
            if expected == "error":
                with pytest.raises(ValueError, match="exponent"):
                    tk.rccl_tuning(device, rules, **given)
            else:
                assert getattr(tk.rccl_tuning(device, rules, **given), field) == expected, row

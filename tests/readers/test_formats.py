"""Every format reads to the launches that were written, however the file has been saved since."""

import csv
import gzip
import json
import re
import sqlite3
from contextlib import closing, suppress

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import toolkit as tk
from tests.readers import writers
from tests.readers.writers import Launch
from toolkit.readers import files

# Past 2**53, where a float no longer holds every nanosecond.
EPOCH_NS = 17_000_000_000_000_001
LAUNCHES = [
    Launch("void f<a, b>(int*, int)", 608, 256, 5_000_001, 2500),
    Launch("g", 3, 64, 5_004_001, 1_234_567, vgprs=64, agprs=0, lds=0),
]
CSVS = (*writers.ROCPROF_CSVS, writers.nsys)
TEXTS = [write for write in writers.TIMED if "rocpd" not in write.__name__]


def each(writes):
    return pytest.mark.parametrize("write", writes, ids=lambda write: write.__name__)


def reader_for(write):
    if write is writers.nsys:
        return tk.read_nsys
    return tk.read_pytorch_trace if "pytorch" in write.__name__ else tk.read_rocprof


@pytest.fixture
def path(tmp_path):
    return tmp_path / "trace"


@each(writers.TIMED)
def test_a_format_gives_what_was_launched(path, write):
    write(path, LAUNCHES)
    table = reader_for(write)(path)
    assert table[["kernel", "blocks", "block_size", "time_us", "start_us"]].values.tolist() == [
        ["void f<a, b>(int*, int)", 608, 256, 2.5, 0],
        ["g", 3, 64, 1234.567, 4],
    ]
    assert table.shared_bytes.tolist() == [4000 if write is writers.nsys else 4096, 0]
    assert table.registers.fillna(-1).tolist() == ([-1, -1] if write is writers.pytorch_rocm else [24, 64])
    if reader_for(write) is tk.read_rocprof:
        assert table[["agprs", "sgprs"]].values.tolist() == [[8, 32], [0, 32]]
        assert str(table.agent[0]).endswith("2")


@each(writers.TIMED)
def test_diagnose_takes_any_format_gzipped_and_the_gpu_where_it_is_named(path, write):
    write(path, LAUNCHES)
    path.write_bytes(gzip.compress(path.read_bytes()))
    if write in writers.ROCPROF_CSVS:
        with pytest.raises(ValueError, match="does not name its GPU"):
            tk.diagnose(path)
    row = tk.diagnose(str(path), "MI300X" if write in writers.ROCPROF_CSVS else None).iloc[0]
    assert (row.kernel, row.idle_cus) == ("g", 129 if write in writers.NVIDIA else 301)
    assert list(path.parent.iterdir()) == [path]


@each(TEXTS)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_format_as_windows_saves_it(path, write, encoding):
    write(path, LAUNCHES)
    plain = reader_for(write)(path)
    path.write_text(path.read_text(), encoding, newline="\r\n")
    pd.testing.assert_frame_equal(reader_for(write)(path), plain)


def resave(path, separator, respell):
    rows = [[respell(cell) for cell in row] for row in csv.reader(path.read_text().splitlines())]
    with open(path, "w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([["A title"], *rows, [""] * len(rows[-1])])


def grouped(cell, thousands, point):
    if not re.fullmatch(r"\d+(\.\d+)?", cell):
        return cell
    whole, dot, fraction = cell.partition(".")
    return f"{int(whole):,}".replace(",", thousands) + point * bool(dot) + fraction


@each(CSVS)
@pytest.mark.parametrize(("separator", "thousands", "point"), [(",", ",", "."), (";", ".", ","), ("\t", "\xa0", ",")])
def test_a_csv_as_a_spreadsheet_spells_its_numbers(path, write, separator, thousands, point):
    write(path, LAUNCHES)
    plain = reader_for(write)(path)
    resave(path, separator, lambda cell: grouped(cell, thousands, point))
    pd.testing.assert_frame_equal(reader_for(write)(path), plain)


@each(writers.ROCPROF_CSVS)
def test_long_timestamps_keep_every_nanosecond_or_the_spreadsheet_is_named(path, write):
    def saved(respell, duration_ns=2501):
        write(path, [Launch("k", start_ns=EPOCH_NS + 7000 * i, duration_ns=duration_ns) for i in range(3)])
        resave(path, ",", lambda cell: respell(cell) if cell.startswith("17000") else cell)
        return tk.read_rocprof(path)

    assert saved(str).time_us.tolist() == [2.501] * 3
    with pytest.raises(ValueError, match=r"'1.70000E\+16' has been rounded by a spreadsheet"):
        saved(lambda cell: f"{float(cell):.5E}")
    with pytest.warns(UserWarning, match="multiple of 100 ns, as when a spreadsheet"):
        saved(lambda cell: cell[:15] + "00")
    with pytest.raises(ValueError, match="a spreadsheet has rounded"):
        saved(lambda cell: cell[:15] + "00", duration_ns=50)


def test_a_number_that_could_be_read_two_ways_is_refused(path):
    path.write_text("KernelName;grd;wgr\nk;8.000;64\n")
    with pytest.raises(ValueError, match=r"launch 1, grd: '8\.000' may be thousands or a fraction"):
        tk.read_rocprof(path)


def test_fractional_timestamps_and_none_at_all(path):
    path.write_text("Kernel_Name,Grid_Size,Workgroup_Size,Start_Timestamp,End_Timestamp\nk,64,64,1000.5,9000.5\n")
    assert tk.read_rocprof(path).time_us.tolist() == [8]
    for ending in ("\nk,64,64\n", ",BeginNs,EndNs\nk,64,64,0,0\n", ",BeginNs,EndNs\nk,64,64,,\n"):
        path.write_text("KernelName,grd,wgr" + ending)
        assert tk.read_rocprof(path).time_us.isna().all()


def test_processes_that_share_a_dispatch_id_stay_apart_even_in_files_that_were_joined(path):
    header = "Dispatch_Id,Process_Id,Grid_Size,Kernel_Name,Workgroup_Size,Counter_Name\n"
    path.write_text("".join(f"{header}1,{pid},64,k,64,A\n1,{pid},64,k,64,B\n" for pid in (10, 11)))
    assert len(tk.read_rocprof(path)) == 2


def test_each_process_of_a_database_has_its_own_kernel_ids(path):
    writers.rocpd(path, LAUNCHES[:1], guid="a")
    writers.rocpd(path, LAUNCHES[1:], guid="b")
    assert tk.read_rocprof(path)[["kernel", "registers"]].values.tolist() == [[LAUNCHES[0].name, 24], ["g", 64]]


def test_a_json_of_counters_alone_has_launches_too(path):
    writers.rocprof_json(path, LAUNCHES)
    plain = tk.read_rocprof(path)
    (process,) = (document := json.loads(path.read_text())).values()
    dispatches = process[0].pop("buffer_records")["kernel_dispatch"]
    process[0]["callback_records"] = {"counter_collection": [{"dispatch_data": each} for each in dispatches]}
    path.write_text(json.dumps(document))
    pd.testing.assert_frame_equal(tk.read_rocprof(path), plain)


def test_nsights_other_units(path):
    header = "Start (us),Duration (us),GrdX,GrdY,GrdZ,BlkX,BlkY,BlkZ,Reg/Trd,StcSMem (B),DymSMem (KiB),Device,Name"
    path.write_text(f"{header}\n1.5,2.272,2,2,2,8,8,8,16,100,1.500,Tesla V100-SXM2-16GB (3),k\n")
    row = tk.read_nsys(path).iloc[0]
    assert row[["blocks", "block_size", "time_us", "shared_bytes", "agent"]].tolist() == [8, 512, 2.272, 1636, 3]
    assert tk.diagnose(path)[["modelled_for", "occupancy"]].values.tolist() == [["V100, waves of 32", 1]]


@each(CSVS)
def test_a_csv_that_is_cut_off_within_a_row_is_named(path, write):
    write(path, LAUNCHES[:1])
    text = path.read_text()
    last_row = text.rstrip().rpartition("\n")[2]
    path.write_text(text + last_row[: last_row.index(",", 25)])
    with pytest.raises(ValueError, match="cut off"):
        reader_for(write)(path)


def test_a_launch_from_a_graph_keeps_its_time_and_has_no_geometry(path):
    writers.pytorch_rocm(
        path, [Launch("graphed", 0, duration_ns=6000), Launch("both", 0), Launch("both", 3, duration_ns=1500)]
    )
    table = tk.diagnose(path)
    assert table[["kernel", "time_share", "verdict"]].values.tolist() == [
        ["graphed", 0.6, "unknown"],
        ["both", 0.4, "something to try"],
    ]
    assert table.blocks.fillna(-1).tolist() == [-1, 3]


def test_a_float_that_json_has_no_word_for_is_passed_over(path):
    writers.pytorch_cuda(path, [Launch("clamp<inf>")])
    path.write_text(path.read_text().replace('"stream": 7', '"warps per SM": inf'))
    assert tk.read_pytorch_trace(path).kernel.tolist() == ["clamp<inf>"]


def test_t4_units_and_each_kind_of_failure(path):
    def result(size, invalidity, **more):
        return {"configuration": {"block_size_x": size}, "invalidity": invalidity, **more}

    results = [
        result(64, "correct", measurements=[{"name": "time", "value": 8000, "unit": ""}, {"name": "J", "value": 2}]),
        result(96, "correct", times={"runtimes": [1000, 2000, 3000]}),
        *(result(1, why) for why in ("compile", "constraints", "runtime", "correctness", "timeout")),
    ]
    path.write_text(json.dumps({"metadata": {"timeunit": "nanoseconds", "device": "MI300X"}, "results": results}))
    table = tk.read_kernel_tuner(path)
    assert table.status.tolist() == ["ok", "ok", "compile_error", "infeasible", "crashed", "wrong", "timeout"]
    assert [*table.time_us[:2], table.noise[1], table.J[0]] == pytest.approx([8, 2, 0.5, 2])
    assert tk.diagnose(path).findings.tolist() == ["96 threads are not whole waves of 64"]


@each([writers.t4, writers.tuner_cache])
def test_a_tuners_results_gzipped(path, write):
    write(path, LAUNCHES)
    path.write_bytes(gzip.compress(path.read_bytes()))
    assert tk.best(tk.read_kernel_tuner(path))[["block_size", "time_us", "samples"]].tolist() == [256, 2.5, 7]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('"Name","Calls","TotalDurationNs","AverageNs"\n', "rocprof's summary.*rocprofv3 --kernel-trace"),
        ('"Domain","Function","Process_Id","Thread_Id"\n', "API calls.*rocprofv3 --kernel-trace"),
        ("Time (%),Total Time (ns),Instances,Name\n", "summaries.*--report cuda_gpu_trace"),
        ('==PROF== Connected\n"ID","Kernel Name","Block Size","Grid Size"\n', "Nsight Compute.*nsys profile"),
        ("Dispatch_ID,Kernel_Name,GPU_ID\n0,k,2\n", "rocprof-compute.*pmc_perf.csv"),
        ('{"traceEvents": [{"cat": "cpu_op", "name": "add"}]}', "no kernel's grid.*torch.profiler"),
        ('{"traceEvents": [{"args": {"BeginNs": "1"}}]}', "rocprof v1's timeline.*rocprofv3"),
        ("KernelName,grd,wgr\n", "no launch in it.*rocprofv3"),
        ("Dear diary", "not a trace.*rocprofv3.*nsys"),
    ],
)
def test_a_neighbouring_format_is_named_with_the_command_for_a_usable_one(path, text, said):
    path.write_text(text)
    with pytest.raises(ValueError, match=said):
        tk.diagnose(path, "MI300X")


def test_nsights_database_is_named_and_so_is_the_right_reader(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE StringIds (id, value)")
    with pytest.raises(ValueError, match=r"SQLite export.*nsys stats"):
        tk.diagnose(path)
    writers.nsys(path, LAUNCHES)
    with pytest.raises(ValueError, match=r"use tk\.read_nsys"):
        tk.read_rocprof(path)


def test_a_gzip_past_a_limit_or_cut_off_is_named(path, monkeypatch):
    path.write_bytes(gzip.compress(bytes(2**24)) * 1000)
    with pytest.raises(ValueError, match="limit for a gzip, of 2 GiB and 500 times its size"):
        tk.diagnose(path)
    writers.rocprof_json(path, LAUNCHES)
    path.write_bytes(packed := gzip.compress(path.read_bytes()))
    with monkeypatch.context() as patch:
        patch.setattr(files, "MOST_GUNZIPPED_BYTES", 100)
        with pytest.raises(ValueError, match="limit for a gzip"):
            tk.diagnose(path)
    path.write_bytes(packed[:-20])
    with pytest.raises(ValueError, match="gzip is cut off"):
        tk.diagnose(path)


@each([*TEXTS, writers.t4, writers.tuner_cache, writers.openmp_log])
@given(st.integers(0, 3000), st.integers(0, 30), st.text('09-.,":{}[]\n\0 eX(', max_size=6) | st.just("9" * 25))
def test_damage_gives_a_diagnosis_or_a_value_error(path, write, start, length, junk):
    write(path, LAUNCHES)
    text = path.read_text()
    start %= len(text)
    path.write_text(text[:start] + junk + text[start + length :])
    with suppress(ValueError):
        assert not (tk.diagnose(path, "H100" if write in writers.NVIDIA else "MI300X").time_us < 0).any()

import csv
import json
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import toolkit as tk

TRACE, LOG, ROCMINFO = (
    Path(tk.data_path("examples", name)) for name in ("kernel_trace.csv", "openmp.log", "rocminfo.txt")
)
CACHE = json.dumps(
    {
        "device_name": "made up",
        "tune_params_keys": ["block_size_x", "block_size_y", "cache"],
        "cache": {
            "a": {"block_size_x": 64, "block_size_y": 2, "cache": 0, "time": 2.0, "times": [1, 2, 3], "GB/s": 7},
            "b": {"block_size_x": 32, "block_size_y": 1, "cache": 1, "time": "CompilationFailedConfig"},
            "c": {"block_size_x": 16, "block_size_y": 1, "cache": 1, "__error__": "RuntimeFailedConfig"},
        },
    }
)
READERS = {
    tk.read_rocprof: TRACE.read_text(),
    tk.read_openmp_log: LOG.read_text(),
    tk.read_rocminfo: ROCMINFO.read_text(),
    tk.read_kernel_tuner: CACHE,
}
each_reader = pytest.mark.parametrize("reader", READERS, ids=lambda reader: reader.__name__)


@pytest.fixture
def read(tmp_path):
    def read_text(reader, text, **how):
        (path := tmp_path / "file").write_text(text, **how)
        return reader(path)

    return read_text


@pytest.mark.parametrize(
    ("name", "count", "device"),
    [
        ("mi300x-x4", 4, ("gfx942", 304, 304, 64)),
        ("rx7900xtx", 1, ("gfx1100", 96, 48, 32)),
        ("rx6700xt", 1, ("gfx1030", 40, 20, 32)),
        ("strix-halo", 1, ("gfx1151", 40, 20, 32)),
        ("vega20-x8", 8, ("gfx906", 60, 60, 64)),
    ],
)
def test_real_rocminfo_output(shared, name, count, device):
    found = tk.read_rocminfo(shared("samples", f"rocminfo-{name}.txt"))
    assert [(d.arch, d.compute_units, d.multiprocessors, d.wave_size) for d in found] == [device] * count


def test_real_rocprof_traces(shared):
    new = tk.read_rocprof(shared("samples", "rocprofv3_kernel_trace.csv"))
    assert len(new) == 9
    assert new.iloc[1, :7].tolist() == [
        "divide_kernel(float*, float const*, float const*, int, int)",
        16384,
        64,
        11.2,
        12,
        4,
        16,
    ]
    old = tk.read_rocprof(shared("samples", "rocprofv3_kernel_trace_openmp_mi300a.csv"))
    assert old.loc[0, ["blocks", "block_size", "time_us", "shared_bytes"]].tolist() == [912, 256, 108.92, 4360]
    assert old.registers.isna().all()
    assert tk.diagnose(old, "MI300A").occupancy.isna().all()


@pytest.mark.parametrize(
    ("name", "rows", "first_us"),
    [
        ("vector_add_a4000", 15, 40.736),
        ("gemm_a100_unclosed", 1, 34469.408),
        ("convolution_mi250x_excerpt", 20, 12262.957),
    ],
)
def test_real_kernel_tuner_caches(shared, name, rows, first_us):
    table = tk.read_kernel_tuner(shared("samples", f"kernel_tuner_{name}.json"))
    assert (len(table), table.time_us[0]) == (rows, pytest.approx(first_us))
    assert tk.best(table).time_us == table.time_us.min()


@pytest.mark.parametrize("ending", ["}}", ",\n", "", "}"])
def test_a_cache_with_failures_however_it_was_left(read, ending):
    table = read(tk.read_kernel_tuner, CACHE[:-2] + ending)
    assert table.status.tolist() == ["ok", "compile_error", "crashed"]
    assert table.loc[0, ["block_size", "param_cache", "time_us", "noise", "GB/s"]].tolist() == [128, 0, 2000, 0.5, 7]


def test_pasted_spaces_read_as_spaces_and_a_quoted_time_is_no_failure(read):
    assert read(tk.read_rocminfo, ROCMINFO.read_text().replace(" ", "\xa0"), encoding="utf-8") == tk.read_rocminfo(
        ROCMINFO
    )
    with pytest.raises(ValueError, match=r"'2\.0' is text"):
        read(tk.read_kernel_tuner, CACHE.replace("2.0", '"2.0"'))


@each_reader
def test_files_as_windows_saves_them(read, reader):
    plain, saved = read(reader, READERS[reader]), read(reader, READERS[reader], encoding="utf-8-sig", newline="\r\n")
    assert saved == plain if isinstance(plain, list) else saved.equals(plain)


@pytest.mark.parametrize("separator", ",;\t")
def test_a_trace_that_has_been_through_a_spreadsheet(tmp_path, separator):
    header, *rows = csv.reader(TRACE.read_text().splitlines())
    with open(path := tmp_path / "saved.csv", "w", newline="") as file:
        blank = [""] * len(header)
        csv.writer(file, delimiter=separator).writerows(
            [["My run"], [], [name.upper() for name in header], *rows, blank]
        )
    pd.testing.assert_frame_equal(tk.read_rocprof(path), tk.read_rocprof(TRACE))


def test_a_stray_comma_never_shifts_the_columns(read):
    with pytest.raises(ValueError, match="damaged"):
        read(tk.read_rocprof, TRACE.read_text().replace("311296", "311,296", 1))


def test_a_counter_trace_counts_each_launch_once(read):
    text = (
        "Dispatch_Id,Grid_Size,Kernel_Name,Workgroup_Size,Counter_Name\n1,1000,NA,256,A\n1,1000,NA,256,B\n2,64,k,64,A\n"
    )
    assert read(tk.read_rocprof, text)[["kernel", "blocks"]].values.tolist() == [["NA", 4], ["k", 1]]


def test_a_rocpd_database_is_read_and_left_alone(tmp_path):
    path = tmp_path / "what? 100% #1.db"
    with closing(sqlite3.connect(path)) as database:
        database.executescript("""
            CREATE TABLE base_7 (name, start, "end", grid_x, grid_y, grid_z, workgroup_x, workgroup_y, workgroup_z,
                                 lds_size, static_lds_size, vgpr_count, accum_vgpr_count);
            INSERT INTO base_7 VALUES ('f<a, b>', 1000, 3500, 1000, 8, 1, 64, 4, 1, 9000, 512, 24, 8);
            CREATE VIEW kernels AS SELECT * FROM base_7;""")
    before = path.read_bytes()
    row = tk.read_rocprof(path).iloc[0]
    assert row[["kernel", "blocks", "block_size", "time_us", "agprs", "shared_bytes"]].tolist() == [
        "f<a, b>",
        32,
        256,
        2.5,
        8,
        9000,
    ]
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])
    path.write_bytes(before[:500])
    with pytest.raises(ValueError, match="not a whole rocpd database"):
        tk.read_rocprof(path)


def test_every_kind_of_log_line_and_one_row_for_each_launch(read):
    launch = (
        "omptarget device 1 info: Launching kernel k_l1 with [20,2,1] blocks and [256,1,1] threads in SPMD-No-Loop mode"
    )
    details = (
        "AMDGPU device 1 info: #Args: 3 Teams x Thrds:   40x 256 (MaxFlatWorkGroupSize: 256) LDS Usage: "
        "96B #SGPRs/VGPRs: 10/54 #SGPR/VGPR Spills: 3/4"
    )
    trace = (
        "DEVID:  1 LaunchId: 7 SGN:6 ConstWGSize:256 args:11 teamsXthrds:(  40X 256) lds_usage:96B scratch:8B n:k_l1"
    )
    oldest = "DEVID: 0 SGN:0 ConstWGSize:256  args: 4 teamsXthrds:(39063X1024) reqd:(   0X   0) n:old_l2"
    lines = [
        launch + " with tripcount 10000",
        trace,
        "my output",
        details,
        launch,
        details + " Tripcount: 5",
        "50%" + oldest,
        oldest,
    ]
    table = read(tk.read_openmp_log, "\n".join(lines))
    columns = ["kernel", "blocks", "block_size", "mode", "trip_count", "registers", "spills", "scratch_bytes"]
    assert table[columns].astype(object).fillna("?").values.tolist() == [
        ["k_l1", 40, 256, "no-loop", 10000, 54, 7, 8],
        ["k_l1", 40, 256, "no-loop", 5, 54, 7, "?"],
        *[["old_l2", 39063, 1024, "spmd", "?", "?", "?", "?"]] * 2,
    ]


@each_reader
def test_the_wrong_kind_of_file_is_named(read, reader):
    for text in ("", *(text for other, text in READERS.items() if other is not reader)):
        with pytest.raises(ValueError, match=r"is not|is no kernel trace|has no launch"):
            read(reader, text)


@pytest.mark.parametrize(
    ("reader", "at"),
    [
        (tk.read_rocprof, "Particle*"),
        (tk.read_rocprof, ",256,1,1,"),
        (tk.read_openmp_log, "vgpr_count"),
        (tk.read_rocminfo, "Wavefront"),
        (tk.read_rocminfo, "Agent 2"),
        (tk.read_kernel_tuner, '"times"'),
    ],
)
def test_a_file_that_is_cut_off_is_named(read, reader, at):
    with pytest.raises(ValueError, match="cut off"):
        read(reader, READERS[reader][: READERS[reader].index(at)])


@each_reader
@given(st.integers(0, 2000), st.integers(0, 30), st.text('09-.,":{}[]\n\0 eX(', max_size=6) | st.just("9" * 25))
def test_damage_gives_a_table_or_a_value_error(read, reader, start, length, junk):
    text = READERS[reader]
    start %= len(text)
    with suppress(ValueError):
        found = read(reader, text[:start] + junk + text[start + length :])
        assert isinstance(found, list) or (found.block_size.notna().all() and not (found.time_us < 0).any())


def test_a_traces_nanoseconds_become_microseconds_from_its_earliest_launch(read):
    text = (
        "Kernel_Name,Grid_Size,Workgroup_Size,Start_Timestamp,End_Timestamp\n"
        "later,64,64,1000000007500,1000000008000\n"
        "earlier,64,64,1000000005000,1000000007000\n"
    )
    assert read(tk.read_rocprof, text)[["start_us", "time_us"]].values.tolist() == [[2.5, 0.5], [0, 2]]

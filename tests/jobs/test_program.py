import sys
import time
from pathlib import Path

import numpy as np
import pytest

import toolkit as tk

VCORES = "HIPTHREADS_VCORES_PER_WGP"


def shell(script, **more):
    return tk.Program(["sh", "-c", script], **more)


def test_a_time_from_the_output_and_the_settings_to_paste():
    job = shell(
        f"echo warm-up took 99 ms; echo took $(( (${VCORES} - 20) * (${VCORES} - 20) + 1 )) ms",
        figure=r"took (\S+) ms",
        unit="ms",
    )
    table = tk.sweep(job, **{VCORES: [8, 16, 20]}, NOTE="it's $(x)")
    assert table.time_us.tolist() == [145e3, 17e3, 1e3]
    assert tk.advice(table, "cmake").startswith("-DHIPTHREADS_DEFAULT_VCORES_PER_WGP=20\n# measured on")
    assert tk.advice(table, "env").startswith(f"""export {VCORES}=20; export NOTE='it'"'"'s $(x)'\n""")
    assert tk.advice(table).startswith(f"{VCORES}=20 NOTE=")
    assert tk.best(tk.tune(job, budget=14, **{VCORES: range(1, 41)}))[VCORES] == 20


def test_a_figure_to_maximise_with_ties():
    table = tk.sweep(shell('echo "busbw ${BW:-1}"', figure=r"busbw (\S+)", goal="max"), BW=[5, 80, 80.1, None])
    assert table.figure.tolist() == [5, 80, 80.1, 1]
    assert tk.best(table)[["BW", "tied"]].tolist() == [80.1, 1]
    assert "tied within noise with 1 more" in tk.advice(table)


def test_each_failure_is_a_row():
    job = shell(
        (
            "case $M in 1) echo oops >&2; exit 3;; 2) kill -SEGV $$;; 3) echo t=1;; 4) echo PASS t=nan;; *) "
            "echo PASS t=2;; esac"
        ),
        figure=r"t=(\S+)",
        unit="s",
        expect="PASS",
    )
    table = tk.sweep(job, M=range(5))
    assert table.status.tolist() == ["ok", "crashed", "crashed", "wrong", "wrong"]
    assert table.reason[1] == "exited with status 3: oops"
    assert (table.samples[0], table.checked[0]) == (3, True)


def test_a_timeout_ends_the_whole_process_group(tmp_path):
    row = tk.measure(shell("sleep 600 & echo $! > child; wait", cwd=tmp_path), timeout=0.5)
    assert row.status == "timeout"
    stat = Path("/proc", (tmp_path / "child").read_text().strip(), "stat")
    deadline = time.monotonic() + 10
    while (alive := stat.exists() and " Z " not in stat.read_text()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not alive


def test_arguments_and_values_reach_the_program_as_text(tmp_path):
    script = "import os, sys; print(sys.argv[1], os.environ['V'])"
    job = tk.Program(
        [sys.executable, "-Sc", script, "; touch a"], cwd=tmp_path, expect=r"^; touch a \$\(touch b\)$", repeats=1
    )
    assert tk.measure(job, V="$(touch b)").status == "ok"
    assert not list(tmp_path.iterdir())


def test_a_changed_input_file_is_measured_again(tmp_path):
    job = tk.Program(["cat", "input"], cwd=tmp_path, figure=r"(\d+)", unit="us")
    for text in ("1", "22"):
        (tmp_path / "input").write_text(text)
        assert tk.measure(job, store=tmp_path / "store").time_us == int(text)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tk.Program("./app input"), "must be a list"),
        (lambda: tk.Program(["./no-such-app"]), "not an executable"),
        (lambda: shell("", figure=r"\d+", unit="s"), "one group"),
        (lambda: shell("", figure=r"(\d+)"), "either unit"),
        (lambda: tk.sweep(shell(""), block_size=[1]), "a kernel's knob"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises((TypeError, ValueError, FileNotFoundError), match=message):
        make()


def test_advice_for_a_kernel_comes_only_from_a_gpu(saxpy):
    table = tk.sweep(saxpy(), blocks=[3], block_size=64)
    with pytest.raises(ValueError, match="emulated"):
        tk.advice(table.assign(backend="emulator"))
    on_gpu = table.assign(backend="rocm", device="X")
    assert tk.advice(on_gpu) == "saxpy<<<3, 64>>>(y, x, a, n);\n// measured on X"
    assert tk.advice(on_gpu.assign(recorded=True)).endswith("\n// recorded on X")
    assert tk.advice(on_gpu, "openmp").startswith("num_teams(3) thread_limit(64)\n")


@pytest.mark.parametrize(
    ("knobs", "remark"),
    [
        ({"blocks_per_cu": 2}, "2 for each CU"),
        ({"vcores_per_wgp": 4}, "4 for each multiprocessor"),
        ({}, "the one for this problem"),
    ],
)
def test_advice_says_what_a_grid_was_worked_out_from(saxpy, knobs, remark):
    on_gpu = tk.sweep(saxpy(), block_size=64, **knobs).assign(backend="rocm", device="X")
    assert tk.advice(on_gpu).endswith(f"\n// measured on X; the grid is {remark}")


def test_advice_for_a_function_is_python():
    job = tk.Function(lambda c: c.x[:: c.step].sum(), {"x": np.zeros(8)}, knobs={"step": [1]}, title="total")
    on_gpu = tk.sweep(job).assign(backend="rocm", device="X", reason="", checked=True)
    assert tk.advice(on_gpu) == "total(step=1)\n# measured on X"


def test_a_misspelt_option_is_named_for_any_job(saxpy):
    for job in (saxpy(), tk.Function(lambda c: 0), tk.Program(["true"])):
        with pytest.raises(ValueError, match="Did you mean timeout"):
            tk.measure(job, timout=1)


def test_only_a_kernel_or_a_program_can_be_traced():
    with pytest.raises(TypeError, match="that records regions, not Function"):
        tk.trace(tk.Function(lambda c: 0))

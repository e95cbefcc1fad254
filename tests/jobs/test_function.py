"""Python that launches GPU work. With no GPU the same tests run on NumPy."""

import os
import sys
import threading
import time

import numpy as np
import pytest

import toolkit as tk
from tests.benchmarks.functions import fresh_kernel
from toolkit.runtime.choice import wants_gpu
from toolkit.worker.data.functions import fingerprint_of, freeze_functions, thaw_functions


@pytest.fixture
def x(rng):
    return rng.random(1003, np.float32)


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    if torch.cuda.is_available() != wants_gpu():
        pytest.skip("PyTorch does not see the same devices")
    return torch


def test_a_result_is_compared_for_each_configuration(x):
    job = tk.Function(lambda c: c.x * c.factor, {"x": x}, expect={"return": 2 * x}, size=len(x))
    table = tk.sweep(job, factor=[2, 3])
    assert table.status.tolist() == ["ok", "wrong"]
    assert table.compared[0] == "right answer in return"
    assert table.launch[0] == "function(factor=2)"
    assert table.items_per_s[0] == pytest.approx(1003 / table.time_us[0] * 1e6)
    assert "(1003 of 1003 differ)" in table.reason[1]


def test_arrays_that_it_updates_are_restored_for_every_call(x):
    def add(c):
        c.xp.add(c.y, c.x, out=c.y)

    row, arrays = tk.run(tk.Function(add, {"x": x, "y": x}, expect={"y": 2 * x}))
    assert row.workload == "add"
    np.testing.assert_array_equal(arrays["y"], 2 * x)
    assert arrays["return"] is None


def test_several_results_and_numbers_are_named_by_their_paths(x):
    def parts(c):
        return {"pair": (c.x + 1, c.x[::-1]), "length": len(c.x)}

    expect = {"return.pair.0": x + 1, "return.pair.1": x[::-1], "return.length": 1003}
    assert tk.measure(tk.Function(parts, {"x": x}, expect=expect)).status == "ok"
    assert (
        "return.length[0] is 1003, not 7"
        in tk.measure(tk.Function(parts, {"x": x}, expect={"return.length": 7})).reason
    )


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda c: None, "returned no array or number: return is NoneType"),
        (lambda c: (c.x, c.x), "return.0 is ndarray"),
        (lambda c: c.x[:5], "has shape (1003,), but the result has (5,)"),
        (lambda c: c.x[:0], "is empty"),
        (lambda c: c.x.astype("i"), "the result's int32 cannot hold"),
    ],
)
def test_a_result_of_another_form_is_wrong(function, words, x):
    row = tk.measure(tk.Function(function, {"x": x}, expect={"return": x}))
    assert row.status == "wrong"
    assert words in row.reason


@pytest.mark.parametrize("length", [100, 100_003])
def test_a_new_array_does_not_inherit_the_last_right_answer(length, rng):
    def double_some(c):
        result = c.xp.empty_like(c.x)
        c.xp.multiply(c.x[: c.count], 2, out=result[: c.count])
        return result

    x = rng.random(length, np.float32)
    job = tk.Function(double_some, {"x": x}, expect={"return": 2 * x})
    rows = [tk.measure(job, count=count) for count in (length, length - 1)]
    assert [row.status for row in rows] == ["ok", "wrong"]


def test_an_array_keeps_its_strides(rng):
    matrix = rng.random((7, 5), np.float32)
    args = {"turned": matrix.T, "backwards": matrix[::-1]}
    job = tk.Function(
        lambda c: (c.turned.strides[0], c.backwards + 0), args, expect={"return.0": 4, "return.1": matrix[::-1]}
    )
    assert tk.measure(job).status == "ok"


def test_checks_and_metrics_see_the_result_on_the_host(x):
    job = tk.Function(
        lambda c: c.x * 2,
        {"x": x},
        check=lambda c: isinstance(c["return"], np.ndarray) and np.array_equal(c["return"], 2 * c.x),
        metrics={"first": lambda c: c["return"][0]},
    )
    row = tk.measure(job)
    assert (row.status, row["first"]) == ("ok", 2 * x[0])


def test_with_no_reference_nothing_is_called_right(x):
    row = tk.measure(tk.Function(lambda c: c.x * 2, {"x": x}))
    assert (row.status, row.checked, row.compared) == ("ok", False, "")


def test_each_kind_of_failure_costs_one_row(x):
    def trouble(c):
        if c.mode == "raises":
            return 1 / 0
        if c.mode == "exits":
            os._exit(3)
        if c.mode == "hangs":
            time.sleep(600)
        if c.mode == "too large":
            raise type("OutOfResources", (Exception,), {})("shared memory")
        return c.x * 2

    job = tk.Function(trouble, {"x": x}, expect={"return": 2 * x})
    tk.measure(job, mode="fine")
    table = tk.sweep(job, mode=["raises", "exits", "hangs", "too large", "fine"], timeout=5)
    assert table.status.tolist() == ["crashed", "crashed", "timeout", "infeasible", "ok"]
    assert "ZeroDivisionError" in table.reason[0]


def test_a_size_is_a_problem_of_its_own():
    job = tk.Function(
        lambda c: c.x * 2 if c.way == "times" else c.x + c.x,
        {"x": lambda c: np.arange(c.n, dtype="f")},
        expect={"return": lambda c: 2 * c.x},
        knobs={"n": [10, 20], "way": ["times", "plus"]},
    )
    table = tk.sweep(job)
    assert set(table.problem_knobs) == {"n"}
    assert tk.best(table, n=20).n == 20
    assert tk.tune(job, budget=2).n.tolist() == [10, 20]


def test_a_knob_acts_or_is_refused(x):
    job = tk.Function(lambda c: c.x * c.factor * c["block_size"], {"x": x, "a": 1})
    assert tk.measure(job, factor=1, block_size=2).status == "ok"
    for knobs, words in [({"factr": 2}, "does not mention factr.*factor"), ({"x": 2}, "names an array")]:
        with pytest.raises(ValueError, match=words):
            tk.measure(job, **knobs)
    with pytest.raises(TypeError, match="give a number or text"):
        tk.Function(lambda c: c.x.astype(c.kind), {"x": x}, knobs={"kind": [np.float32, np.float16]})


def test_a_store_follows_the_function_and_what_it_captures(x, tmp_path):
    def job(offset):
        return tk.Function(lambda c: c.x + offset, {"x": x}, expect={"return": x + 1})

    store = tmp_path / "rows.results"
    first, again, edited = (tk.measure(job(offset), store=store) for offset in (1, 1, 2))
    assert (again.time_us, edited.status) == (first.time_us, "wrong")
    assert len(tk.load(store)) == 2


def test_what_cannot_be_sent_is_refused_with_the_remedy():
    lock = threading.Lock()
    with pytest.raises(TypeError, match="make that inside the function"):
        tk.Function(lambda c: lock.locked())
    with pytest.raises(TypeError, match="expected a function"):
        tk.Function("torch.softmax")


def test_sliders_rerun_it(x):
    explorer = tk.explore(tk.Function(lambda c: c.x * c.factor, {"x": x}, expect={"return": 2 * x}), factor=[2, 3])
    explorer.wait()
    assert list(explorer.controls) == ["factor"]
    assert "✓ right answer in return" in explorer.message.value
    explorer.controls["factor"].value = 3
    explorer.wait()
    assert "✗ wrong" in explorer.message.value


@pytest.mark.gpu
def test_it_says_when_the_time_holds_the_hosts_cost(x):
    def dawdle(c):
        time.sleep(0.002)
        result = c.x * 2
        return result.get() if c.waits else result

    job = tk.Function(dawdle, {"x": x}, expect={"return": 2 * x})
    hidden, held = (tk.measure(job, waits=waits) for waits in (False, True))
    assert (hidden.timer, hidden.reason) == ("gated events", "")
    assert "host's cost" in held.timer
    assert held.reason == "the time includes the host's cost, as the function waits for the GPU"
    assert hidden.time_us < held.time_us


@pytest.mark.gpu
def test_work_on_another_stream_is_not_timed_as_nothing(x):
    def aside(c):
        stream = sys.modules.setdefault("a stream that lasts", c.xp.cuda.Stream(non_blocking=True))
        with stream:
            c.xp.multiply(c.x, 2, out=c.y)

    row = tk.measure(tk.Function(aside, {"x": x, "y": tk.Scratch(len(x))}, expect={"y": 2 * x}))
    assert row.status == "ok"
    assert "host's cost" in row.reason


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_tensors_arrive_as_tensors_with_their_strides(dtype, torch):
    x = torch.rand(33, 65, generator=torch.Generator().manual_seed(0)).to(getattr(torch, dtype)).T

    def softmax(c):
        assert c.x.stride() == (1, 65)
        assert c.x.is_cuda == (c.xp is not np)
        return torch.softmax(c.x, c.axis)

    table = tk.sweep(tk.Function(softmax, {"x": x}, expect={"return": torch.softmax(x.double(), 1)}), axis=[1, 0])
    assert table.status.tolist() == ["ok", "wrong"], table.reason[0]


def test_a_new_tensor_does_not_inherit_the_last_right_answer(torch):
    def double_some(c):
        result = torch.empty_like(c.x)
        torch.mul(c.x[: c.count], 2, out=result[: c.count])
        return result

    x = torch.rand(1003)
    job = tk.Function(double_some, {"x": x}, expect={"return": 2 * x})
    assert [tk.measure(job, count=count).status for count in (1003, 1002)] == ["ok", "wrong"]


def test_pytorchs_settings_reach_the_worker(torch):
    job = tk.Function(lambda c: torch.backends.cuda.matmul.allow_tf32)
    for allowed in (True, False):  # ending on PyTorch's default
        torch.backends.cuda.matmul.allow_tf32 = allowed
        assert tk.run(job)[1]["return"] is allowed


def test_a_triton_kernel_from_a_cell_is_sent_with_its_text():
    triton = pytest.importorskip("triton")
    function = fresh_kernel()
    kernel = triton.jit(function)
    rebuilt = thaw_functions(freeze_functions({"kernel": kernel}).memory)["kernel"]
    assert (rebuilt.src, rebuilt.cache_key) == (kernel.src, kernel.cache_key)
    assert fingerprint_of(kernel) == fingerprint_of(triton.jit(function)) != fingerprint_of(triton.jit(fresh_kernel()))


@pytest.mark.gpu
def test_a_triton_kernel_is_tuned_and_its_failures_are_named(torch):
    kernel = pytest.importorskip("triton").jit(fresh_kernel())
    a = torch.rand(512, 512, dtype=torch.float16)

    def launch(c):
        kernel[512 // c.side, 512 // c.side](c.a, c.a, c.out, 512, c.side, c.side, c.depth, num_stages=4)

    args = {"a": a, "out": tk.Scratch((512, 512), "float16")}
    job = tk.Function(launch, args, expect={"out": a.float() @ a.float()}, outputs="out")
    table = tk.sweep(job, [{"side": 64, "depth": depth} for depth in (32, 48, 512)])
    assert table.status.tolist() == ["ok", "compile_error", "infeasible"], table.reason.tolist()
    assert table.timer[0] == "gated events"

import time
from functools import cache
from importlib.util import find_spec
from statistics import median

import numpy as np

import toolkit as tk

SAXPY = """
extern "C" __global__ void saxpy(float* y, const float* x, float a, long long n) {
  for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < n; i += (long long)gridDim.x * blockDim.x)
    y[i] += a * x[i];
}"""


def report(what, value, unit, at_most=None, at_least=None, **peers):
    met = (at_most is None or value <= at_most) and (at_least is None or value >= at_least)
    target = f"at most {at_most:.4g}" if at_most is not None else f"at least {at_least:.4g}" if at_least else ""
    beside = ", ".join(f"{name} {figure:.4g}" for name, figure in peers.items())
    verdict = f"[{target}: {'met' if met else 'MISSED'}]" if target else ""
    print(f"{what}: {value:.4g} {unit} {verdict} {beside}".rstrip(), flush=True)


def installed(package):
    if not find_spec(package):
        print(f"({package} is not installed, so it is left out)")
    return bool(find_spec(package))


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def seconds_to_show(widget, name, index):
    """From a control's move to the widget's last message, which follows its chart; or for a `Live` to its chart."""
    shown = []
    watched, trait = (widget.message, "value") if isinstance(widget, tk.Explorer) else (widget.chart, "state")
    watched.observe(note := lambda _: shown.append(time.perf_counter()), trait)
    start = time.perf_counter()
    widget.controls[name].index = index
    widget.wait()
    watched.unobserve(note, trait)
    return (shown or [time.perf_counter()])[-1] - start


def saxpy_data(n):
    x, y = np.random.default_rng(n).random((2, n), np.float32)
    return x, y, y + np.float32(0.5) * x


def saxpy(x, y, expected, source=SAXPY, **more):
    args = {"y": y, "x": x, "a": 0.5, "n": x.size}
    return tk.Workload(source, "saxpy", args, size=x.size, expect={"y": expected}, **more)


@cache
def timer():
    from toolkit.runtime.choice import select_backend
    from toolkit.runtime.service import Service
    from toolkit.runtime.timing.timers import GpuTimer

    return GpuTimer(select_backend(), Service(select_backend()))


def device_us(action, prepare=lambda: None, samples=31):
    """From the call's first launch to the end of its last, with the host's time left out."""
    prepare()
    action()
    return median(timer().sample(prepare, action, samples))


def call_us(action, calls=1000):
    """Host and GPU together, over many calls."""
    import cupy

    def repeat():
        for _ in range(calls):
            action()
        cupy.cuda.get_current_stream().synchronize()

    return median(seconds(repeat) for _ in range(5)) / calls * 1e6

"""Every notebook's cells, and every widget through its controls, with typed numbers that no notebook starts at."""

import io
import tempfile
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from statistics import median

import nbformat

import toolkit as tk
from tests.readers import writers

from .common import report, seconds
from .traces import launches

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))
MOVES = 4  # of each control, evenly spaced over its values
# A small and a large value for each knob that is a size.
TYPED = {
    "registers": (7, 251),
    "shared_bytes": (3, 63_001),
    "compute_units": (3, 999),
    "trip_count": (3, 987_654_321_987),
    "items": (7, 87_654_321),
    "message_kib": (3, 777_777),
    "tasks": (3, 54_321),
    "vcores_per_wgp": (3, 111),
    "blocks_per_cu": (5, 77),
    "table_keys": (7, 12_345_678),
    "keys": (7, 187_654),
    "iterations": (77, 123_456),
    "grain": (1, 14),
    "TILE": (12, 48),
}


def move_ms(widget, control, value):
    """Until the widget has nothing left to do, which for an explorer includes its picture."""
    return 1e3 * seconds(lambda: (control.move_to(value), widget.wait()))


def moves_ms(widget):
    """By the setting that was moved to. A number that a widget refuses is left out."""
    times_ms = {}
    for name, control in widget.controls.items():
        start, values = control.value, control.values
        spaced = {values[place * (len(values) - 1) // (MOVES - 1)]: None for place in range(MOVES)}
        for value in () if control.disabled else (*spaced, *TYPED.get(name, ())):
            taken_ms = move_ms(widget, control, value)
            if "Error" not in widget.message.value:
                times_ms[f"{name}={str(value)[:16]}"] = taken_ms
        move_ms(widget, control, start)
    return times_ms


def saving_ms(widget):
    with tempfile.TemporaryDirectory() as folder:
        return {kind: 1e3 * seconds(partial(widget.save, Path(folder, f"chart.{kind}"))) for kind in ("svg", "png")}


def run_cells(path):
    """It gives the notebook's variables."""
    variables, times_s = {}, {}
    for number, cell in enumerate(nbformat.read(path, 4).cells):
        if cell.cell_type == "code":
            with redirect_stdout(io.StringIO()):
                times_s[number] = seconds(partial(exec, cell.source, variables))
    slowest = max(times_s, key=times_s.get)
    report(f"{path.stem}, all cells", sum(times_s.values()), "s", **{f"cell {slowest}": times_s[slowest]})
    return variables


def notebook(path):
    for name, widget in run_cells(path).items():
        if isinstance(widget, tk.Live | tk.Explorer):
            widget.wait()
            times_ms = moves_ms(widget)
            slowest = max(times_ms, key=times_ms.get)
            beside = {f"slowest ({slowest})": times_ms[slowest], **saving_ms(widget)}
            report(f"  {name}, a move", median(times_ms.values()), "ms", **beside)
            widget.close()


def trace_widget(count):
    with tempfile.TemporaryDirectory() as folder:
        writers.TIMED[0](path := Path(folder, "trace"), launches(count))
        widget = tk.explore_trace()

        def send_ms(**message):
            return 1e3 * seconds(partial(widget._receive, None, message, []))

        send_ms(kind="gpu", name="MI300X")
        opening_ms, gpu_ms = send_ms(kind="path", path=str(path)), send_ms(kind="gpu", name="MI210")
        click_ms = median(send_ms(kind="select", row=row) for row in range(len(widget.diagnosis.head(9))))
    beside = {"opening": opening_ms, "another GPU": gpu_ms, **saving_ms(widget)}
    report(f"a trace of {count:,} launches, a click", click_ms, "ms", **beside)


def timeline(iterations):
    program = tk.overhead_program(2, threads=3, iterations=iterations, trace="regions")
    trace = tk.trace(program, SHARING="mutex")
    shown = []
    taken_ms = 1e3 * seconds(lambda: shown.append(tk.show(tk.timeline(trace))))
    report(f"a timeline of {len(trace.regions):,} regions", taken_ms, "ms", **saving_ms(shown[0]))


def main(*only):
    print(f"on {tk.device().name}")
    for path in NOTEBOOKS:
        if not only or path.name[:2] in only:
            notebook(path)
    if not only or "traces" in only:
        for count in (37, 345_678):
            trace_widget(count)
        for iterations in (7, 98_765):
            timeline(iterations)

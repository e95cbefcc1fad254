"""`explore` alone, which starts the job's worker before it has loaded the widgets' libraries."""

from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from ..experiment.session import RunOptions, Session
from ..jobs.job import Job
from ..paths import FilePath
from ..worker.sampling import PRECISION_US

if TYPE_CHECKING:
    from .interactive.explorer import Explorer


def _load_widgets() -> "type[Explorer]":
    from .interactive.explorer import Explorer
    from .live_chart import bundle

    bundle()
    return Explorer


def explore(
    job: Job,
    /,
    *,
    timeout: float | None = None,
    cache: str = "warm",
    precision_us: float = PRECISION_US,
    store: FilePath | None = None,
    client: Any = None,
    energy: bool = False,
    **knobs: Any,
) -> "Explorer":
    """Controls for a job's knobs. Each move reruns, checks and times the job, and updates a chart.

    Args:
        job: A `Workload`, a `Function` or a `Program`.
        timeout: Seconds for a kernel's launches, without compiling (10 by default), or for a call or a run (60).
        cache: `"warm"`, the default, or `"cold"` to flush the GPU's caches before each sample.
        precision_us: The standard error to sample down to; 0.05 by default, which above 5 µs means 1%.
        store: A file that each row is saved in as it finishes, and whose rows are reused.
        client: A Dask client to run on.
        energy: Whether to add `joules`, `watts` and the clocks, which takes 1 to 3 s a move; False by default.
        **knobs: A list or a `Knob` for each knob to add, or to give other values.

    Example:
        >>> explorer = tk.explore(tk.reduction(1000), block_size=[64, 128])
        >>> explorer.controls["block_size"].value = 64
        >>> explorer.wait()
        >>> explorer.history.block_size.tolist()[-1]
        64
    """
    options = RunOptions(timeout, cache, precision_us, store, client, energy)
    with ThreadPoolExecutor(1) as loader:  # the first time, each of these two takes half a second or more
        loading = loader.submit(_load_widgets)
        first = Session(job, options)
    return loading.result()(first, knobs, options)

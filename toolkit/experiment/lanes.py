"""Where rows run: this node's GPUs, or a Dask cluster's. A lane takes one task at a time."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

import cloudpickle

from ..jobs.job import Job
from ..schema import Row
from ..worker.handle import Worker, worker_for
from ..worker.machine import Machine, Settings
from ..worker.snapshots import digest_of

Configuration = dict[str, Any]
Lane = Callable[..., "Future[Any]"]


def store_key(job: Job, config: Configuration, machine: Machine, settings: Settings) -> str:
    where = machine.columns(), machine.device
    return digest_of(
        job.title,
        sorted(config.items()),
        job.fingerprint(config, machine),
        where,
        settings.cache,
        settings.precision_us,
    )


def machine_task(job: Job, worker: Worker, stop: threading.Event | None) -> Machine:
    return worker.machine()


def row_task(
    job: Job,
    worker: Worker,
    stop: threading.Event | None,
    config: Configuration,
    settings: Settings,
    upcoming: list[Configuration],
    keyed: bool,
) -> tuple[Row, str | None]:
    """A row, with its key for a store. The key is made here, because a cluster's GPUs may differ."""
    if upcoming:
        job.precompile(upcoming, worker)
    key = store_key(job, config, worker.machine(), settings) if keyed else None
    return job.row(config, worker, settings, stop), key


def local_lane(job: Job, stop: threading.Event | None = None, gpu_index: int = 0) -> Lane:
    worker = worker_for(gpu_index if job.needs_backend else None)
    return lambda task, *arguments: worker.executor.submit(task, job, worker, stop, *arguments)


def _on_cluster(job: Job, packed_task: bytes) -> Any:
    task, arguments = cloudpickle.loads(packed_task)
    return local_lane(job)(task, *arguments).result()


def cluster_lanes(job: Job, client: Any) -> list[Lane]:
    """Each Dask worker hands its tasks to a worker process of its own, so a fault never reaches Dask."""
    # A task and not `scatter`, so that the scheduler can make the job again when a worker is lost.
    shared = client.submit(cloudpickle.loads, cloudpickle.dumps(job), pure=False)
    submit = partial(client.get_executor(pure=False).submit, _on_cluster, shared)
    client.wait_for_workers(1)

    def lane(task: Any, *arguments: Any) -> "Future[Any]":
        return submit(cloudpickle.dumps((task, arguments)))  # as bytes, or Dask would look for keys inside

    return [lane] * (2 * len(client.nthreads()))

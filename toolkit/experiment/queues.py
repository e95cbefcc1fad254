"""Where rows run: this node's GPUs, or a Dask cluster's. A queue is given one task at a time."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, Protocol, TypeVar

import cloudpickle

from ..jobs.job import Job
from ..worker.handle import Worker, worker_for

Result = TypeVar("Result")
# It runs on the thread of the worker that it is given, and should end early once the event is set.
Task = Callable[[Job, Worker, threading.Event | None], Result]


class Queue(Protocol):
    """Runs tasks for one job on one worker."""

    def __call__(self, task: Task[Result]) -> "Future[Result]": ...


def local_queue(job: Job, stop: threading.Event | None = None, device_index: int = 0) -> Queue:
    worker = worker_for(job.runner, device_index)
    return lambda task: worker.executor.submit(task, job, worker, stop)


def _on_cluster(job: Job, packed_task: bytes) -> Any:
    return local_queue(job)(cloudpickle.loads(packed_task)).result()


def cluster_queues(job: Job, client: Any) -> list[Queue]:
    """Two for each Dask worker, which hands its tasks to a worker process of its own, so no fault reaches Dask."""
    # A task and not `scatter`, so that the scheduler can make the job again when a worker is lost.
    shared = client.submit(cloudpickle.loads, cloudpickle.dumps(job), pure=False)
    submit = partial(client.get_executor(pure=False).submit, _on_cluster, shared)
    client.wait_for_workers(1)

    def queue(task: Task[Result]) -> "Future[Result]":
        return submit(cloudpickle.dumps(task))  # as bytes, or Dask would look for keys inside

    return [queue] * (2 * len(client.nthreads()))

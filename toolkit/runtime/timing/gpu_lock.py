"""Keep processes on one machine, whoever owns them, from disturbing each other's timings."""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# Not TMPDIR, which differs between users and between jobs.
_FOLDER = "/dev/shm"


@contextmanager
def _hold(name: str, how: int) -> Iterator[None]:
    path = os.path.join(_FOLDER, f"gpu-geometry-toolkit-{name}.lock")
    with suppress(FileExistsError):
        created = os.open(path, os.O_CREAT | os.O_EXCL)
        os.fchmod(created, 0o444)
        os.close(created)
    file = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        fcntl.flock(file, how)
        yield
    finally:
        os.close(file)


@contextmanager
def one_gpu(bus_id: str) -> Iterator[None]:
    with _hold("all", fcntl.LOCK_SH), _hold(re.sub(r"\W", "-", bus_id), fcntl.LOCK_EX):
        yield


@contextmanager
def all_gpus() -> Iterator[None]:
    """For a program, which may use any of them."""
    with _hold("all", fcntl.LOCK_EX):
        yield

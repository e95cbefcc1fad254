"""Keep processes on one machine, whoever owns them, from disturbing each other's timings."""

import fcntl
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

# Not TMPDIR, which differs between users and between jobs.
_FOLDER = "/dev/shm"


def _open(name: str) -> int:
    path = os.path.join(_FOLDER, f"gpu-geometry-toolkit-{name}.lock")
    reading = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with suppress(FileNotFoundError):
        return os.open(path, reading)
    with suppress(FileExistsError):
        created = os.open(path, os.O_CREAT | os.O_EXCL)
        os.fchmod(created, 0o444)
        os.close(created)
    return os.open(path, reading)


@contextmanager
def _hold(name: str, how: int, before_waiting: Callable[[], object] = str) -> Iterator[None]:
    file = _open(name)
    try:
        try:
            fcntl.flock(file, how | fcntl.LOCK_NB)
        except BlockingIOError:
            before_waiting()
            fcntl.flock(file, how)
        yield
    finally:
        os.close(file)


@contextmanager
def one_gpu(bus_id: str, before_waiting: Callable[[], object] = str) -> Iterator[None]:
    name = re.sub(r"\W", "-", bus_id)
    with _hold("all", fcntl.LOCK_SH, before_waiting), _hold(name, fcntl.LOCK_EX, before_waiting):
        yield


@contextmanager
def all_gpus() -> Iterator[None]:
    """For a program, which may use any of them."""
    with _hold("all", fcntl.LOCK_EX):
        yield

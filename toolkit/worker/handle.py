"""The caller's side of a worker process, which takes the fall when a kernel faults or hangs."""

import atexit
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from math import inf
from typing import Any

from ..schema import Row
from .channel import Channel
from .machine import Machine
from .snapshots import LIVE

START_TIMEOUT_S = 120
COMPILE_TIMEOUT_S = 300
# After a stop, a row that is about to finish may: that spares a restart.
STOP_GRACE_S = 0.3
# A worker reads these once, so a change needs a new one.
_RESTART_PREFIXES = (b"TOOLKIT_", b"CUDA_", b"HIP_", b"ROCR_", b"ROCM_", b"HSA_", b"GPU_", b"CUPY_")
# The caller's import path, but not its main script.
_START = "import sys; sys.path[:] = sys.argv[4:]; from toolkit.worker.serve import serve; serve(*sys.argv[1:4])"


class Worker:
    """One process, and the one thread that talks to it. Calls queue on `executor`, first come first served."""

    def __init__(self, gpu_index: int | None) -> None:
        self.executor = ThreadPoolExecutor(1, "toolkit-worker")
        self._gpu_index = gpu_index
        self._process: subprocess.Popen[bytes] | None = None
        self._environment: dict[bytes, bytes] = {}
        self._machine: Machine | None = None

    def _start(self) -> None:
        self.kill()
        ours, theirs = socket.socketpair()
        with theirs:
            package_root = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
            paths = [*map(os.path.abspath, sys.path), package_root]
            self._process = subprocess.Popen(
                [sys.executable, "-c", _START, *map(str, (theirs.fileno(), os.getpid(), self._gpu_index)), *paths],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                start_new_session=True,  # interrupting a cell must not reach it
            )
        self._channel = Channel(ours)

    def kill(self) -> None:
        process, self._process, self._machine = self._process, None, None
        if process:
            self._channel.close()
            process.terminate()  # its handler first ends any program that it is running
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            # A driver may take its time over a hung kernel, and the next row need not wait for that.
            threading.Thread(target=process.wait, daemon=True).start()

    def machine(self) -> Machine:
        """What the process runs on, starting or restarting it if need be."""
        environment = {name: os.environb[name] for name in os.environb if name.startswith(_RESTART_PREFIXES)}
        if (
            not self._machine
            or not self._process
            or self._process.poll() is not None
            or environment != self._environment
        ):
            self._environment = environment
            self._start()
            try:
                if not self._channel.poll(START_TIMEOUT_S):
                    raise RuntimeError(f"the worker process did not start within {START_TIMEOUT_S} s")
                kind, value = self._channel.receive()
                if kind == "raised":
                    raise value
            except BaseException as error:
                ending = self._ending() if isinstance(error, EOFError) else None
                self.kill()
                if ending:
                    raise RuntimeError(f"the worker process {ending} as it started") from None
                raise
            self._machine = value
        assert self._machine
        return self._machine

    def _ending(self) -> str:
        assert self._process
        status = self._process.wait()
        return f"was ended by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"

    def call(self, method: str, *arguments: Any, timeout_s: float = inf, stop: threading.Event | None = None) -> Row:
        """The fields of a row. If the process dies or overruns, they say so, and the next call starts another."""
        if not self._machine:
            self.machine()
        fields: Row = {}
        phase, started, stopped = "compiling", time.monotonic(), inf
        limits_s = {"compiling": COMPILE_TIMEOUT_S, "waiting": inf, "running": timeout_s}
        try:
            self._channel.send(method, arguments, {reference.key for reference in LIVE.valuerefs()})
            while True:
                now = time.monotonic()
                if stop and stop.is_set() and now > (stopped := min(stopped, now)) + STOP_GRACE_S:
                    raise CancelledError
                if not self._channel.poll(0.02):
                    if time.monotonic() - started > limits_s[phase]:
                        status, reason = "timeout", f"was still {phase} after {limits_s[phase]:g} s"
                        break
                    continue
                kind, value = self._channel.receive()
                if kind == "need":
                    self._channel.send_data(LIVE[value])
                elif kind == "phase":
                    phase, started = value[0], time.monotonic()
                    fields |= value[1]
                else:
                    status = ""
                    break
        except (EOFError, ConnectionError):
            status, reason = "crashed", f"the worker {self._ending()} while {phase}"
        except BaseException:
            self.kill()
            raise
        if status:
            self.kill()
            return fields | {"status": "compile_error" if phase == "compiling" else status, "reason": reason}
        if kind == "raised":
            raise value
        if value.pop("restart", False):
            self.kill()
        return fields | value


_workers: dict[int | None, Worker] = {}
os.register_at_fork(after_in_child=_workers.clear)


def worker_for(gpu_index: int | None) -> Worker:
    """This process's worker for a GPU, or with None the one that runs programs."""
    return _workers.get(gpu_index) or _workers.setdefault(gpu_index, Worker(gpu_index))


@atexit.register
def _kill_workers() -> None:
    for worker in _workers.values():
        worker.kill()

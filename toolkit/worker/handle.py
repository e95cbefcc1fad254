"""The caller's side of a worker process, which takes the fall when a kernel faults or hangs."""

import atexit
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from math import inf
from typing import Any

from ..runtime.errors import CompileError, Crashed, TimedOut
from .channel import Channel
from .data.snapshots import LIVE
from .machine import Machine
from .messages import Call, Done, Entered, Message, Need, Phase, Raised, Reply, Request
from .runner import Runner
from .surroundings import Surroundings, settings_among

START_TIMEOUT_S = 120
COMPILE_TIMEOUT_S = 300
# After a stop, a row that is about to finish may: that spares a restart.
STOP_GRACE_S = 0.3
_POLL_S = 0.02
# The caller's import path, but not its main script.
_START = "import sys; sys.path[:] = sys.argv[5:]; from toolkit.worker.serve import serve; serve(*sys.argv[1:5])"


class _Clock:
    """The time limits of one call: its current phase's, and the grace after a stop."""

    def __init__(self, timeout_s: float, stop: threading.Event | None) -> None:
        self._limits_s: dict[Phase, float] = {"compiling": COMPILE_TIMEOUT_S, "waiting": inf, "running": timeout_s}
        self._stop, self._stopped_at = stop, inf
        self.enter("compiling")

    def enter(self, phase: Phase) -> None:
        self.phase, self._entered_at = phase, time.monotonic()

    def raise_if_stopped(self) -> None:
        if self._stop and self._stop.is_set():
            self._stopped_at = min(self._stopped_at, time.monotonic())
            if time.monotonic() > self._stopped_at + STOP_GRACE_S:
                raise CancelledError

    def raise_if_overdue(self) -> None:
        limit_s = self._limits_s[self.phase]
        if time.monotonic() - self._entered_at > limit_s:
            failure = CompileError if self.phase == "compiling" else TimedOut
            raise failure(f"was still {self.phase} after {limit_s:g} s")


class Worker:
    """One process, and the one thread that talks to it. Calls queue on `executor`, first come first served."""

    def __init__(self, runner: type[Runner], device_index: int) -> None:
        self.executor = ThreadPoolExecutor(1, "toolkit-worker")
        self._arguments = f"{runner.__module__}:{runner.__qualname__}", str(device_index)
        self._process: subprocess.Popen[bytes] | None = None
        self._surroundings = Surroundings.here()
        self._adopted: Surroundings | None = None  # by the process
        self._session = ""
        self._machine: Machine | None = None

    def _start(self) -> Machine:
        self.kill()
        ours, theirs = socket.socketpair()
        with theirs:
            paths = map(os.path.abspath, self._surroundings.import_paths())
            self._process = subprocess.Popen(
                [sys.executable, "-c", _START, str(theirs.fileno()), str(os.getpid()), *self._arguments, *paths],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                start_new_session=True,  # interrupting a cell must not reach it
            )
        self._channel = Channel(ours)
        try:
            if not self._channel.poll(START_TIMEOUT_S):
                raise RuntimeError(f"the worker process did not start within {START_TIMEOUT_S} s")
            return _reply_in(self._channel.receive())
        except EOFError:
            raise RuntimeError(f"the worker process {self._ending()} as it started") from None

    def kill(self) -> None:
        process, self._process, self._machine = self._process, None, None
        if process is None:
            return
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
        is_alive = self._process is not None and self._process.poll() is None
        if self._machine is None or not is_alive:
            variables = settings_among(self._surroundings.device_variables())
            try:
                self._machine = self._start()._replace(variables=variables)
            except BaseException:
                self.kill()
                raise
        return self._machine

    def work_for(self, session: str) -> None:
        """With each new session the process catches up with this one, and tries again what had failed."""
        if session != self._session:
            self._session = session
            self._catch_up(Surroundings.here())

    def _catch_up(self, now: Surroundings) -> None:
        if now != self._surroundings:
            if now.device_variables() != self._surroundings.device_variables():
                self.kill()
            self._surroundings = now

    def _ending(self) -> str:
        assert self._process
        status = self._process.wait()
        return f"was ended by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"

    def call(
        self,
        request: Request[Reply],
        timeout_s: float = inf,
        stop: threading.Event | None = None,
        on_known: Callable[[Any], None] = lambda known: None,
    ) -> Reply:
        """The reply, or whatever the request raised.

        A process that dies or overruns raises the fitting `KernelError`, and the next call starts another.
        `timeout_s` limits each spell of running, and `on_known` is given what the worker reports on the way.
        """
        if self._machine is None:
            self.machine()
        clock = _Clock(timeout_s, stop)
        try:
            news = None if self._adopted is self._surroundings else self._surroundings
            self._adopted = self._surroundings
            self._channel.send(Call(request, {reference.key for reference in LIVE.valuerefs()}, self._session, news))
            outcome = self._outcome(clock, on_known)
        except (EOFError, ConnectionError):
            failure = CompileError if clock.phase == "compiling" else Crashed
            ending = self._ending()
            self.kill()
            raise failure(f"the worker {ending} while {clock.phase}") from None
        except BaseException:
            self.kill()
            raise
        # A bad access may have harmed the uploads, and a fault leaves the GPU's context unusable.
        if isinstance(outcome, Raised) and isinstance(outcome.error, Crashed):
            self.kill()
        return _reply_in(outcome)

    def _outcome(self, clock: _Clock, on_known: Callable[[Any], None]) -> Message:
        while True:
            clock.raise_if_stopped()
            if not self._channel.poll(_POLL_S):
                clock.raise_if_overdue()
                continue
            message = self._channel.receive()
            if isinstance(message, Need):
                self._channel.send_data(LIVE[message.token])
            elif isinstance(message, Entered):
                clock.enter(message.phase)
                if message.known is not None:
                    on_known(message.known)
            else:
                return message


def _reply_in(message: Message) -> Any:
    if isinstance(message, Raised):
        raise message.error
    assert isinstance(message, Done)
    return message.reply


_workers: dict[tuple[type[Runner], int], Worker] = {}
os.register_at_fork(after_in_child=_workers.clear)


def worker_for(runner: type[Runner], device_index: int = 0) -> Worker:
    """This process's worker for a kind of job on a device."""
    key = runner, device_index
    return _workers.get(key) or _workers.setdefault(key, Worker(*key))


@atexit.register
def _kill_workers() -> None:
    for worker in _workers.values():
        worker.kill()

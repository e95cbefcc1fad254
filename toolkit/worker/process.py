"""One worker process, from its start to its end. It takes the fall when a kernel or a compiler faults or hangs."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from math import inf
from typing import Any, Protocol

from ..runtime.errors import COMPILE_TIMEOUT_S, CompileError, Crashed, TimedOut
from .channel import Channel, packed
from .data.snapshots import LIVE
from .machine import Machine
from .messages import Call, Done, Entered, Message, Need, Phase, Raised, Request
from .surroundings import Surroundings, settings_among

START_TIMEOUT_S = 120
# After a stop, a row that is about to finish may: that spares a restart.
STOP_GRACE_S = 0.3
_POLL_S = 0.02
# The caller's import path, but not its main script.
_START = "import sys; sys.path[:] = sys.argv[7:]; from toolkit.worker.serve import serve; serve(*sys.argv[1:7])"


class Stop(Protocol):
    """Says whether a call is no longer wanted, as a `threading.Event` can."""

    def is_set(self) -> bool: ...


class Unanswered(Exception):
    """The process ended before it came to this call."""


class _Clock:
    """The time limits of one call: its current phase's, and the grace after a stop."""

    def __init__(self, timeout_s: float, stop: Stop | None) -> None:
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


def _reply_in(message: Message) -> Any:
    if isinstance(message, Raised):
        raise message.error
    assert isinstance(message, Done)
    return message.reply


class Process:
    """A started worker. Calls from several threads are sent at once, so that it never idles, and answered in turn."""

    def __init__(self, runner_name: str, device_index: int, surroundings: Surroundings) -> None:
        self._is_killed = False
        self._sending = threading.Lock()
        self._latest_turn = threading.Lock()  # held until the latest call that was sent is over
        self._adopted: Surroundings | None = None
        ours, theirs = zip(socket.socketpair(), socket.socketpair(), strict=True)
        with theirs[0], theirs[1], open(os.memfd_create("toolkit"), "rb") as shared:
            self._channel = Channel(ours[0], ours[1], shared.fileno())
            descriptors = [each.fileno() for each in (*theirs, shared)]
            arguments = *descriptors, os.getpid(), runner_name, device_index
            paths = map(os.path.abspath, surroundings.import_paths())
            self._child = subprocess.Popen(
                [sys.executable, "-c", _START, *map(str, arguments), *paths],
                pass_fds=descriptors,
                stdin=subprocess.DEVNULL,
                start_new_session=True,  # interrupting a cell must not reach it
            )
        self.pid = self._child.pid
        try:
            self.machine = self._greeting()._replace(variables=settings_among(surroundings.device_variables()))
        except BaseException:
            self.kill()
            raise

    def _greeting(self) -> Machine:
        try:
            if not self._channel.poll(START_TIMEOUT_S):
                raise RuntimeError(f"the worker process did not start within {START_TIMEOUT_S} s")
            return _reply_in(self._channel.receive())
        except EOFError:
            raise RuntimeError(f"the worker process {self._ending()} as it started") from None

    def is_alive(self) -> bool:
        return not self._is_killed and self._child.poll() is None

    def kill(self) -> None:
        if self._is_killed:
            return
        self._is_killed = True
        self._channel.shut_down()
        self._child.terminate()  # its handler first ends any program that it is running
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(1)
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        # A driver may take its time over a hung kernel, and the next row need not wait for that.
        with suppress(RuntimeError):  # early releases of Python 3.12 start no thread while they exit
            threading.Thread(target=self._child.wait, daemon=True).start()

    def _ending(self) -> str:
        status = self._child.wait()
        return f"was ended by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"

    def call(
        self,
        request: Request[Any],
        session: str,
        surroundings: Surroundings,
        timeout_s: float,
        stop: Stop | None,
        on_known: Callable[[Any], None],
    ) -> Any:
        """As `Worker.call`. Raises `Unanswered`."""
        turn = threading.Lock()
        with turn:
            with self._sending:
                news = None if self._adopted is surroundings else surroundings
                message = packed(Call(request, {reference.key for reference in LIVE.valuerefs()}, session, news))
                self._adopted = surroundings
                earlier, self._latest_turn = self._latest_turn, turn
                with suppress(ConnectionError):  # which shows again, when it is known whose call ended the process
                    self._channel.send_packed(message)
            with earlier:
                if self._is_killed:
                    raise Unanswered
            return self._answer(_Clock(timeout_s, stop), on_known)

    def _answer(self, clock: _Clock, on_known: Callable[[Any], None]) -> Any:
        try:
            outcome = self._outcome(clock, on_known)
        except (EOFError, OSError):
            if self._is_killed:  # from outside, as for a change of the environment
                raise Unanswered from None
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

"""Inside a worker: run a program, so that it ends with the worker and the worker with its notebook."""

import os
import platform
import signal
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..runtime.timing import gpu_lock
from .channel import Channel
from .machine import Machine
from .messages import Request
from .runner import Runner

# Only the end of a program's output is read.
OUTPUT_BYTES = 8 * 2**20


def _graphics_cards() -> str:
    """PCI ids, since a program may well run where CuPy does not."""
    ids = []
    for folder in sorted(Path("/sys/bus/pci/devices").glob("*")):
        if (folder / "class").read_text().startswith(("0x03", "0x12")):
            ids.append(":".join((folder / part).read_text().strip()[2:] for part in ("vendor", "device")))
    return " ".join(ids) or "none"


class Finished(NamedTuple):
    """How one run of a program ended."""

    exit_status: int  # or a signal's number, negated
    elapsed_s: float
    output: str  # stdout and stderr together


class ProgramRunner(Runner):
    """Runs one program at a time."""

    def __init__(self, channel: Channel, device_index: int) -> None:
        super().__init__(channel, device_index)
        self._group: int | None = None
        self.machine = Machine(platform.node(), "program", f"{platform.platform()}, PCI GPUs: {_graphics_cards()}")
        signal.signal(signal.SIGTERM, self._exit)

    def _end_group(self) -> None:
        if self._group:
            with suppress(ProcessLookupError):
                os.killpg(self._group, signal.SIGKILL)

    def _exit(self, *_: object) -> None:
        self._end_group()
        os._exit(0)

    def run(self, request: "RunProgram") -> Finished:
        command, env, cwd, timeout_s = request.command, request.env, request.cwd, request.timeout_s
        self.channel.enter("waiting")
        # A file, not a pipe: a child left behind would hold a pipe open.
        with gpu_lock.all_gpus(), tempfile.TemporaryFile() as output:
            start = time.perf_counter()
            process = subprocess.Popen(command, env=env, cwd=cwd, stdout=output, stderr=output, start_new_session=True)
            self._group = process.pid
            # `wait` with a timeout polls, which would round the time up.
            watchdog = threading.Timer(timeout_s, self._end_group)
            watchdog.start()
            exit_status = process.wait()
            elapsed_s = time.perf_counter() - start
            watchdog.cancel()
            self._end_group()
            self._group = None
            output.seek(max(0, output.seek(0, os.SEEK_END) - OUTPUT_BYTES))
            return Finished(exit_status, elapsed_s, output.read().decode(errors="replace"))


@dataclass(frozen=True)
class RunProgram(Request[Finished]):
    """Run a command once, ending its process group after `timeout_s`."""

    command: list[str]
    env: dict[str, str]
    cwd: str
    timeout_s: float

    def answer(self, runner: ProgramRunner) -> Finished:
        return runner.run(self)

"""A worker process's main loop."""

import os
import pickle
import pkgutil
import signal
import socket
import threading
import time
import traceback
from contextlib import suppress

from ..runtime.errors import KernelError
from ..runtime.installation import put_hipcc_on_path
from .channel import Channel
from .messages import Call, Done, Raised
from .runner import Runner

# A worker gives back its spare device memory after a pause, and its uploads too once it is idle.
PAUSE_S, IDLE_S = 2, 120


def _portable(error: Exception) -> Exception:
    """An error that can be sent, with a note of where it was raised if it is no ordinary failure of a kernel."""
    if not isinstance(error, KernelError):
        error.add_note("In the worker process:\n" + "".join(traceback.format_tb(error.__traceback__)[-2:]).rstrip())
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")


def _exit_with(parent_pid: int) -> None:
    """Watch from a thread, since the main one may be stuck in a kernel."""
    while os.getppid() == parent_pid:
        time.sleep(0.1)
    os.kill(os.getpid(), signal.SIGTERM)


def _next_call(channel: Channel, runner: Runner) -> Call:
    # Not between rows: freeing device memory just before a timing can disturb it.
    if not channel.poll(PAUSE_S):
        runner.release_memory()
        if not channel.poll(IDLE_S):
            runner.keep_only(set())
            runner.release_memory()
    call = channel.receive()
    assert isinstance(call, Call)
    return call


def serve(messages: str, turns: str, shared: str, parent_pid: str, runner_name: str, device_index: str) -> None:
    """Answer requests until the caller goes. The arguments come from the command line."""
    threading.Thread(target=_exit_with, args=[int(parent_pid)], daemon=True).start()
    ends = [socket.socket(fileno=int(descriptor)) for descriptor in (messages, turns)]
    for end in ends:
        end.set_inheritable(False)
    channel = Channel(ends[0], ends[1], int(shared))
    os.close(int(shared))
    try:
        runner: Runner = pkgutil.resolve_name(runner_name)(channel, int(device_index))
    except Exception as error:
        channel.send(Raised(_portable(error)))
        return
    with suppress(EOFError, ConnectionError):
        channel.send(Done(runner.machine))
        session = ""
        while True:
            call = _next_call(channel, runner)
            runner.keep_only(call.live_tokens)
            outcome: Done | Raised
            try:
                if call.surroundings:
                    call.surroundings.adopt()
                    put_hipcc_on_path()  # again, as this is now the caller's PATH
                if call.session != session:
                    session = call.session
                    runner.forget_failures()
                outcome = Done(call.request.answer(runner))
            except Exception as error:
                outcome = Raised(_portable(error))
            channel.send(outcome)

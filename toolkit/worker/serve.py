"""A worker process's main loop."""

import os
import pickle
import signal
import socket
import threading
import time
import traceback
from contextlib import suppress
from typing import Any

from .channel import Channel

# A worker gives back its spare device memory after a pause, and its uploads too once it is idle.
PAUSE_S, IDLE_S = 2, 120


def _portable(error: Exception) -> Exception:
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


def _make_bench(channel: Channel, gpu_index: str) -> Any:
    if gpu_index == "None":
        from .program_bench import ProgramBench

        return ProgramBench(channel)
    from .bench import Bench

    return Bench(channel, int(gpu_index))


def serve(descriptor: str, parent_pid: str, gpu_index: str) -> None:
    threading.Thread(target=_exit_with, args=[int(parent_pid)], daemon=True).start()
    os.set_inheritable(int(descriptor), False)
    channel = Channel(socket.socket(fileno=int(descriptor)))
    try:
        bench = _make_bench(channel, gpu_index)
    except Exception as error:
        return channel.send("raised", _portable(error))
    with suppress(EOFError, ConnectionError):
        channel.send("done", bench.machine)
        while True:
            # Not between rows: freeing device memory just before a timing can disturb it.
            if not channel.poll(PAUSE_S):
                bench.release_memory()
                if not channel.poll(IDLE_S):
                    bench.keep_only(set())
                    bench.release_memory()
            method, arguments, live_tokens = channel.receive()
            bench.keep_only(live_tokens)
            try:
                reply = "done", getattr(bench, method)(*arguments)
            except Exception as error:
                reply = "raised", _portable(error)
            channel.send(*reply)
